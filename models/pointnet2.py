"""PointNet++ (Qi et al., 2017): small PointNets in nested balls."""

from torch import nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import (
    Abstraction,
    Count,
    Decoder,
    FourCounts,
    FourRadii,
    Level,
    Members,
    Propagation,
    draw_seed,
    plain_head,
)


class PointNet2(nn.Module):
    def __init__(
        self,
        classes: int = 2,
        centres: FourCounts = (1024, 256, 64, 16),
        radii: FourRadii = (0.01, 0.05, 0.2, 0.3),
        members: Members = 32,
        scored_points: Count | None = None,
    ) -> None:
        super().__init__()
        self.centres, self.radii, self.members, self.scored_points = centres, radii, members, scored_points
        down = (6, 32, 32, 64), (64, 64, 64, 128), (128, 128, 128, 256), (256, 256, 256, 512)
        up = (768, 256, 256), (384, 256, 256), (320, 256, 128), (128, 128, 128, 128)
        self.down = nn.ModuleList(Abstraction(*widths) for widths in down)
        self.up = Decoder(Propagation(*widths) for widths in up)
        self.head = plain_head(classes)

    def forward(self, batch: Batch) -> Prediction:
        levels: list[Level] = [(batch, None)]
        points: ops.Points = batch
        features = batch.features
        for stage, count, radius in zip(self.down, self.centres, self.radii, strict=True):
            centres, _ = ops.farthest(points, count)
            groups = ops.ball(points, centres, radius, self.members, draw_seed(self))
            points, features = centres, stage(features, ops.offsets(points, centres, groups), groups)
            levels.append((points, features))
        features, rows = self.up(levels, self.scored_points)
        return Prediction(self.head(features), rows=rows)
