"""The layers that the networks share, and the types of their settings."""

from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from minimarket.models import ops
from minimarket.models.ops import Groups, Points, precision
from minimarket.models.ops.edges import edge_moments
from minimarket.models.ops.norm import STILL, BatchNorm, Moments
from minimarket.models.ops.pooling import group_argmax

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Members = Annotated[int, Field(ge=1, le=256)]
Metres = Annotated[float, Field(ge=0.0001, le=10)]
FourCounts = tuple[Count, Count, Count, Count]
FourRadii = tuple[Metres, Metres, Metres, Metres]

LINEAR = 1.0
"""The slope that makes a leaky ReLU no activation at all."""


class Norm(nn.BatchNorm1d):
    """Batch norm over the last axis, then a ReLU with this slope below zero.

    The running moments start from the first batches, not from 0 and 1. Lengths in metres have variances so small
    that a trace of that 1 would spoil a short training.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    momentum: float

    def __init__(self, width: int, slope: float = 0.0, momentum: float = 0.1, eps: float = 1e-5) -> None:
        super().__init__(width, eps, momentum)
        self.slope, self.final_momentum = slope, momentum
        self.batches = 0  # Counted here, because reading the buffer would wait for a GPU.

    def forward(self, values: Tensor, bias: Tensor | None = None, pool: Groups | None = None) -> Tensor:
        """Add `bias` first. With `pool`, whose members are the rows of `values`, give each group's maximum."""
        flat = values.flatten(0, -2)
        if self.learns_from(len(flat)):
            self._count_batch()
            out = BatchNorm.apply(flat.contiguous(), bias, self.weight, self.bias, self)
            out = self.activate(out if pool is None else ops.group_max(out, pool))
        else:
            # Norm and ReLU are monotonic, so only the winner of each group need go through them.
            flat = flat if pool is None else flat.gather(0, group_argmax(flat, pool, self.weight.sign()))
            out = self.given(flat, bias, None)
        return out.view(values.shape) if pool is None and values.dim() > 2 else out

    def learns_from(self, rows: int) -> bool:
        """One row has no variance, so it gets the running one."""
        return self.training and rows > 1

    def given(self, values: Tensor, bias: Tensor | None, moments: Moments | None) -> Tensor:
        """Normalise by the moments of a larger batch that `values` come from, or else by the running ones."""
        mean, scale = self.fit(bias, moments)
        return self.activate(torch.addcmul(self.bias, values - mean, scale))

    def fit(self, bias: Tensor | None, moments: Moments | None) -> tuple[Tensor, Tensor]:
        """What to subtract, and then multiply by. A batch's moments also move the running ones."""
        if moments is None:
            mean = self.running_mean if bias is None else self.running_mean - bias
            return mean, self.weight * (self.running_var + self.eps).rsqrt()
        mean, variance, count = moments
        self._count_batch()
        with torch.no_grad():
            seen = mean if bias is None else mean + bias
            self.running_mean.mul_(1 - self.momentum).add_(seen, alpha=self.momentum)
            self.running_var.mul_(1 - self.momentum).add_(variance, alpha=self.momentum * count / (count - 1))
        scale = self.weight * torch.where(variance > STILL * self.eps, variance + self.eps, 1).rsqrt()
        return mean if bias is None else mean + 0 * bias, scale  # Cancelled, but every weight must get a gradient.

    def _count_batch(self) -> None:
        self.batches += 1
        self.momentum = max(self.final_momentum, 2 / (self.batches + 1))

    def activate(self, values: Tensor) -> Tensor:
        if self.slope == LINEAR:
            return values
        return functional.leaky_relu_(values, self.slope) if self.slope else values.relu_()

    def _save_to_state_dict(self, *arguments: Any, **named: Any) -> None:
        self.num_batches_tracked.fill_(self.batches)
        super()._save_to_state_dict(*arguments, **named)

    def _load_from_state_dict(self, *arguments: Any, **named: Any) -> None:
        super()._load_from_state_dict(*arguments, **named)
        self.batches = int(self.num_batches_tracked)


class Dense(nn.Module):
    """A linear map, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, **norm: float) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias), Norm(outputs, **norm)

    def forward(self, features: Tensor, pool: Groups | None = None) -> Tensor:
        linear, norm = self.linear, self.norm
        # In evaluation the norm folds into the weight, which pays where there are many rows.
        if norm.training or pool is not None or features.shape[:-1].numel() < 4 * linear.in_features:
            return self.finish(self.map(features), pool)
        mean, scale = norm.fit(linear.bias, None)
        return norm.activate(precision.linear(features, linear.weight * scale[:, None], norm.bias - mean * scale))

    def map(self, features: Tensor, first: int = 0) -> Tensor:
        """The linear map's share for the input channels from `first` on.

        It commutes with gathering and interpolation, so a network applies it where there are fewest rows, sums
        the shares, and calls `finish`.
        """
        weight, width = self.linear.weight, features.shape[-1]
        return precision.linear(features, weight if width == weight.shape[1] else weight[:, first : first + width])

    def finish(self, mapped: Tensor, pool: Groups | None = None) -> Tensor:
        return self.norm(mapped, self.linear.bias, pool)

    def max_over_edges(self, features: Tensor, neighbours: Tensor) -> Tensor:
        """The layer on each [neighbour − point, point], then the maximum over a point's N×k `neighbours`.

        The map is linear and the rest monotonic, so no tensor of the edges is made.
        """
        as_neighbour = self.map(features)
        as_point = self.map(features, first=features.shape[1]) - as_neighbour
        peaks = ops.member_max(as_neighbour, Groups.of_table(neighbours), self.norm.weight.sign()) + as_point
        learning = self.norm.learns_from(neighbours.numel())
        moments = edge_moments(as_neighbour, as_point, neighbours) if learning else None
        return self.norm.given(peaks, self.linear.bias, moments)


class MLP(nn.Module):
    """`Dense` layers through these widths, ending in each group's maximum if `pool` is given."""

    def __init__(self, *widths: int, bias: bool = True, **norm: float) -> None:
        super().__init__()
        self.first = Dense(widths[0], widths[1], bias, **norm)
        self.rest = nn.ModuleList(Dense(inputs, outputs, bias, **norm) for inputs, outputs in pairwise(widths[1:]))

    def forward(self, features: Tensor, pool: Groups | None = None) -> Tensor:
        return self._rest(self.first(features, None if self.rest else pool), pool)

    def finish(self, mapped: Tensor, pool: Groups | None = None) -> Tensor:
        """Go on from the sum of the first layer's `map`s."""
        return self._rest(self.first.finish(mapped, None if self.rest else pool), pool)

    def _rest(self, features: Tensor, pool: Groups | None) -> Tensor:
        for layer in self.rest:
            features = layer(features, pool if layer is self.rest[-1] else None)
        return features


