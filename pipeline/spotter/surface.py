"""An item's surface as coloured surfels, and its rendering at a pose."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from minimarket.core.camera import Pinhole, moved
from minimarket.core.voxels import sums_by, voxel_of_each

_COARSE_SURFELS = 900
_NEAREST_DEPTH = 0.03
"""Metres."""


@dataclass(frozen=True, eq=False)
class Surface:
    points: np.ndarray
    """N×3 float32, metres."""
    normals: np.ndarray
    """N×3 float32, outwards."""
    colors: np.ndarray
    """N×4 uint8: red, green, blue, and 255 where a camera saw the surfel or 0 where its colour is a guess."""
    spacing: float
    """Metres between neighbouring surfels."""

    @cached_property
    def coarse(self) -> "Surface":
        """A few hundred surfels, each with the mean colour of its surroundings."""
        side = self.spacing * max(1.0, (1.3 * len(self.points) / _COARSE_SURFELS) ** 0.5)
        # Moving each surfel outwards first keeps the two faces of a thin wall apart.
        cell = voxel_of_each(self.points + 0.5 * side * self.normals, side)
        sums = sums_by(cell, [*self.points.T, *self.normals.T, *self.colors.T, np.ones(len(cell))]).T
        sums = sums[sums[:, -1] >= 0.2 * np.median(sums[:, -1])]
        means = sums[:, :-1] / sums[:, -1:]
        return Surface(means[:, :3].astype(np.float32), unit(means[:, 3:6]), means[:, 6:].astype(np.uint8), side)

    @cached_property
    def area(self) -> float:
        """Square metres. Surfels lie on a grid along the axis that is nearest their normal."""
        return float((self.spacing**2 / np.abs(self.normals).max(axis=1).clip(0.4)).sum())

    @cached_property
    def diameter(self) -> float:
        return float(np.linalg.norm(np.ptp(self.coarse.points, axis=0)) + self.coarse.spacing)


@dataclass(frozen=True)
class Rendering:
    color: np.ndarray
    """H×W×3 float32, from 0 to 255."""
    depth: np.ndarray
    """H×W float32, and 0 outside the silhouette."""
    seen: np.ndarray
    """H×W float32: 1 where the colour was captured, and 0 where it is a guess."""
    normals: np.ndarray
    """H×W×3 float32, in the camera's frame."""


def unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)).astype(np.float32)


def lens_of(camera: Pinhole) -> np.ndarray:
    """As the kernels take it."""
    return np.array([camera.fx, camera.fy, camera.cx, camera.cy], np.float32)


def image_bounds(surface: Surface, pose: np.ndarray, camera: Pinhole) -> np.ndarray:
    """Left, top, right and bottom of the silhouette in pixels, which may lie outside the image."""
    points = moved(surface.coarse.points, pose)
    points[:, 2] = points[:, 2].clip(_NEAREST_DEPTH)
    columns, rows = camera.project(points).T
    margin = surface.coarse.spacing * camera.fx / points[:, 2].min()
    return np.array([columns.min() - margin, rows.min() - margin, columns.max() + margin, rows.max() + margin])


def render(surface: Surface, pose: np.ndarray, camera: Pinhole) -> Rendering:
    """`pose` is from the surface's frame to the camera's, which has no distortion."""
    arrays = surface.points, surface.normals, surface.colors
    return Rendering(
        *_splat(*arrays, surface.spacing, pose.astype(np.float32), lens_of(camera), camera.height, camera.width)
    )


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _splat(
    points: np.ndarray,
    normals: np.ndarray,
    colors: np.ndarray,
    spacing: float,
    pose: np.ndarray,
    lens: np.ndarray,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Two passes: the nearest depth at each pixel, then the weighted mean of the surfels that lie just behind it."""
    front, sums = np.full((height, width), np.float32(1e9)), np.zeros((height, width, 10), np.float32)
    placed, which, count = np.empty((len(points), 8), np.float32), np.empty(len(points), np.int32), 0
    (a, b, c, tx), (d, e, f, ty), (g, h, i, tz) = pose[0], pose[1], pose[2]
    for index in range(len(points)):
        p, q, r = points[index, 0], points[index, 1], points[index, 2]
        x, y, z = a * p + b * q + c * r + tx, d * p + e * q + f * r + ty, g * p + h * q + i * r + tz
        p, q, r = normals[index, 0], normals[index, 1], normals[index, 2]
        nx, ny, nz = a * p + b * q + c * r, d * p + e * q + f * r, g * p + h * q + i * r
        facing = -(nx * x + ny * y + nz * z) / z
        if facing < 0 or z < _NEAREST_DEPTH:
            continue
        u, v, size = x / z * lens[0] + lens[2], y / z * lens[1] + lens[3], np.float32(spacing) * lens[0] / z
        reach = max(np.float32(1), np.float32(1.2) * size)
        if not (-reach < u < width + reach and -reach < v < height + reach):
            continue
        own = placed[count]
        own[0], own[1], own[2], own[3], own[4], own[5], own[6] = u, v, z, reach, nx, ny, nz
        own[7] = min(facing, 1) * size * size / (reach * reach)  # The share of a pixel that it covers.
        which[count], count = index, count + 1
        for row in range(max(int(v - reach + 1), 0), min(int(v + reach + 1), height)):
            for column in range(max(int(u - reach + 1), 0), min(int(u + reach + 1), width)):
                front[row, column] = min(front[row, column], z)
    for index in range(count):
        own, color = placed[index], colors[which[index]]
        u, v, z, reach = own[0], own[1], own[2], own[3]
        hidden_beyond, slope = z - np.float32(6) * reach * z / lens[0], np.float32(1) / reach
        for row in range(max(int(v - reach + 1), 0), min(int(v + reach + 1), height)):
            down = own[7] * max(np.float32(1) - abs(np.float32(row) - v) * slope, np.float32(0))
            for column in range(max(int(u - reach + 1), 0), min(int(u + reach + 1), width)):
                weight = down * max(np.float32(1) - abs(np.float32(column) - u) * slope, np.float32(0))
                total = sums[row, column]
                total[9] += weight
                if front[row, column] > hidden_beyond:
                    for channel in range(4):
                        total[channel] += weight * color[channel]
                    for axis in range(3):
                        total[4 + axis] += weight * own[4 + axis]
                    total[7] += weight * z
                    total[8] += weight
    color, normal = np.zeros((height, width, 3), np.float32), np.zeros((height, width, 3), np.float32)
    depth, seen = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            total = sums[row, column]
            if total[9] > 0.3 and total[8] > 0:
                share = np.float32(1) / total[8]
                for channel in range(3):
                    color[row, column, channel] = total[channel] * share
                    normal[row, column, channel] = total[4 + channel] * share
                depth[row, column], seen[row, column] = total[7] * share, total[3] * share / 255
    return color, depth, seen, normal
