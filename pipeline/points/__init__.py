"""The paper's method: a point network that tells one target from everything else."""
