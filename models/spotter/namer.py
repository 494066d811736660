"""The network that says which item an outlined thing is, or that it is none of them.

A classifier alone takes a product that it has never seen for the nearest one that it has. So a second test asks
whether the thing looks more like the item's examples than like any stranger's. Two more count against a thing whose
colours no example has, or that is larger than any.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from minimarket.models.spotter.likeness import Likeness

_COLOR_WEIGHT = 9.6
_PALETTES = 128
_PER_LIKENESS = 12
# A bar, and the log-odds that one unit beyond it is worth.
_COLORS_AGREE, _PER_COSINE = 0.87, 20
_TOO_LARGE, _PER_LOG_SIZE = 0.05, 20


class Namer(nn.Module):
    look_middle: Tensor
    color_middle: Tensor
    axes: Tensor
    size_middle: Tensor
    size_spread: Tensor
    palettes: Tensor
    largest: Tensor

    def __init__(self, looks: Tensor, colors: Tensor, sizes: Tensor, items: Tensor, count: int) -> None:
        """Measure the examples. `items` numbers each one's item from 0, and is `count` where it shows none."""
        super().__init__()
        self.register_buffer("look_middle", looks.mean(0))
        self.register_buffer("color_middle", colors.mean(0))
        self.register_buffer("size_middle", sizes.mean(0))
        self.register_buffer("size_spread", sizes.std(0) + 0.02)
        looks = looks - self.look_middle
        scatter = looks.T @ looks
        self.likeness = Likeness(looks, scatter, items, count)

        spreads, axes = torch.linalg.eigh(scatter / len(looks))
        spreads, axes = spreads[-512:].clamp(min=1e-3 * float(spreads.mean())), axes[:, -512:]
        self.register_buffer("axes", axes / spreads**0.25 / spreads.sqrt().mean().sqrt())

        rows = [(items == item).nonzero()[:, 0] for item in range(count)]
        palettes = torch.stack([colors[own[torch.arange(_PALETTES) % len(own)]] for own in rows])
        self.register_buffer("palettes", functional.normalize(palettes, dim=2))
        self.register_buffer("largest", torch.stack([sizes[own, :3].quantile(0.97, dim=0) for own in rows]))

        self.size = nn.Sequential(nn.Linear(sizes.shape[1], 64), nn.GELU())
        inputs = self.axes.shape[1] + colors.shape[1] + 64
        self.judge = nn.Sequential(nn.Linear(inputs, 384), nn.GELU(), nn.Dropout(0.5), nn.Linear(384, count + 1))

    def remember(self, looks: Tensor, items: Tensor) -> None:
        """Give the test of likeness its examples."""
        self.likeness.remember(looks - self.look_middle, items)

    def features(self, looks: Tensor, colors: Tensor) -> tuple[Tensor, Tensor]:
        """The look and colours as `logits` takes them. Nothing here is learnt."""
        return (looks - self.look_middle) @ self.axes, _COLOR_WEIGHT * (colors - self.color_middle)

    def logits(self, looks: Tensor, colors: Tensor, sizes: Tensor) -> Tensor:
        """One for each item, then one for none."""
        size = 2 * self.size((sizes - self.size_middle) / self.size_spread)
        return self.judge(torch.cat([looks, colors, size], dim=1))

    def forward(self, looks: Tensor, colors: Tensor, sizes: Tensor) -> Tensor:
        """N×3×items, all in log-odds: the classifier's against none, the likeness's, and the doubt to take off."""
        agreement = (self.palettes @ functional.normalize(colors).T).topk(3, dim=1).values.mean(1).T
        excess = (sizes[:, None, :3] - self.largest).amax(2)
        doubt = _PER_COSINE * (_COLORS_AGREE - agreement).relu() + _PER_LOG_SIZE * (excess - _TOO_LARGE).relu()
        alike = _PER_LIKENESS * self.likeness(looks - self.look_middle)
        logits = self.logits(*self.features(looks, colors), sizes)
        return torch.stack([logits[:, :-1] - logits[:, -1:], alike, doubt], dim=1)
