"""The speed of every feature beside its floor. `python -m benchmarks.table --help` says how to run it."""
