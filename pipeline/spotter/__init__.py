"""Find every known item in a camera frame, having learned from rig captures alone."""
