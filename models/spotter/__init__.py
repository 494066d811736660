"""The networks of `spotter`."""
