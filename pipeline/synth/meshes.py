"""Textured triangle meshes, and the surfaces of which made-up products are built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from minimarket.pipeline.synth.textures import Color

Area = tuple[float, float, float, float]
"""Left, top, right and bottom, in shares of a texture. Beyond 1 the texture repeats, mirrored."""
Paint = Area | Color
"""A part of the mesh's texture, or a plain colour."""

_UNTEXTURED = np.full((1, 1, 3), 255, np.uint8)


@dataclass(frozen=True)
class Mesh:
    """In metres, with z up."""

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    """V×2: right and down across the texture. Negative where the surface has only its tint."""
    tint: np.ndarray
    """V×3, from 0 to 1: multiplies the texture."""
    texture: np.ndarray

    def placed(self, rotation: np.ndarray | None = None, shift: Sequence[float] | np.ndarray = (0, 0, 0)) -> "Mesh":
        if rotation is None:
            return replace(self, vertices=self.vertices + np.asarray(shift, np.float32))
        turn = rotation.T.astype(np.float32)
        return replace(self, vertices=self.vertices @ turn + np.asarray(shift, np.float32), normals=self.normals @ turn)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        axes = np.ascontiguousarray(self.vertices.T)
        return axes.min(axis=1), axes.max(axis=1)

    def grounded(self) -> "Mesh":
        """Centred on the z axis, and resting on z = 0."""
        low, high = self.bounds()
        return self.placed(shift=-(low + high) / 2 * (1, 1, 0) - low * (0, 0, 1))


def joined(parts: Sequence[Mesh], texture: np.ndarray) -> Mesh:
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]).astype(np.int32)
    vertices, normals, uv, tint = (
        np.concatenate([getattr(part, field) for part in parts], dtype=np.float32)
        for field in ("vertices", "normals", "uv", "tint")
    )
    return Mesh(vertices, faces, normals, uv, tint, texture)


def sheet(grid: np.ndarray, paint: Paint) -> Mesh:
    """A smooth surface through R×C×3 points."""
    rows, columns = grid.shape[:2]
    normals = np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1)).reshape(-1, 3)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-20)
    faces, shares = _lattice(rows, columns)
    if len(paint) == 4:
        uv, tint = paint[:2] + shares * np.subtract(paint[2:], paint[:2]), np.ones_like(normals)
    else:
        uv, tint = np.full_like(shares, -1), np.broadcast_to(np.divide(paint, 255), normals.shape)
    return Mesh(grid.reshape(-1, 3), faces, normals, uv, tint, _UNTEXTURED)


def cuboid(size: Sequence[float] | np.ndarray, paints: Sequence[Paint]) -> list[Mesh]:
    """The sides of a box that stands centred on the origin. `paints` are for those across x, y and z."""
    sides = []
    for normal, across, down in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        for side in (0, 1):
            grid = np.full((2, 2, 3), float(side))
            grid[..., across], grid[..., down] = [0, 1], [[1], [0]]
            sides.append(sheet((grid - (0.5, 0.5, 0)) * size, paints[normal]))
    return sides


def lathed(
    profile: np.ndarray | Sequence[tuple[float, float]], flatness: float = 1, squareness: float = 2
) -> np.ndarray:
    """The grid of a profile of radius and height, turned about z along a superellipse of that exponent."""
    radii, heights = np.asarray(profile, float).T[:, :, None]
    x, y = _superellipse(25, squareness)
    radii = np.maximum(radii, 1e-4)
    return np.stack(np.broadcast_arrays(radii * x, radii * y * flatness, heights), axis=2)


def swept(path: np.ndarray, radii: np.ndarray | float, flatness: float = 1, squareness: float = 2) -> np.ndarray:
    """The grid of a closed tube along an N×2 path in the plane y = 0. `flatness` scales it along y."""
    tangents = np.gradient(path, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-12
    ends = np.r_[0, 0 : len(path), len(path) - 1]
    path, tangents, widths = path[ends], tangents[ends], np.broadcast_to(radii, len(path))[ends, None]
    widths[[0, -1]] = 1e-4
    across, out = _superellipse(13, squareness)
    x, z = path[:, :1] - tangents[:, 1:] * widths * across, path[:, 1:] + tangents[:, :1] * widths * across
    return np.stack([x, widths * out * flatness, z], axis=2)


def _superellipse(count: int, exponent: float) -> tuple[np.ndarray, np.ndarray]:
    angles = np.linspace(0, 2 * np.pi, count)
    cos, sin = np.cos(angles), np.sin(angles)
    radii = (np.abs(cos) ** exponent + np.abs(sin) ** exponent) ** (-1 / exponent)
    return radii * cos, radii * sin


@lru_cache(maxsize=256)
def _lattice(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid's triangles, and each point's shares of the way across and down."""
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = (first + np.array([0, columns, 1, 1, columns, columns + 1])).reshape(-1, 3)
    return faces, np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=2).reshape(-1, 2)
