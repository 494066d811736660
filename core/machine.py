"""What this machine offers."""

import os
import sys
from pathlib import Path


def cores() -> int:
    """How many cores this process may use, which under `taskset` or a cluster's scheduler is not all that there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def peak_memory() -> int:
    """The most bytes that this process has held in memory, or 0 on Windows."""
    if sys.platform == "linux":  # Its `ru_maxrss` would include what the parent held when it started this process.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
