"""Time and memory, on Linux. Every timed process imports this, so it imports next to nothing."""

import os
import resource
import time
from pathlib import Path

BUSY = "BENCHMARK_PROCESSOR_TIME"
"""With this in the environment, seconds are the processor's and not the clock's."""


def now() -> float:
    if BUSY not in os.environ:
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(work, repeats: int = 1) -> float:
    """The best of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = now()
        work()
        times.append(now() - start)
    return min(times)


def peak_bytes() -> int:
    """Of this process or its largest child. getrusage would count the memory of this one's parent too."""
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return 1024 * max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)


def forget_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
