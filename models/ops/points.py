"""The packed positions that every operator works on, and groups of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from minimarket.models.ops import tree


def sent(numbers: Sequence[object], device: torch.device) -> Tensor:
    """Whole numbers on a device. A plain copy would first wait for all that a GPU has queued."""
    return torch.tensor(numbers, dtype=torch.int64, device="cpu").to(device, non_blocking=True)


def squared_lengths(vectors: Tensor) -> Tensor:
    """Along a last axis of three. Every path adds in this order, so that all round alike and see the same ties."""
    x, y, z = (vectors * vectors).unbind(-1)
    return x + y + z


@dataclass(frozen=True, eq=False)
class Points:
    """The points of several samples, one sample after another, with no padding."""

    xyz: Tensor
    """N×3 float32, in metres."""
    sizes: tuple[int, ...]
    """How many points each sample has: at least one."""

    def __len__(self) -> int:
        return len(self.xyz)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The first row of each sample."""
        return (0, *accumulate(self.sizes[:-1]))

    @cached_property
    def samples(self) -> "Groups":
        """The rows, grouped by sample."""
        return Groups(torch.arange(len(self), device=self.xyz.device), sent(self.sizes, self.xyz.device))

    @property
    def sample(self) -> Tensor:
        """Which sample each point is from."""
        return self.samples.owner

    @cached_property
    def trees(self) -> list[tree.Tree]:
        """A k-d tree of each sample, shared by all the searches among these points on the CPU."""
        return [tree.build(xyz.numpy()) for xyz in self.split(self.xyz.detach().contiguous())]

    def split(self, rows: Tensor) -> tuple[Tensor, ...]:
        """One piece for each sample of a tensor that has a row for each point."""
        return rows.split(list(self.sizes))

    def select(self, rows: list[Tensor]) -> tuple["Points", Tensor]:
        """The points at these rows of each sample, and their rows in the whole pack."""
        index = torch.cat([own + start for own, start in zip(rows, self.starts, strict=True)])
        return Points(self.xyz.index_select(0, index), tuple(map(len, rows))), index


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of rows, one group after another. They may differ in size, and none is empty."""

    members: Tensor
    counts: Tensor

    @classmethod
    def of_table(cls, table: Tensor) -> "Groups":
        """A group for each row of an M×k table."""
        return cls(table.flatten(), table.new_full((len(table),), table.shape[1]))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def ends(self) -> Tensor:
        """Where the first group starts, then where each stops."""
        return functional.pad(self.counts.cumsum(dim=0), (1, 0))

    @cached_property
    def owner(self) -> Tensor:
        """Which group each member is in."""
        return torch.repeat_interleave(self.counts, output_size=len(self.members))
