"""bfloat16 in the CPU's kernels. NumPy has no such type, so a kernel gets its bits, and computes in float32.

A kernel that reads through `wide` and writes through `like` takes either type, with no converted copy of a table.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from minimarket.models.ops.device import array

_in_kernels: Any = intrinsic
"""Its first argument is numba's own, and a kernel does not pass it."""


def readable(tensor: Tensor) -> Tensor:
    """In one of the two types."""
    return tensor if tensor.dtype == torch.bfloat16 else tensor.float()


def stored(tensor: Tensor) -> np.ndarray:
    """A `readable` tensor's own memory, if that is contiguous."""
    return array(tensor.detach().view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor)


@_in_kernels
def wide(_: Any, entry: Any) -> Any:
    """An entry of a `stored` table, as a float32."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if entry == types.float32:
            return given[0]
        word = context.get_value_type(types.int32)
        return builder.bitcast(
            builder.shl(builder.zext(given[0], word), word(16)), context.get_value_type(types.float32)
        )

    return types.float32(entry), build


@_in_kernels
def like(_: Any, table: Any, value: Any) -> Any:
    """A float32 as an entry of a `stored` table, rounded to the nearest."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        if table.dtype == types.float32:
            return given[1]
        word = context.get_value_type(types.int32)
        rounded = builder.add(builder.bitcast(given[1], word), word(0x8000))
        return builder.trunc(builder.lshr(rounded, word(16)), context.get_value_type(types.int16))

    return table.dtype(table, types.float32), build
