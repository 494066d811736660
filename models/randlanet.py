"""RandLA-Net (Hu et al., 2020): random sampling, paid for by attentive pooling."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import LINEAR, Dense, Head, Members, draw_seed

# The paper's momentum of 0.99 is in TensorFlow's convention.
_dense = partial(Dense, momentum=0.01, eps=1e-6)


class AttentivePooling(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.encode, self.score = _dense(10, width // 2), nn.Linear(width, width, bias=False)
        self.out = _dense(width, outputs)

    def forward(self, features: Tensor, geometry: Tensor, neighbours: Tensor) -> Tensor:
        members = torch.cat([self.encode(geometry), ops.gather(features, neighbours)], dim=2)
        return self.out(ops.attend(self.score(members), members))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, members: int) -> None:
        super().__init__()
        self.members, self.narrow, self.widen = members, nn.Linear(inputs, width // 2), nn.Linear(width, 2 * width)
        self.rounds = nn.ModuleList([AttentivePooling(width, width // 2), AttentivePooling(width, width)])
        self.shortcut = _dense(inputs, 2 * width, slope=LINEAR)

    def forward(self, features: Tensor, points: ops.Points) -> Tensor:
        neighbours = ops.nearest(points, points, self.members)
        around = ops.gather(points.xyz, neighbours)
        centre = points.xyz[:, None].expand_as(around)
        offsets = around - centre
        geometry = torch.cat([centre, around, offsets, offsets.norm(dim=2, keepdim=True)], dim=2)
        pooled = functional.leaky_relu(self.narrow(features), 0.2)
        for pooling in self.rounds:
            pooled = pooling(pooled, geometry, neighbours)
        return functional.leaky_relu(self.widen(pooled) + self.shortcut(features))


class RandLANet(nn.Module):
    def __init__(self, classes: int = 2, members: Members = 16) -> None:
        super().__init__()
        self.stem = _dense(6, 8, slope=0.2)
        self.down = nn.ModuleList(Block(*widths, members) for widths in ((8, 16), (32, 64), (128, 128), (256, 256)))
        self.middle = nn.Linear(512, 512)
        self.up = nn.ModuleList(_dense(*widths) for widths in ((1024, 256), (512, 128), (256, 32), (64, 8)))
        self.head = Head(_dense(8, 64), _dense(64, 32), width=32, classes=classes)

    def forward(self, batch: Batch) -> Prediction:
        points: ops.Points = batch
        features, levels = self.stem(batch.features), []
        for block in self.down:
            features = block(features, points)
            levels.append((points, features))
            orders = ops.shuffled(points, draw_seed(self))
            points, rows = points.select([order[: (len(order) + 3) // 4] for order in orders])
            features = ops.gather(features, rows)
        features = self.middle(features).relu()
        for layer, (fine, skip) in zip(self.up, reversed(levels), strict=True):
            assert isinstance(layer, Dense)
            copied = ops.gather(layer.map(features), ops.nearest(points, fine, 1)[:, 0])
            points, features = fine, layer.finish(copied + layer.map(skip, first=features.shape[1]))
        return Prediction(self.head(features))
