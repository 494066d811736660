"""Data in and out of a dataset: importing, exporting, removing and restoring."""
