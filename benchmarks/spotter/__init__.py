"""spotter: its accuracy and speed, and the fitting of its score."""
