"""Setting a rig up: `init`, `doctor` and `calibrate`."""
