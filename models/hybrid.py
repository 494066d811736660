"""The hybrid that the MiniMarket80 paper suggests: PointeNet's encoding and PointCNN's X, in balls of several sizes.

The paper names the three parts and no more, so the way that they are joined is ours.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import (
    Count,
    Decoder,
    Dense,
    FourCounts,
    FourRadii,
    Level,
    Propagation,
    draw_seed,
    plain_head,
)
from minimarket.models.pointenet import Geometry, encoding

SCALES = (1, 2)
"""The radii of a stage's balls, as multiples of its own."""


def ordered_ball(points: ops.Points, centres: ops.Points, radius: float, k: int, seed: int) -> Tensor:
    """M×k rows from inside each ball, nearest first. X needs all k, so a short ball goes round its members again."""
    groups = ops.ball(points, centres, radius, k, seed)
    places = torch.arange(k, device=groups.counts.device) % groups.counts[:, None]
    table = groups.members[(groups.counts.cumsum(0) - groups.counts)[:, None] + places]
    distances = ops.squared_lengths(ops.offsets(points, centres, table))
    return table.gather(1, distances.argsort(dim=1, stable=True))


class Scale(nn.Module):
    """Encode each member's offset, mix the members by a learned K×K matrix, convolve, and add the ball's surface."""

    def __init__(self, inputs: int, width: int, radius: float, k: int) -> None:
        super().__init__()
        self.radius, self.k, self.join = radius, k, Dense(inputs, width, bias=False)
        self.x = nn.Sequential(Dense(3 * k, k * k), change := nn.Linear(k * k, k * k), nn.Unflatten(1, (k, k)))
        nn.init.zeros_(change.weight)  # X starts as the identity, and the convolution as a mean.
        nn.init.zeros_(change.bias)
        self.kernel = nn.Parameter(torch.full((k, width), 1 / k))
        self.mix, self.geometry = Dense(width, width, bias=False), Geometry(width, k)

    def forward(self, features: Tensor, points: ops.Points, centres: ops.Points) -> Tensor:
        table = ordered_ball(points, centres, self.radius, self.k, draw_seed(self))
        offsets = ops.offsets(points, centres, table) / self.radius
        members = self.join.finish(ops.gather(self.join.map(features), table))
        waves = encoding(offsets, members.shape[2])
        members = (members + waves) * waves
        members = members + self.x(offsets.flatten(1)) @ members
        return self.geometry(self.mix((members * self.kernel).sum(dim=1)), offsets, centres.xyz)


class Hybrid(nn.Module):
    def __init__(
        self,
        classes: int = 2,
        centres: FourCounts = (1024, 256, 64, 16),
        radii: FourRadii = (0.01, 0.025, 0.05, 0.1),
        members: Annotated[int, Field(ge=1, le=64)] = 16,
        scored_points: Count | None = None,
    ) -> None:
        super().__init__()
        self.centres, self.scored_points, widths = centres, scored_points, (48, 96, 192, 384, 768)
        self.embed = Dense(3, widths[0])
        self.down = nn.ModuleList(
            nn.ModuleList(Scale(widths[at], widths[at + 1] // len(SCALES), by * radius, members) for by in SCALES)
            for at, radius in enumerate(radii)
        )
        up = (768 + 384, 256, 256), (256 + 192, 256, 256), (256 + 96, 256, 128), (128 + 48, 128, 128)
        self.up, self.head = Decoder(Propagation(*widths) for widths in up), plain_head(classes)

    def forward(self, batch: Batch) -> Prediction:
        points: ops.Points = batch
        features = self.embed(batch.colors)
        levels: list[Level] = [(points, features)]
        for scales, count in zip(self.down, self.centres, strict=True):
            centres, _ = ops.farthest(points, count)
            points, features = (
                centres,
                torch.cat([scale(features, points, centres) for scale in scales.children()], dim=1),
            )
            levels.append((points, features))
        features, rows = self.up(levels, self.scored_points)
        return Prediction(self.head(features), rows=rows)
