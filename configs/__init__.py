"""YAML shipped with the package: rigs and training recipes."""
