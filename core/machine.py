"""What this machine offers."""

import os
import sys
from pathlib import Path


def cores() -> int:
    """How many cores this process may use, which under `taskset` or a cluster's scheduler is not all that there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allow_open_files(count: int) -> None:
    """Make room for a set of so many open files, and for a second while the first is let go.

    A Mac allows 256 unless asked, and most Linuxes 1,024.
    """
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (wanted := 2 * count + 256):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def peak_memory() -> int:
    """The most bytes that this process has held in memory, or 0 on Windows."""
    if sys.platform == "linux":  # Its `ru_maxrss` would include what the parent held when it started this process.
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
