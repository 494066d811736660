"""Mixed precision: matrix products in 16 bits, and everything that reads a position in 32."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import device


def fastest(where: torch.device) -> torch.dtype:
    """The narrowest type that this hardware multiplies natively. An emulated one is slower than float32."""
    if where.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(where)
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    # AMX came later, so a processor with it has these instructions too.
    return torch.bfloat16 if where.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def mixed(where: torch.device, kind: torch.dtype) -> torch.autocast:
    """The context in which a network multiplies in `kind`."""
    return full(where) if kind == torch.float32 else torch.autocast(where.type, kind)


def full(where: torch.device) -> torch.autocast:
    """The context in which nothing is narrowed."""
    return torch.autocast(where.type, enabled=False)


@contextmanager
def repeatable(where: torch.device, strict: bool = True) -> Iterator[None]:
    """The context in which a GPU adds in a fixed order, as the CPU does. Without `strict`, failing only warns."""
    if where.type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    settings: Any = torch.utils.deterministic
    fills, settings.fill_uninitialized_memory = settings.fill_uninitialized_memory, False
    torch.use_deterministic_algorithms(True, warn_only=not strict)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        settings.fill_uninitialized_memory = fills


def linear(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear map that stays in float32 if its input is narrow.

    Positions arrive in narrow inputs, and bfloat16 would round one that is 0.3 m out to 2 mm.
    """
    if device.has_kernels(features) and weight.shape[1] < len(weight) and weight.shape[1] % 16:
        # Torch lays a weight's gradient out as the weight, and MKL is up to 8 times slower on short, odd rows.
        weight = weight.T.contiguous().T
    if features.shape[-1] < 16 and torch.is_autocast_enabled(features.device.type):
        with full(features.device):
            return functional.linear(features.float(), weight, bias)
    return functional.linear(features, weight, bias)
