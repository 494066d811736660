"""The choice between an operator's paths: numba on the CPU, Triton on CUDA, and plain torch anywhere else."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from shutil import which
from typing import TypeVar

import numpy as np
import torch
from numba import njit
from torch import Tensor

T = TypeVar("T")

WORTH_A_THREAD = 1 << 20
"""Values to read, below which waking a thread costs more than it saves."""

kernel = njit(cache=True, nogil=True, fastmath={"contract", "nsz"}, error_model="numpy")


def has_kernels(tensor: Tensor) -> bool:
    """Whether the numba kernels take this tensor. They compute in float32."""
    return tensor.is_cpu and tensor.dtype != torch.float64


def has_triton(tensor: Tensor) -> bool:
    """Whether the Triton kernels take this tensor."""
    return tensor.is_cuda and _triton_runs_on(tensor.device)


@cache
def _triton_runs_on(device: torch.device) -> bool:
    # Torch's CUDA builds bring Triton on Linux only, and Triton builds its launchers with the system's C compiler.
    compiler = os.environ.get("CC") or which("gcc") or which("clang")
    return bool(torch.version.cuda and find_spec("triton") and compiler) and torch.cuda.get_device_capability(
        device
    ) >= (8, 0)


def array(tensor: Tensor) -> np.ndarray:
    """The tensor as a kernel reads it."""
    if tensor.dtype in (torch.bfloat16, torch.float16):
        tensor = tensor.float()
    return tensor.contiguous().numpy(force=True)


def shared(work: Callable[[slice], T], rows: int, cost: int) -> list[T]:
    """`work` on a slice of the rows for each of torch's threads, where one row costs as much as `cost` values."""
    parts = min(torch.get_num_threads(), rows, rows * cost // WORTH_A_THREAD)
    if parts < 2:
        return [work(slice(0, rows))]
    own, *others = (slice(*ends) for ends in pairwise(rows * part // parts for part in range(parts + 1)))
    jobs = [_helpers(os.getpid()).submit(work, part) for part in others]
    return [work(own), *(job.result() for job in jobs)]


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(os.cpu_count())
