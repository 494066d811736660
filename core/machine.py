"""What this machine offers."""

import os


def cores() -> int:
    """How many cores this process may use, which under `taskset` or a cluster's scheduler is not all that there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
