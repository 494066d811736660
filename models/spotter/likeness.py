"""How much more like an item's examples a thing looks than like any example of no item.

Looks are compared in a space from which the changes that pose and light cause have been squeezed out. Each item keeps
several typical looks there, so a lid or a half-hidden side is compared with its like. The nearest stranger is the
yardstick, because a dim or partial view is a little like everything.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH = 384
_TYPICAL, _NEAREST = 32, 2
"""How many typical looks stand for an item, and how many of the nearest count."""
_STRANGERS_AT_ONCE = 400
"""These are summed up as one item is, so that the work grows no faster than the catalogue."""


class Likeness(nn.Module):
    projection: Tensor
    known: Tensor
    others: Tensor

    def __init__(self, looks: Tensor, scatter: Tensor, items: Tensor, count: int) -> None:
        """`looks` have their mean taken off, and `scatter` is `looks.T @ looks`. `items` is `count` for no item."""
        super().__init__()
        self.count = count
        sums = torch.zeros(count + 1, looks.shape[1]).index_add_(0, items, looks)
        numbers = torch.bincount(items, minlength=count + 1).clamp(min=2)[:, None]
        within = (scatter - sums.T @ (sums / numbers)) / len(looks)
        ridge = (0.1 + len(within) / len(looks)) * within.diagonal().mean() * torch.eye(len(within))
        whitening = torch.linalg.inv(torch.linalg.cholesky(within + ridge)).T
        unit = functional.normalize(looks @ whitening)
        self.register_buffer("projection", whitening @ torch.linalg.eigh(unit.T @ unit)[1][:, -_WIDTH:])

    def remember(self, looks: Tensor, items: Tensor) -> None:
        """Compare with these examples from now on."""
        unit = functional.normalize(looks @ self.projection)
        strangers = unit[items == self.count]
        shares = strangers.tensor_split(-(-len(strangers) // _STRANGERS_AT_ONCE))
        self.register_buffer("known", torch.cat([_typical(unit[items == item]) for item in range(self.count)]))
        self.register_buffer("others", torch.cat([_typical(share) for share in shares]))

    def forward(self, looks: Tensor) -> Tensor:
        """N×items, as differences of cosines."""
        unit = functional.normalize(looks @ self.projection)
        own = (unit @ self.known.T).reshape(-1, self.count, _TYPICAL).topk(_NEAREST).values.mean(2)
        return own - (unit @ self.others.T).topk(_NEAREST).values.mean(1, keepdim=True)


def _typical(unit: Tensor) -> Tensor:
    """The directions that k-means finds. Of too few examples, some come twice."""
    middles = unit[torch.arange(_TYPICAL) * len(unit) // _TYPICAL]
    for _ in range(6):
        middles = functional.normalize((1e-3 * middles).index_add_(0, (unit @ middles.T).argmax(1), unit))
    return middles
