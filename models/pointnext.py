"""PointNeXt (Qian et al., 2022): inverted residual blocks between PointNet++'s abstractions."""

from torch import Tensor, nn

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
    Residual,
    draw_seed,
    plain_head,
)
from minimarket.models.ops import precision


class InvertedResidual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool, self.expand = Abstraction(width, width), Residual(width, 4 * width)

    def forward(self, features: Tensor, offsets: Tensor, groups: ops.Groups) -> Tensor:
        return self.expand(self.pool(features, offsets, groups), shortcut=features)


class Stage(nn.Module):
    def __init__(self, widths: tuple[int, ...], blocks: int, radius: float, members: int) -> None:
        super().__init__()
        self.radius, self.members, self.abstract = radius, members, Abstraction(*widths)
        self.blocks = nn.ModuleList(InvertedResidual(widths[-1]) for _ in range(blocks))

    def forward(self, features: Tensor, points: ops.Points, centres: ops.Points) -> Tensor:
        groups = ops.ball(points, centres, self.radius, self.members, draw_seed(self))
        features = self.abstract(features, ops.offsets(points, centres, groups) / self.radius, groups)
        groups = ops.ball(centres, centres, 2 * self.radius, self.members, draw_seed(self))
        offsets = ops.offsets(centres, centres, groups) / (2 * self.radius)
        for block in self.blocks:
            features = block(features, offsets, groups)
        return features


class PointNeXt(nn.Module):
    def __init__(
        self,
        classes: int = 2,
        centres: FourCounts = (2048, 512, 128, 32),
        radii: FourRadii = (0.02, 0.05, 0.1, 0.3),
        members: Members = 32,
        scored_points: Count | None = None,
    ) -> None:
        super().__init__()
        self.centres, self.scored_points = centres, scored_points
        down = (32, 64, 64, 128), (128, 128, 128, 256), (256, 256, 256, 512), (512, 512, 512, 1024)
        up = (1536, 256, 256), (512, 256, 256), (384, 256, 128), (160, 128, 128, 128)
        self.stem = nn.Linear(6, 32)
        self.down = nn.ModuleList(Stage(*shape, members) for shape in zip(down, (1, 2, 2, 1), radii, strict=True))
        self.up, self.head = Decoder(Propagation(*widths) for widths in up), plain_head(classes)

    def forward(self, batch: Batch) -> Prediction:
        levels: list[Level] = [(batch, precision.linear(batch.features, self.stem.weight, self.stem.bias))]
        for stage, count in zip(self.down, self.centres, strict=True):
            points, features = levels[-1]
            centres, _ = ops.farthest(points, count)
            levels.append((centres, stage(features, points, centres)))
        features, rows = self.up(levels, self.scored_points)
        return Prediction(self.head(features), rows=rows)
