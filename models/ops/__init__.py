"""Point operators shared by every network."""