class Abstraction(MLP):
    """An MLP on each member's [offset, features], then the maximum of its group."""

    def __init__(self, inputs: int, *widths: int, bias: bool = True) -> None:
        super().__init__(3 + inputs, *widths, bias=bias)

    def forward(self, features: Tensor, offsets: Tensor, groups: Groups) -> Tensor:  # type: ignore[override]
        if features.shape[1] < 16:
            return super().forward(torch.cat([offsets, ops.gather(features, groups.members)], dim=1), groups)
        mapped = ops.gather(self.first.map(features, first=3), groups.members)
        with precision.full(offsets.device):
            mapped = mapped.float().addmm_(offsets, self.first.linear.weight[:, :3].T.contiguous())
        return self.finish(mapped, groups)


class Propagation(MLP):
    """Interpolate coarse features at the fine points, join the fine level's own, and run an MLP."""

    def forward(self, features: Tensor, coarse: Points, fine: Points, skip: Tensor | None) -> Tensor:  # type: ignore[override]
        mapped = ops.interpolate(self.first.map(features), coarse, fine)
        return self.finish(mapped if skip is None else mapped + self.first.map(skip, first=features.shape[1]))


Level = tuple[Points, Tensor | None]
"""The points of one level of an encoder, and the features that it hands across to the decoder."""


class Decoder(nn.ModuleList):
    """Stages with `Propagation`'s arguments, from the coarsest level back to the batch."""

    def forward(self, levels: list[Level], scored_points: int | None) -> tuple[Tensor, Tensor | None]:
        """The last stage's features, and the rows of the batch that they are for, if not all.

        That stage sees each point alone, so in training a random `scored_points` of each sample estimate the same loss.
        """
        (batch, skip), *between, (points, features) = levels
        rows = None
        if self.training and scored_points is not None:
            batch, rows = batch.select([order[:scored_points] for order in ops.shuffled(batch, draw_seed(self))])
            skip = None if skip is None else ops.gather(skip, rows)
        for stage, (fine, own) in zip(self, [*reversed(between), (batch, skip)], strict=True):
            points, features = fine, stage(features, points, fine, own)
        assert features is not None
        return features, rows


class Residual(nn.Module):
    """Two layers, with the last ReLU after the addition."""

    def __init__(self, width: int, hidden: int, bias: bool = True) -> None:
        super().__init__()
        self.into, self.back = Dense(width, hidden, bias), Dense(hidden, width, bias, slope=LINEAR)

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return (self.back(self.into(features)) + (features if shortcut is None else shortcut)).relu_()


class Affine(nn.Module):
    """A learned scale and shift for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.shift, features, self.scale)


def sample_layer(inputs: int, outputs: int) -> nn.Module:
    """`Dense` for one vector a sample. It has layer norm, since batch norm cannot train on one or two rows."""
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


def standardised(values: Tensor, points: Points) -> Tensor:
    """`values`, whose first axis is `points`, divided by one standard deviation for each sample."""
    samples = [(own, own.var(correction=0)) for own in points.split(values.float())]
    return torch.cat([own * torch.where(variance > 1e-12, variance, 1).rsqrt() for own, variance in samples])


class HalfDropout(nn.Module):
    """Dropout of 0.5, from one random bit for each value where torch's draws a whole number."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        words = torch.empty(-(-features.numel() // 8), dtype=torch.int64, device=features.device).random_()
        zero_or_two = words.view(torch.uint8)[: features.numel()].bitwise_and_(2)
        return features * zero_or_two.view(features.shape).to(features.dtype)


class Head(nn.Sequential):
    """Some layers, dropout of 0.5, and a linear map to the classes."""

    def __init__(self, *layers: nn.Module, width: int, classes: int) -> None:
        super().__init__(*layers, HalfDropout(), nn.Linear(width, classes))


def plain_head(classes: int, bias: bool = True) -> nn.Module:
    return Head(Dense(128, 128, bias), width=128, classes=classes)


def draw_seed(module: nn.Module) -> int:
    """A fresh seed from torch's generator in training, and always the same one in evaluation."""
    return int(torch.randint(1 << 31, (), device="cpu")) if module.training else 0
