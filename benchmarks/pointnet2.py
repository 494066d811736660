"""PointNet++ against the same network on textbook operators, on one sample of 20,480 points with no padding.

python -m benchmarks.pointnet2

The textbook way is a sampling loop, dense distance matrices that are sorted, and 1×1 convolutions.
"""

import timeit
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from minimarket.models import registry
from minimarket.models.batch import Batch, Prediction
from minimarket.models.losses import Loss
from tests.models.clouds import batch_of, jars

REPEATS = 2


def convolutions(*widths: int) -> nn.Module:
    layers = [(nn.Conv2d(a, b, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(*(part for layer in layers for part in layer))


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return a.square().sum(dim=1, keepdim=True) + b.square().sum(dim=1) - 2 * a @ b.T


def farthest(xyz: Tensor, count: int) -> Tensor:
    gaps, picks = torch.full((len(xyz),), torch.inf), [0]
    while len(picks) < count:
        gaps = torch.minimum(gaps, (xyz - xyz[picks[-1]]).square().sum(dim=1))
        picks.append(int(gaps.argmax()))
    return xyz[picks]


def ball(xyz: Tensor, centres: Tensor, radius: float) -> Tensor:
    rows = torch.where(squared_distances(centres, xyz) <= radius**2, torch.arange(len(xyz)), len(xyz))
    rows = rows.sort().values[:, :32]
    return torch.where(rows == len(xyz), rows[:, :1], rows)


class Textbook(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        down = (9, 32, 32, 64), (67, 64, 64, 128), (131, 128, 128, 256), (259, 256, 256, 512)
        up = (768, 256, 256), (384, 256, 256), (320, 256, 128), (128, 128, 128, 128, 128)
        self.down, self.up = (nn.ModuleList(convolutions(*widths) for widths in part) for part in (down, up))
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(128, 2))

    def forward(self, batch: Batch) -> Prediction:
        xyz, features, levels = batch.xyz, batch.features, [(batch.xyz, batch.xyz[:, :0])]
        for stage, count, radius in zip(self.down, (1024, 256, 64, 16), (0.01, 0.05, 0.2, 0.3), strict=True):
            centres = farthest(xyz, count)
            rows = ball(xyz, centres, radius)
            members = torch.cat([xyz[rows] - centres[:, None], features[rows]], dim=2)
            xyz, features = centres, stage(members.permute(2, 0, 1)[None])[0].max(dim=2).values.T
            levels.append((xyz, features))
        for stage, (fine, skip) in zip(self.up, reversed(levels[:-1]), strict=True):
            gaps, rows = (part[:, :3] for part in squared_distances(fine, xyz).sort())
            weights = nn.functional.normalize(1 / (gaps.clamp(min=0) + 1e-8), p=1)
            joined = torch.cat([(features[rows] * weights[:, :, None]).sum(dim=1), skip], dim=1)
            xyz, features = fine, stage(joined.T[None, :, :, None])[0, :, :, 0].T
        return Prediction(self.head(features))


def timings(network: nn.Module) -> tuple[float, float]:
    """The best seconds of a training step and of inference. Each packs its batch and finds its neighbours anew."""
    sample, optimizer = jars(20_480, count=10), torch.optim.Adam(network.parameters(), fused=True)

    def train() -> None:
        batch = batch_of(sample)
        optimizer.zero_grad()
        Loss()(network.train()(batch), batch.labels).backward()
        optimizer.step()

    @torch.no_grad()
    def infer() -> None:
        network.eval()(batch_of(sample))

    def best(job: Callable[[], None]) -> float:
        return min(timeit.repeat(job, number=1, repeat=REPEATS + 1))

    return best(train), best(infer)


def main() -> None:
    textbook, ours = Textbook(), registry.build("pointnet2")
    assert sum(weight.numel() for weight in textbook.parameters()) == registry.parameter_count("pointnet2")
    for job, slow, fast in zip(("training step", "inference"), timings(textbook), timings(ours), strict=True):
        print(f"{job:14} textbook {1000 * slow:5.0f} ms, ours {1000 * fast:4.0f} ms: {slow / fast:.1f} times as fast")


if __name__ == "__main__":
    main()
