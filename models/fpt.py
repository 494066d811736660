"""Fast Point Transformer (Park et al., 2022): keyless attention between voxels that remember their centroids."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import LINEAR, MLP, Dense, Metres
from minimarket.models.ops.voxels import Voxels, in_cells

HEADS = 8


class Layer(nn.Module):
    """A neighbour's weight is the cosine between the query and a vector learned for its direction."""

    def __init__(self, inputs: int, outputs: int, width: int = 3, slope: float = 0.0) -> None:
        super().__init__()
        self.width, self.place = width, nn.Sequential(MLP(3, 3, inputs, bias=False), nn.Linear(inputs, inputs))
        self.query, self.value = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)
        self.directions = nn.Parameter(torch.empty(width**3, HEADS, outputs // HEADS).uniform_(-1, 1))
        self.out = Dense(outputs, outputs, slope=slope)
        # Start as a convolution that favours its own voxel. Weights of random sign would scramble the colours.
        nn.init.ones_(self.query.bias)
        nn.init.ones_(self.directions[width**3 // 2])
        nn.init.zeros_(self.place.get_parameter("1.weight"))

    def forward(self, features: Tensor, voxels: Voxels, places: Tensor) -> Tensor:
        """`places` is where each voxel's centroid lies in its cell, within ±0.5."""
        features = features + self.place(places)
        queries, values = (part(features).unflatten(1, (HEADS, -1)) for part in (self.query, self.value))
        queries, directions = functional.normalize(queries, dim=2), functional.normalize(self.directions, dim=2)
        return self.out(voxels.attend(queries, directions, values, self.width).flatten(1))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Layer(width, width), Layer(width, width, slope=LINEAR)
        nn.init.zeros_(self.second.out.norm.weight)  # Or the first layers' gradient is 10,000 times the head's.

    def forward(self, features: Tensor, voxels: Voxels, places: Tensor) -> Tensor:
        return (features + self.second(self.first(features, voxels, places), voxels, places)).relu_()


class Blocks(nn.Module):
    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width) for _ in range(count))

    def forward(self, features: Tensor, voxels: Voxels, places: Tensor) -> Tensor:
        for block in self.blocks:
            features = block(features, voxels, places)
        return features


class FPT(nn.Module):
    def __init__(self, classes: int = 2, voxel: Metres = 0.02) -> None:
        super().__init__()
        self.voxel = voxel
        self.encode = nn.Sequential(
            Dense(3, 32, bias=False, slope=LINEAR), nn.Tanh(), Dense(32, 32, bias=False, slope=LINEAR), nn.Tanh()
        )
        self.stem = Layer(35, 32, width=5)
        down = (32, 64, 2), (64, 128, 3), (128, 384, 4), (384, 640, 6)
        up = (640 + 640, 384, 2), (384 + 384, 384, 2), (384 + 128, 256, 2), (256 + 64, 128, 2)
        self.widen = nn.ModuleList(Layer(inputs, outputs) for inputs, outputs, _ in down)
        self.down = nn.ModuleList(Blocks(width, count) for _, width, count in down)
        self.join = nn.ModuleList(Layer(inputs, outputs) for inputs, outputs, _ in up)
        self.up = nn.ModuleList(Blocks(width, count) for _, width, count in up)
        self.head = nn.Sequential(Dense(160, 128, bias=False), nn.Linear(128, classes))

    def forward(self, batch: Batch) -> Prediction:
        voxels = ops.voxelise(batch, self.voxel)
        within = in_cells(batch.xyz, self.voxel) % 1 - 0.5
        places, counts = voxels.mean(within), voxels.children.counts[:, None].float()
        encoded = self.encode(within - voxels.to_children(places))
        features = self.stem(voxels.mean(torch.cat([batch.colors, encoded], dim=1)), voxels, places)
        levels = []
        for widen, stage in zip(self.widen, self.down, strict=True):
            skip = widen(features, voxels, places)
            levels.append((skip, voxels, places))
            in_parent, voxels = (places + (voxels.cells & 1) - 0.5) / 2, voxels.coarser()
            places = voxels.mean(in_parent * counts) / voxels.mean(counts)
            counts = voxels.mean(counts) * voxels.children.counts[:, None]
            features = stage(voxels.max(skip), voxels, places)
        for join, stage, (skip, fine, places) in zip(self.join, self.up, reversed(levels), strict=True):
            joined, voxels = torch.cat([voxels.to_children(features), skip], dim=1), fine
            features = stage(join(joined, voxels, places), voxels, places)
        return Prediction(self.head(torch.cat([voxels.to_children(features), encoded], dim=1)))
