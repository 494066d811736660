"""The network that says which item an outlined thing is, or that it is none of them.

A classifier alone takes a product that it has never seen for the nearest one that it has. So a second test asks
whether the thing is about as like the item as the item's own examples are, in a space from which the changes that
pose and light cause have been squeezed out. Two more count against a thing whose colours no example has, or that is
larger than any.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_COLOR_WEIGHT = 12
_PALETTES = 128
# Each test has a bar, and the log-odds that one unit beyond it is worth.
_LIKE_ENOUGH, _PER_LIKENESS = 0.6, 12  # A share of the likeness of the item's own examples.
_COLORS_AGREE, _PER_COSINE = 0.87, 20
_TOO_LARGE, _PER_LOG_SIZE = 0.05, 20


class Namer(nn.Module):
    middle: Tensor
    axes: Tensor
    size_middle: Tensor
    size_spread: Tensor
    whitening: Tensor
    prototypes: Tensor
    palettes: Tensor
    largest: Tensor

    def __init__(self, looks: Tensor, colors: Tensor, sizes: Tensor, items: Tensor, count: int) -> None:
        """Measure the examples. `items` numbers each one's item from 0, and is `count` where it shows none."""
        super().__init__()
        joint = torch.cat([looks, _COLOR_WEIGHT * colors], dim=1)
        self.register_buffer("middle", joint.mean(0))
        self.register_buffer("size_middle", sizes.mean(0))
        self.register_buffer("size_spread", sizes.std(0) + 0.02)
        joint -= self.middle
        scatter = joint.T @ joint / len(joint)

        width = looks.shape[1]
        spreads, axes = torch.linalg.eigh(scatter[:width, :width])
        spreads, axes = spreads[-512:].clamp(min=1e-3 * float(spreads.mean())), axes[:, -512:]
        self.register_buffer("axes", axes / spreads**0.25 / spreads.sqrt().mean().sqrt())

        sums = torch.zeros(count + 1, joint.shape[1]).index_add_(0, items, joint)
        numbers = torch.bincount(items, minlength=count + 1).clamp(min=2)[:, None]
        within = scatter - sums.T @ (sums / numbers) / len(joint)
        ridge = (0.1 + len(within) / len(joint)) * within.diagonal().mean() * torch.eye(len(within))
        self.register_buffer("whitening", torch.linalg.inv(torch.linalg.cholesky(within + ridge)).T.contiguous())
        unit = functional.normalize(joint @ self.whitening)
        sums = torch.zeros_like(sums).index_add_(0, items, unit)
        own = functional.cosine_similarity(unit, sums[items] - unit)
        usual = torch.stack([own[items == item].median() for item in range(count)]).clamp(min=0.05)
        self.register_buffer("prototypes", functional.normalize(sums[:count]) / usual[:, None])

        rows = [(items == item).nonzero()[:, 0] for item in range(count)]
        palettes = torch.stack([colors[own[torch.arange(_PALETTES) % len(own)]] for own in rows])
        self.register_buffer("palettes", functional.normalize(palettes, dim=2))
        self.register_buffer("largest", torch.stack([sizes[own, :3].quantile(0.97, dim=0) for own in rows]))

        self.size = nn.Sequential(nn.Linear(sizes.shape[1], 64), nn.GELU())
        inputs = self.axes.shape[1] + colors.shape[1] + 64
        self.judge = nn.Sequential(nn.Linear(inputs, 384), nn.GELU(), nn.Dropout(0.2), nn.Linear(384, count + 1))

    def features(self, looks: Tensor, colors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The look and colours as `logits` takes them, and the likeness to each item. Nothing here is learnt."""
        joint = torch.cat([looks, _COLOR_WEIGHT * colors], dim=1) - self.middle
        likeness = functional.normalize(joint @ self.whitening) @ self.prototypes.T
        return joint[:, : len(self.axes)] @ self.axes, 0.8 * joint[:, len(self.axes) :], likeness

    def logits(self, looks: Tensor, colors: Tensor, sizes: Tensor) -> Tensor:
        """One for each item, then one for none."""
        size = 2 * self.size((sizes - self.size_middle) / self.size_spread)
        return self.judge(torch.cat([looks, colors, size], dim=1))

    def forward(self, looks: Tensor, colors: Tensor, sizes: Tensor) -> Tensor:
        """N×3×items, all in log-odds: the classifier's against none, the likeness's, and the doubt to take off."""
        agreement = (self.palettes @ functional.normalize(colors).T).topk(3, dim=1).values.mean(1).T
        excess = (sizes[:, None, :3] - self.largest).amax(2)
        doubt = _PER_COSINE * (_COLORS_AGREE - agreement).relu() + _PER_LOG_SIZE * (excess - _TOO_LARGE).relu()
        looks, colors, likeness = self.features(looks, colors)
        logits = self.logits(looks, colors, sizes)
        return torch.stack([logits[:, :-1] - logits[:, -1:], _PER_LIKENESS * (likeness - _LIKE_ENOUGH), doubt], dim=1)
