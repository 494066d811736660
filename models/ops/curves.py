"""Space-filling curves over N×3 integer cells. On both, a code without its last 3 bits is the parent cell's."""

from functools import cache

import torch
from torch import Tensor

_SPREAD = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


def z_order(cells: Tensor) -> Tensor:
    """The bits of x, y and z interleaved, x highest. Coordinates have up to 21 bits."""
    for shift, mask in _SPREAD:
        cells = (cells | cells << shift) & mask
    return cells[:, 0] << 2 | cells[:, 1] << 1 | cells[:, 2]


def hilbert(cells: Tensor, depth: int) -> Tensor:
    """Each cell's place on the Hilbert curve through a cube of side 2^depth."""
    steps, octants = torch.tensor(_hilbert_steps(), device=cells.device), z_order(cells)
    state, code = torch.zeros_like(octants), torch.zeros_like(octants)
    for level in reversed(range(depth)):
        step = steps.index_select(0, state | octants >> 3 * level & 7)
        state, code = step & ~7, code << 3 | step & 7
    return code


@cache
def _hilbert_steps() -> list[int]:
    """At 8·state + octant: 8·(the state within that octant) + its place among the eight.

    A state is the corner at which the curve enters a cube, and the axis along which it crosses to its exit.
    """

    def turned(bits: int, by: int) -> int:
        return (bits << by % 3 | bits >> 3 - by % 3) & 7

    gray = [place ^ place >> 1 for place in range(8)]
    corners, axes = (0, 0, 0, 3, 3, 6, 6, 5), (0, 1, 1, 2, 2, 1, 1, 0)
    steps = []
    for corner in range(8):
        for axis in range(3):
            for octant in range(8):
                place = gray.index(turned(octant ^ corner, -axis - 1))
                state = 3 * (corner ^ turned(corners[place], axis + 1)) + (axis + axes[place] + 1) % 3
                steps.append(8 * state + place)
    return steps
