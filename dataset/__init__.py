"""The dataset on disk: reading, verifying, editing and fusing items."""
