"""PointCNN (Li et al., 2018): a learned K×K matrix reorders the neighbours for a true convolution."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import LINEAR, Count, Decoder, FourCounts, Head, Level, Norm, Propagation
from minimarket.models.ops import precision


def _maps(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))))


class XConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, k: int, dilation: int) -> None:
        super().__init__()
        self.k, self.dilation = k, dilation
        self.narrow, self.lift = _maps(inputs, outputs // 2), _maps(3, outputs // 4, outputs // 4)
        self.x = nn.Sequential(*_maps(3 * k, k * k, k * k), nn.Linear(k * k, k * k), nn.Unflatten(1, (k, k)))
        width, multiplier = 3 * outputs // 4, min(-(-outputs // inputs), 4)
        self.kernel = nn.Parameter(torch.empty(width, k, multiplier).uniform_(-(k**-0.5), k**-0.5))
        self.kernel_bias = nn.Parameter(torch.zeros(width * multiplier))
        self.mix, self.norm = nn.Linear(width * multiplier, outputs, bias=False), Norm(outputs, LINEAR)

    def forward(self, features: Tensor, points: ops.Points, centres: ops.Points) -> Tensor:
        table = ops.nearest(points, centres, self.k * self.dilation)[:, :: self.dilation]
        offsets = ops.offsets(points, centres, table)
        # Offsets of millimetres move these maps by less than 16 bits resolve, and only the last norm enlarges them.
        with precision.full(offsets.device):
            members = torch.cat([self.lift(offsets), ops.gather(self.narrow(features.float()), table)], dim=2)
            reordered = self.x(offsets.flatten(1)) @ members
            convolved = torch.stack(
                [(reordered * own).sum(dim=1) for own in self.kernel.permute(2, 1, 0).contiguous()], 2
            )
            return self.norm(self.mix(convolved.flatten(1) + self.kernel_bias).relu())


class XPropagation(nn.Module):
    def __init__(self, inputs: int, outputs: int, k: int, dilation: int) -> None:
        super().__init__()
        self.convolve = XConv(inputs, outputs, k, dilation)

    def forward(self, features: Tensor, coarse: ops.Points, fine: ops.Points, skip: Tensor) -> Tensor:
        return self.convolve(torch.cat([ops.interpolate(features, coarse, fine), skip], dim=1), fine, fine)


class PointCNN(nn.Module):
    def __init__(
        self, classes: int = 2, centres: FourCounts = (1024, 512, 128, 32), scored_points: Count | None = None
    ) -> None:
        super().__init__()
        self.centres, self.scored_points = centres, scored_points
        down = (3, 64, 8, 1), (64, 128, 12, 2), (128, 256, 16, 2), (256, 512, 16, 3)
        up = (768, 256, 16, 2), (384, 128, 12, 2), (192, 128, 8, 1)
        self.down = nn.ModuleList(XConv(*shape) for shape in down)
        self.up = Decoder([*(XPropagation(*shape) for shape in up), Propagation(128, 128)])
        self.head = Head(width=128, classes=classes)

    def forward(self, batch: Batch) -> Prediction:
        levels: list[Level] = [(batch, None)]
        points: ops.Points = batch
        features = batch.colors
        for stage, count in zip(self.down, self.centres, strict=True):
            centres, _ = ops.farthest(points, count)
            points, features = centres, stage(features, points, centres)
            levels.append((points, features))
        features, rows = self.up(levels, self.scored_points)
        return Prediction(self.head(features), rows=rows)
