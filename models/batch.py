"""What every point network takes, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from minimarket.models.ops import Points

Rows = Sequence[np.ndarray | Tensor]


@dataclass(frozen=True, eq=False)
class Batch(Points):
    """The real points of several samples, packed together with their colours."""

    colors: Tensor
    """N×3 float32, from 0 to 1."""
    labels: Tensor | None = None
    """N class numbers."""

    def __post_init__(self) -> None:
        count = sum(self.sizes)
        if min(self.sizes, default=0) < 1:
            raise ValueError("A batch needs at least one sample, and each sample at least one point.")
        labelled = count if self.labels is None else len(self.labels)
        if self.xyz.shape != (count, 3) or self.colors.shape != (count, 3) or labelled != count:
            raise ValueError(f"A batch of {count} points needs {count}×3 positions and colours, and {count} labels.")

    @classmethod
    def pack(cls, points: Rows, colors: Rows, labels: Rows | None = None) -> "Batch":
        """A batch from one array for each sample. Leave padding and pixels without depth out."""

        def join(rows: Rows, dtype: torch.dtype) -> Tensor:
            return torch.cat([torch.as_tensor(own, dtype=dtype) for own in rows]) if len(rows) else torch.empty(0)

        xyz = join(points, torch.float32)
        if not xyz.isfinite().all():
            raise ValueError("A batch takes finite positions only. Leave out the points that have no depth.")
        classes = None if labels is None else join(labels, torch.int64)
        return cls(xyz, tuple(map(len, points)), join(colors, torch.float32), classes)

    @property
    def features(self) -> Tensor:
        """N×6: position, then colour."""
        return torch.cat([self.xyz, self.colors], dim=1)

    def to(self, device: torch.device | str) -> "Batch":
        """On a device. A batch that is there already keeps the trees that it has built."""
        if self.xyz.device == torch.device(device):
            return self
        return self._with(lambda tensor: tensor.to(device, non_blocking=self.xyz.is_cpu))

    def pinned(self) -> "Batch":
        """In memory from which a GPU can copy it while it works on the batch before."""
        return self._with(Tensor.pin_memory)

    def _with(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        labels = None if self.labels is None else change(self.labels)
        return Batch(change(self.xyz), self.sizes, change(self.colors), labels)


@dataclass(frozen=True, eq=False)
class Prediction:
    logits: Tensor
    """A row for each point of the batch, or for each of `rows`, and a column for each class."""
    penalty: Tensor | float = 0.0
    """A term that the network asks to have added to the loss."""
    rows: Tensor | None = None
    """The points that were labelled, if not all. Only in training."""

    def truth(self, labels: Tensor) -> Tensor:
        """The batch's labels that line up with the logits."""
        return labels if self.rows is None else labels[self.rows]
