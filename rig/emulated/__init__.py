"""Stand-ins for the hardware itself, which the real drivers run against unchanged and in real time."""
