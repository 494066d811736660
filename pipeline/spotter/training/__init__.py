"""Making a spotter run from a dataset."""
