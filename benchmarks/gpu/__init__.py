"""Check a GPU against the CPU, and time it."""
