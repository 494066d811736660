"""The class-agnostic instance segmenter: a U-Net over colour and depth, and its loss.

Each pixel's embedding votes for its instance's centre, in the image and in a learned space of appearance. Pixels whose
embeddings agree are one instance.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from minimarket.models.ops.precision import full
from minimarket.models.spotter import spec

MAX_INSTANCES = 80
"""In one training image. A fixed number keeps the loss's shapes fixed."""
_WIDTHS = (16, 32, 64, 128, 192)
_VOTE_UNIT = 32
"""Output pixels to one unit of the votes for the centre."""
_SAMPLED_PIXELS = 1536


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False), nn.BatchNorm2d(outputs)
    )


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return _convolution(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    with full(features.device):  # Autocast would widen it, and so everything that is added to it.
        return functional.interpolate(features, scale_factor=2.0, mode="bilinear")


def _positions(like: Tensor, stride: int) -> Tensor:
    """1×2×H×W: where each pixel is, in the unit of the votes."""
    rows, columns = (torch.arange(like.shape[axis], device=like.device).float() for axis in (2, 3))
    return (torch.stack(torch.meshgrid(rows, columns, indexing="ij"))[None] + 0.5) * (stride / _VOTE_UNIT)


class Residual(nn.Module):
    def __init__(self, width: int, second_size: int = 3, dilation: int = 1) -> None:
        super().__init__()
        self.first = _layer(width, width)
        self.second = _convolution(width, width, second_size, dilation=dilation)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(self.first(features)))


class SelfAttention(nn.Module):
    """Each pixel attends to nearby pixels that resemble it, and also learns where their centre lies."""

    def __init__(self, width: int, stride: int, heads: int = 4, size: int = 32) -> None:
        super().__init__()
        self.stride, self.heads, self.size = stride, heads, size
        self.keys = nn.Conv2d(width, heads * size, 1)
        self.values = nn.Conv2d(width, heads * (size - 2), 1)
        self.log_sharpness = nn.Parameter(torch.full((heads, 1, 1), 2.3))
        self.log_locality = nn.Parameter(torch.linspace(-1, 1.5, heads)[:, None, None])
        self.mix = _convolution(heads * size, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        count, _, rows, columns = features.shape
        keys = self.keys(features).reshape(count, self.heads, self.size, -1)
        values = self.values(features).reshape(count, self.heads, self.size - 2, -1)
        positions = _positions(features, self.stride).flatten(2)
        positions = positions - positions.mean(2, keepdim=True)
        with full(features.device):
            keys = functional.normalize(keys.float(), dim=2)
            places = positions.expand(count, self.heads, -1, -1)
            squares = places.square().sum(2, keepdim=True)
            # One product gives the likeness less the squared distance, but for a constant that softmax ignores.
            locality = self.log_locality.exp()
            queries = torch.cat([keys * self.log_sharpness.exp(), places * 2, -torch.ones_like(squares)], 2)
            weights = (queries.transpose(2, 3) @ torch.cat([keys, places * locality, squares * locality], 2)).softmax(3)
            gathered = (weights @ torch.cat([values.float(), 4 * places], 2).transpose(2, 3)).transpose(2, 3)
            gathered = gathered - functional.pad(4 * positions, (0, 0, self.size - 2, 0))
        return functional.relu(features + self.mix(gathered.reshape(count, -1, rows, columns)))


class Segmenter(nn.Module):
    """The fine levels are narrow, for speed. Most weights are at the two coarsest, where they cost little time."""

    def __init__(self) -> None:
        super().__init__()
        at1, at2, at4, at8, at16 = _WIDTHS
        self.color = nn.Conv2d(3, at1, 2 * spec.IMAGE_STRIDE, spec.IMAGE_STRIDE, 1, bias=False)
        self.depth = nn.Conv2d(spec.DEPTH_CHANNELS, at1, 3, 1, 1, bias=False)
        self.stem = nn.Sequential(nn.BatchNorm2d(at1), nn.ReLU(inplace=True))
        context = [block for _ in range(3) for block in (Residual(at16, 1), SelfAttention(at16, 16))]
        self.encoder = nn.ModuleList(
            [
                nn.Sequential(_layer(at1, at2, 4, 2), _layer(at2, at2)),
                nn.Sequential(_layer(at2, at4, 3, 2), Residual(at4)),
                nn.Sequential(_layer(at4, at8, 3, 2), Residual(at8)),
                nn.Sequential(_layer(at8, at16, 3, 2), *context, Residual(at16, 1)),
            ]
        )
        self.lateral = nn.ModuleList(
            _convolution(coarse, fine, 1) for coarse, fine in zip(_WIDTHS[:0:-1], _WIDTHS[-2::-1], strict=True)
        )
        self.decoder = nn.ModuleList(
            [
                nn.Sequential(Residual(at8, 1), SelfAttention(at8, 8), Residual(at8, 1)),
                Residual(at4, dilation=2),
                Residual(at2),
                _layer(at1, at1),
            ]
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, spec.OUTPUT_CHANNELS, 1) for width in _WIDTHS[-2::-1])
        for parameter in self.heads.parameters():
            parameter.data *= 0.1

    def forward(self, image: Tensor, depth_features: Tensor) -> Tensor:
        """B×2H×2W×3 from 0 to 255 and B×H×W×DEPTH_CHANNELS in; B×OUTPUT_CHANNELS×H×W out."""
        color = image.permute(0, 3, 1, 2).float() / 64 - 2
        levels = [self.stem(self.color(color) + self.depth(depth_features.permute(0, 3, 1, 2)))]
        for stage in self.encoder:
            levels.append(stage(levels[-1]))
        features, outputs = levels.pop(), []
        for lateral, stage, head in zip(self.lateral, self.decoder, self.heads, strict=True):
            features = stage(levels.pop() + _doubled(lateral(features)))
            outputs.append(head(features).float())
        out = outputs[0]
        for finer in outputs[1:]:
            out = _doubled(out) + finer
        before, after = spec.EMBEDDING, spec.OUTPUT_CHANNELS - spec.EMBEDDING - 2
        return out + functional.pad(_positions(out, 1), (0, 0, 0, 0, before, after))


