"""The choice between an operator's two paths."""

import numpy as np
import torch
from torch import Tensor


def has_kernels(tensor: Tensor) -> bool:
    """Whether the numba kernels take this tensor. Any other goes the plain torch way."""
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def array(tensor: Tensor) -> np.ndarray:
    """The tensor as a kernel reads it."""
    return tensor.detach().contiguous().numpy()
