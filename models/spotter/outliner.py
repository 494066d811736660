"""The network that outlines every thing in a frame, whatever the thing is.

Each pixel votes for the middle of its thing, in the picture and in a learned space of appearance. Pixels whose
votes agree are one thing, even when something else cuts it in two.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from minimarket.models.ops.precision import full

CELL = 8
"""Output pixels along the side of one backbone patch."""
RELIEF = 6
"""Channels of the depth input."""
THING, EDGE, SEED, TIGHTNESS, VOTE = range(5)
"""Output channels. The vote is the rest: two of position, then appearance."""
OUTPUTS = VOTE + 2 + 6
_PATCHES_PER_UNIT = 4


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size - 1) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="bilinear")


def _places(like: Tensor, per_patch: int) -> Tensor:
    """1×2×H×W: where each pixel is, in the unit of the votes."""
    rows, columns = (torch.arange(like.shape[axis], device=like.device).float() for axis in (2, 3))
    grid = torch.stack(torch.meshgrid(rows, columns, indexing="ij"))[None]
    return (grid + 0.5) / (per_patch * _PATCHES_PER_UNIT)


class Kin(nn.Module):
    """Each patch attends to nearby patches that resemble it, and learns where their middle lies."""

    def __init__(self, width: int, heads: int = 4, size: int = 32) -> None:
        super().__init__()
        self.heads, self.size = heads, size
        self.keys, self.values = nn.Conv2d(width, heads * size, 1), nn.Conv2d(width, heads * size // 2, 1)
        self.sharpness = nn.Parameter(torch.full((heads, 1, 1), 2.3))
        self.nearness = nn.Parameter(torch.linspace(-1, 1.5, heads)[:, None, None])
        self.mix = _layer(heads * (size // 2 + 2), width, 1)

    def forward(self, features: Tensor) -> Tensor:
        count, _, rows, columns = features.shape
        places = _places(features, 1).flatten(2)
        apart = (places[0, :, :, None] - places[0, :, None]).square().sum(0)
        keys = functional.normalize(self.keys(features).reshape(count, self.heads, self.size, -1), dim=2)
        alike = (keys * self.sharpness.exp()).transpose(2, 3) @ keys - self.nearness.exp() * apart
        weights = alike.softmax(-1).transpose(2, 3)
        values = self.values(features).reshape(count, self.heads, self.size // 2, -1)
        with full(features.device):
            shifts = 4 * (places @ weights - places)
        gathered = torch.cat([values @ weights, shifts], dim=2)
        return self.mix(gathered.reshape(count, -1, rows, columns))


class Outliner(nn.Module):
    """A U-Net over colour and depth, which the frozen backbone's tokens join at its coarsest level."""

    def __init__(self, token_width: int) -> None:
        super().__init__()
        self.token_width = token_width
        self.color, self.relief = nn.Conv2d(3, 16, 4, 2, 1, bias=False), nn.Conv2d(RELIEF, 16, 3, 1, 1, bias=False)
        self.stem = nn.Sequential(nn.BatchNorm2d(16), nn.ReLU(inplace=True))
        self.down4 = nn.Sequential(_layer(16, 32, 4, 2), _layer(32, 32))
        self.down2 = _layer(32, 64, 4, 2)
        self.down1 = _layer(64, 128, 2, 2)
        self.tokens = nn.Sequential(nn.Dropout2d(0.15), _layer(token_width, 128, 1))
        self.context = nn.ModuleList([_layer(128, 128), Kin(128), _layer(128, 128, dilation=2), Kin(128)])
        self.spread2 = nn.Sequential(nn.Conv2d(128, 4 * 64, 1, bias=False), nn.PixelShuffle(2))
        self.up2 = nn.Sequential(_layer(64, 64), _layer(64, 64, dilation=2))
        self.spread4, self.up4 = nn.Conv2d(64, 32, 1), nn.Sequential(_layer(32, 32), _layer(32, 32))
        self.spread8, self.up8 = nn.Conv2d(32, 16, 1), _layer(16, 16)
        self.heads = nn.ModuleList(nn.Conv2d(width, OUTPUTS, 1) for width in (128, 64, 32, 16))
        for parameter in self.heads.parameters():
            parameter.data *= 0.2

    def forward(self, picture: Tensor, relief: Tensor, tokens: Tensor) -> Tensor:
        """B×14r×14c×3 uint8, B×8r×8c×RELIEF and B×r×c×C in; B×OUTPUTS×8r×8c out."""
        relief = relief.permute(0, 3, 1, 2)
        color = picture.permute(0, 3, 1, 2).float() / 64 - 2
        color = functional.interpolate(color, (2 * relief.shape[2], 2 * relief.shape[3]), mode="bilinear")
        at8 = self.stem(self.color(color) + self.relief(relief))
        at4 = self.down4(at8)
        at2 = self.down2(at4)
        at1 = self.down1(at2) + self.tokens(tokens.permute(0, 3, 1, 2))
        for block in self.context:
            at1 = at1 + block(at1)
        at2 = self.up2(at2 + self.spread2(at1))
        at4 = self.up4(at4 + _doubled(self.spread4(at2)))
        at8 = self.up8(at8 + _doubled(self.spread8(at4)))
        out = self.heads[0](at1)
        for head, features in zip(self.heads[1:], (at2, at4, at8), strict=True):
            out = _doubled(out) + head(features)
        return out + functional.pad(_places(out, CELL), (0, 0, 0, 0, VOTE, OUTPUTS - VOTE - 2))


