"""The whole job on the simulated rig, and its report."""
