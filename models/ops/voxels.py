"""The table of occupied voxels, which stands in for a sparse convolution library."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import curves
from minimarket.models.ops.grouping import gather
from minimarket.models.ops.points import Groups, Points
from minimarket.models.ops.pooling import group_mean, member_max

_BITS = 17
"""For each axis of a key. That leaves 12 for the sample."""
_ANCHOR = 16
"""Cells are counted from a multiple of this, so that four halvings do not depend on where a cloud begins."""
_MARGIN = 2


class Voxels:
    """The distinct cells among some rows, sample after sample. The rows are points, or the voxels of a finer table."""

    def __init__(self, cells: Tensor, sample: Tensor, depth: int) -> None:
        self.keys, self.parent, counts = (_key(cells + _MARGIN) + (sample << 3 * _BITS)).unique(True, True, True)
        self.children = Groups(self.parent.argsort(stable=True), counts)
        one_child = self.children.members[counts.cumsum(0) - 1]
        self.cells, self.sample, self.depth = cells[one_child], sample[one_child], depth
        self.sizes: list[int] = self.sample.bincount().tolist()
        self._tables: dict[int, Tensor] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def coarser(self) -> "Voxels":
        """Cells twice as wide, whose children are these."""
        return Voxels(self.cells >> 1, self.sample, self.depth - 1)

    def mean(self, of_children: Tensor) -> Tensor:
        return group_mean(gather(of_children, self.children.members), self.children)

    def max(self, of_children: Tensor) -> Tensor:
        return member_max(of_children, self.children)

    def to_children(self, features: Tensor) -> Tensor:
        return gather(features, self.parent)

    def around(self, features: Tensor, width: int) -> Tensor:
        """V×width³×C: the features in the cube of 3 or 5 around each voxel, z fastest, and zero in empty cells."""
        return gather(functional.pad(features, (0, 0, 0, 1)), self._table(width))

    def convolve(self, features: Tensor, weight: Tensor, width: int) -> Tensor:
        """The linear map of each voxel's `around`, flattened."""
        return functional.linear(self.around(features, width).flatten(1), weight)

    def attend(self, queries: Tensor, directions: Tensor, values: Tensor, width: int) -> Tensor:
        """For each head, the sum of the values `around`, each weighed by query · direction. V×H×C in and out."""
        heads = values.shape[1]
        weights = torch.einsum("vhc,nhc->vhn", queries, directions).flatten(0, 1).float()
        rows = self._table(width)[:, None] * heads + torch.arange(heads, device=values.device)[:, None]
        padded = functional.pad(values.flatten(0, 1).float(), (0, 0, 0, heads))
        summed = functional.embedding_bag(rows.flatten(0, 1), padded, per_sample_weights=weights, mode="sum")
        return summed.unflatten(0, (-1, heads))

    def _table(self, width: int) -> Tensor:
        if width not in self._tables:
            steps = torch.arange(width, device=self.keys.device) - width // 2
            wanted = self.keys[:, None] + _key(torch.cartesian_prod(steps, steps, steps))
            found = torch.searchsorted(self.keys, wanted).clamp_(max=len(self) - 1)
            self._tables[width] = found.masked_fill_(self.keys[found] != wanted, len(self))
        return self._tables[width]

    @cached_property
    def orders(self) -> list[Tensor]:
        """The rows of each sample along Z-order and Hilbert curves, then along both with x and y swapped."""
        codes = []
        for cells in (self.cells, self.cells[:, [1, 0, 2]]):
            codes += [curves.z_order(cells), curves.hilbert(cells, self.depth)]
        return [(code + (self.sample << 3 * _BITS)).argsort() for code in codes]


def in_cells(xyz: Tensor, size: float) -> Tensor:
    """Positions in units of `size`. CUDA would multiply by a plain number's inverse, which rounds otherwise."""
    return xyz / xyz.new_full((), size)


def voxelise(points: Points, size: float) -> Voxels:
    """The voxels of side `size` that hold a point, on a grid with a corner at the origin.

    A stray point over 65,000 voxels from the middle of its sample is put in a voxel at that distance.
    """
    if len(points.sizes) > 4096:
        raise ValueError("A table of voxels takes at most 4,096 samples.")
    cells, reach = in_cells(points.xyz, size).floor().clamp(-(2.0**60), 2.0**60).long(), (1 << _BITS - 1) - 2 * _ANCHOR
    samples = []
    for own in points.split(cells):
        few = own[:: len(own) // 64 + 1]
        middle = few.sort(dim=0).values[(len(few) - 1) // 2]  # CUDA has no deterministic median.
        own = own.clamp(middle - reach, middle + reach)
        samples.append(own - own.amin(dim=0) // _ANCHOR * _ANCHOR)
    return Voxels(torch.cat(samples), points.sample, _BITS)


def _key(cells: Tensor) -> Tensor:
    return (cells[:, 0] * (1 << _BITS) + cells[:, 1]) * (1 << _BITS) + cells[:, 2]
