"""PointMLP (Ma et al., 2022): normalised neighbourhoods and deep residual MLPs."""

import torch
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import (
    LINEAR,
    Affine,
    Count,
    Decoder,
    Dense,
    FourCounts,
    Head,
    Members,
    Propagation,
    Residual,
    sample_layer,
    standardised,
)


def _residuals(width: int, count: int) -> nn.Module:
    return nn.Sequential(*(Residual(width, width) for _ in range(count)))


class Stage(nn.Module):
    def __init__(self, inputs: int, members: int) -> None:
        super().__init__()
        self.members, self.affine, self.join = members, Affine(inputs + 3), Dense(2 * inputs + 3, 2 * inputs)
        self.before, self.after = _residuals(2 * inputs, 2), _residuals(2 * inputs, 2)

    def geometric_affine(self, features: Tensor, points: ops.Points, centres: ops.Points, table: Tensor) -> Tensor:
        """Each member's [features, position] less its centre's, in units of the sample's spread of such differences."""
        members = ops.gather(torch.cat([features, points.xyz], dim=1), table)
        return self.affine(standardised(members - members[:, :1], centres))

    def forward(self, features: Tensor, points: ops.Points, centres: ops.Points) -> Tensor:
        table = ops.nearest(points, centres, self.members)  # A centre is its own nearest point.
        members = self.geometric_affine(features, points, centres, table)
        own = self.join.map(ops.gather(features, table[:, :1]), first=members.shape[2])
        joined = self.join.finish(self.join.map(members) + own).flatten(0, 1)
        return self.after(ops.group_max(self.before(joined), ops.Groups.of_table(table)))


class UpStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        self.propagate, self.blocks = Propagation(inputs, outputs), _residuals(outputs, blocks)

    def forward(self, features: Tensor, coarse: ops.Points, fine: ops.Points, skip: Tensor) -> Tensor:
        return self.blocks(self.propagate(features, coarse, fine, skip))


class Pyramid(nn.Module):
    """PointMLP's embedding, decoder, context and head, around four stages that each double the width."""

    def __init__(
        self,
        classes: int,
        width: int,
        stages: list[nn.Module],
        blocks: int,
        centres: tuple[int, ...],
        scored_points: int | None,
    ) -> None:
        super().__init__()
        self.centres, self.scored_points = centres, scored_points
        self.embed, self.down = Dense(6, width), nn.ModuleList(stages)
        widths = [width << level for level in range(5)]
        up = [widths[4], 512, 256, 128, 128]
        self.up = Decoder(UpStage(up[i] + widths[3 - i], up[i + 1], blocks) for i in range(4))
        self.summaries, self.context = nn.ModuleList(Dense(own, 64) for own in widths), sample_layer(320, 64)
        self.join, self.head = Dense(192, 128, slope=LINEAR), Head(width=128, classes=classes)

    def forward(self, batch: Batch) -> Prediction:
        levels: list[tuple[ops.Points, Tensor]] = [(batch, self.embed(batch.features))]
        for stage, count in zip(self.down, self.centres, strict=True):
            points, features = levels[-1]
            centres, _ = ops.farthest(points, count)
            levels.append((centres, stage(features, points, centres)))
        maxima = [layer(own, points.samples) for layer, (points, own) in zip(self.summaries, levels, strict=True)]
        context = self.join.map(self.context(torch.cat(maxima, dim=1)), first=128)
        features, rows = self.up(levels, self.scored_points)
        sample = batch.sample if rows is None else batch.sample[rows]
        return Prediction(self.head(self.join.finish(self.join.map(features) + ops.gather(context, sample))), rows=rows)


class PointMLP(Pyramid):
    def __init__(
        self,
        classes: int = 2,
        centres: FourCounts = (512, 128, 32, 8),
        members: Members = 32,
        scored_points: Count | None = None,
    ) -> None:
        super().__init__(classes, 64, [Stage(64 << level, members) for level in range(4)], 2, centres, scored_points)