def segmenter_loss(out: Tensor, instances: Tensor, foreground: Tensor, boundary: Tensor) -> Tensor:
    """`instances` numbers each pixel's from 1. The other two are its shares on an object and on a boundary."""
    bce = functional.binary_cross_entropy_with_logits
    # A boundary matters where it parts two objects. Against the background, the foreground draws it already.
    among_objects = functional.avg_pool2d(foreground, 3, 1, 1) ** 3
    return (
        bce(out[:, spec.FOREGROUND], foreground, weight=2 + foreground + 6 * boundary)
        + bce(out[:, spec.BOUNDARY], boundary, weight=0.5 + 10 * among_objects)
        + _embedding_loss(*_sampled(out, instances, boundary))
    )


def _sampled(out: Tensor, instances: Tensor, boundary: Tensor) -> tuple[Tensor, Tensor]:
    """B×N×channels and one-hot B×N×instances, of pixels among which small objects and boundaries abound."""
    instances = instances.flatten(1).long()
    areas = out.new_zeros(len(out), MAX_INSTANCES + 1).scatter_add_(1, instances, out.new_ones(instances.shape))
    odds = (instances > 0) * areas.gather(1, instances).clamp(min=60).pow(-0.4) * (1 + boundary.flatten(1))
    totals = odds.cumsum(1)
    draws = torch.rand(len(out), _SAMPLED_PIXELS, device=out.device) * totals[:, -1:]
    drawn = torch.searchsorted(totals, draws).clamp(max=totals.shape[1] - 1)
    pixels = out.permute(0, 2, 3, 1).flatten(1, 2).gather(1, drawn[..., None].expand(-1, -1, out.shape[1]))
    numbers = torch.arange(1, MAX_INSTANCES + 1, device=out.device)
    return pixels, (instances.gather(1, drawn)[..., None] == numbers).float()


def _embedding_loss(pixels: Tensor, member: Tensor) -> Tensor:
    """A pixel should be within a distance of 1 from its own instance's mean embedding, and from no other's."""
    bce = functional.binary_cross_entropy_with_logits
    sizes = member.sum(1)
    means = member.mT @ pixels / sizes.clamp(min=1)[..., None]
    precision = means[..., spec.PRECISION].clamp(spec.MIN_LOG_PRECISION, spec.MAX_LOG_PRECISION).exp()
    centre, appearance = slice(spec.EMBEDDING, spec.EMBEDDING + 2), slice(spec.EMBEDDING + 2, None)
    squared = _squared_distances(pixels[..., centre], means[..., centre]) * precision[:, None].square()
    distance = (squared + _squared_distances(pixels[..., appearance], means[..., appearance]) + 1e-3).sqrt()
    logits = 5 * (1 - distance) - 1e3 * (sizes == 0)[:, None]
    chances = logits.sigmoid()
    dice = 1 - 2 * (chances * member).sum(1) / (chances.sum(1) + sizes + 1e-3)
    own_precision = (member * means[:, None, :, spec.PRECISION]).sum(2).detach()
    per_pixel = (
        0.5 * bce(logits, member, reduction="none").sum(2)
        - 0.5 * (logits.log_softmax(2) * member).sum(2)
        + 0.2 * (pixels[..., spec.PRECISION] - own_precision).square()
    )
    weights = sizes.sqrt()
    return (per_pixel * member.sum(2)).mean() + 3.5 * (dice * weights).sum() / weights.sum().clamp(min=1)


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return (a.square().sum(2)[..., None] + b.square().sum(2)[:, None] - 2 * a @ b.mT).clamp(min=0)