def outline_loss(out: Tensor, owner: Tensor, cover: Tensor, edge: Tensor, samples: int = 1024) -> Tensor:
    """`owner` numbers each pixel's thing from 1; `cover` and `edge` are its shares on a thing and an outline."""
    bce = functional.binary_cross_entropy_with_logits
    # An edge matters where it parts two things. Against the background, the first map draws it already.
    among_things = functional.avg_pool2d(cover, 3, 1, 1) ** 3
    maps = bce(out[:, THING], cover, weight=2 + 6 * edge) + bce(out[:, EDGE], edge, weight=0.5 + 10 * among_things)

    # The votes are scored on a draw of pixels, in which small things and outlines have more than their share.
    owner = owner.flatten(1).long()
    areas = torch.zeros(len(owner), int(owner.max()) + 2, device=out.device)
    areas.scatter_add_(1, owner, torch.ones_like(owner, dtype=areas.dtype))
    odds = (owner > 0) * areas.gather(1, owner).clamp(min=60).pow(-0.3) * (1 + edge.flatten(1))
    drawn = torch.multinomial(odds + 1e-12, samples, replacement=True)
    pixels = out.permute(0, 2, 3, 1).flatten(1, 2).gather(1, drawn[..., None].expand(-1, -1, OUTPUTS))
    member = functional.one_hot(owner.gather(1, drawn), areas.shape[1])[..., 1:].float()  # B×samples×things
    sizes = member.sum(1)
    real, counted = (sizes > 0).float(), member.sum(2)
    middles = member.transpose(1, 2) @ pixels / sizes.clamp(min=1)[..., None]
    tightness = (middles[..., TIGHTNESS] + 1).clamp(-1, 3.5).exp()
    place, look = slice(VOTE, VOTE + 2), slice(VOTE + 2, None)
    apart = (_squared(pixels[..., place], middles[..., place]) * tightness[:, None].square()).add(
        _squared(pixels[..., look], middles[..., look])
    )
    distance = (apart + 1e-3).sqrt()
    logits = 5 * (1 - distance) - 1e3 * (1 - real[:, None])
    chances = logits.sigmoid()
    dice = 1 - 2 * (chances * member).sum(1) / (chances.sum(1) + sizes + 1e-3)
    own = (distance * member).sum(2).detach()
    per_pixel = (
        0.5 * bce(logits, member, reduction="none").sum(2)
        - 0.5 * (logits.log_softmax(2) * member).sum(2)
        + bce(pixels[..., SEED], (-2 * own.square()).exp(), reduction="none")
        + 0.2 * (pixels[..., TIGHTNESS] - (member * middles[:, None, :, TIGHTNESS]).sum(2).detach()).square()
    )
    return maps + (per_pixel * counted).mean() + 3.5 * (dice * sizes.sqrt()).sum() / sizes.sqrt().sum().clamp(min=1)


def _squared(a: Tensor, b: Tensor) -> Tensor:
    return (a.square().sum(2)[..., None] + b.square().sum(2)[:, None] - 2 * a @ b.transpose(1, 2)).clamp(min=0)
