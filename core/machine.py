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


def tune_for_torch() -> None:
    """Settings that torch's libraries read from the environment as they load, for a process that is ours alone."""
    # By default torch's idle threads spin for so long that training crawls once anything else uses a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # Likewise: in small pages, the larger networks spend a third of their time on page faults for each step's tensors.
    if os.access("/sys/kernel/mm/transparent_hugepage", os.F_OK):
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # oneDNN keeps a bfloat16 product for each of the last 1,024 shapes, which doubles a point network's memory.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
