"""PointeNet (Gu et al.): a fixed trigonometric encoding of offsets, with normals and curvature."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.layers import Affine, Count, Dense, FourCounts, Members, Residual, standardised
from minimarket.models.pointmlp import Pyramid

_TIE_BREAK = 1e-8


def encoding(offsets: Tensor, width: int) -> Tensor:
    """For each axis and i < width/6, the sine and cosine of 100·offset / 1000^(6i/width)."""
    rates = 100 / 1000 ** (torch.arange(width // 6, device=offsets.device) * 6 / width)
    angles = offsets[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=-1).flatten(-2)


def surface(offsets: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's normal, turned towards the origin, and its covariance's eigenvalues, rising and summing to 1."""
    centred = offsets.double() - offsets.double().mean(dim=1, keepdim=True)
    scatter, axes = centred.mT @ centred, torch.arange(1, 4, device=offsets.device)
    size = scatter.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None]
    # One or two points have many normals, and each device's solver would pick another. This leaves it no choice.
    nudges = _TIE_BREAK * (size + _TIE_BREAK**2) * axes
    values, vectors = torch.linalg.eigh(scatter + torch.diag_embed(nudges))
    away = (vectors[:, :, 0] * (centres.double() + _TIE_BREAK * axes.sqrt())).sum(dim=1, keepdim=True) > 0
    normals, values = vectors[:, :, 0].float(), (values * (size > 0)).clamp(min=0).float()
    return torch.where(away, -normals, normals), values / values.sum(dim=1, keepdim=True).clamp(min=1e-20)


class Geometry(nn.Module):
    """Adds the surface of a group's nearest `members` to its pooled feature."""

    def __init__(self, width: int, members: int) -> None:
        super().__init__()
        self.members, self.pooled, self.out = members, Affine(width), Dense(width, width, bias=False)
        self.normal, self.curvature = (nn.Sequential(Dense(3, width, bias=False), Affine(width)) for _ in range(2))

    def forward(self, pooled: Tensor, offsets: Tensor, centres: Tensor) -> Tensor:
        normals, curvatures = surface(offsets[:, : self.members], centres)
        return self.out(self.pooled(pooled) + self.normal(normals) + self.curvature(curvatures))


class Stage(nn.Module):
    def __init__(self, width: int, members: int, geometry: Geometry | None) -> None:
        super().__init__()
        self.members, self.geometry = members, geometry
        self.join, self.block = Dense(width, width, bias=False), Residual(width, width // 2)

    def forward(self, features: Tensor, points: ops.Points, centres: ops.Points) -> Tensor:
        table = ops.nearest(points, centres, self.members)  # A centre is its own nearest point.
        offsets = ops.offsets(points, centres, table)
        own = self.join.map(ops.gather(features, table[:, :1]), first=features.shape[1])
        joined = self.join.finish(ops.gather(self.join.map(features), table) + own)
        waves = encoding(standardised(offsets, centres), joined.shape[2])
        members = self.block((joined + waves) * waves)
        pooled = ops.group_max(members.flatten(0, 1), ops.Groups.of_table(table)) + members.mean(dim=1)
        return pooled if self.geometry is None else self.geometry(pooled, offsets, centres.xyz)


class PointeNet(Pyramid):
    def __init__(
        self,
        classes: int = 2,
        centres: FourCounts = (512, 128, 32, 8),
        members: Members = 32,
        geometry_stages: Annotated[int, Field(ge=0, le=4)] = 4,
        scored_points: Count | None = None,
    ) -> None:
        stages: list[nn.Module] = []
        for level, surface_members in enumerate((32, 16, 32, 32)):
            geometry = Geometry(132 << level, surface_members) if level < geometry_stages else None
            stages.append(Stage(132 << level, members, geometry))
        super().__init__(classes, 66, stages, 4, centres, scored_points)
