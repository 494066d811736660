"""Tell a full memory from other faults. Asking imports no torch."""

from typing import Literal

_OF_A_GPU = ("CUDA out of memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


def exhausted_memory(error: BaseException) -> Literal["host", "gpu"] | None:
    """Only torch's own allocator on a GPU has an error of its own. The others raise a plain RuntimeError."""
    told = str(error) if isinstance(error, RuntimeError) else ""
    if type(error).__name__ == "OutOfMemoryError" or any(words in told for words in _OF_A_GPU):
        return "gpu"
    return "host" if isinstance(error, MemoryError) or "allocate memory" in told else None
