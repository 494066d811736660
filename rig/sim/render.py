"""Ray casting and shading: what a perfect camera would see. `sensor` then spoils it."""

from typing import Any, NamedTuple

import numba
import numpy as np

from minimarket.core.camera import Pinhole, moved
from minimarket.rig.geometry import Box, bounds
from minimarket.rig.sim.things import MIP_LEVELS, Finish, Skin, Thing

_SHINY, _CLEAR, _BLACK = int(Finish.SHINY), int(Finish.CLEAR), int(Finish.BLACK)


class Canvas(NamedTuple):
    depth: np.ndarray
    """H×W float32."""
    color: np.ndarray
    """H×W×3 uint8, in full light."""
    echo: np.ndarray
    """H×W uint8: the chance, out of 255, that a depth camera measures the pixel."""

    def part(self, box: Box) -> "Canvas":
        return Canvas(*(layer[box].copy() for layer in self))


class Lighting(NamedTuple):
    """Strengths are factors on the texture's own values, so that at their sum of 1 a print has its true colour."""

    towards: tuple[float, float, float] = (0.30, -0.25, 0.92)
    ambient: float = 0.86
    key: float = 0.08
    fill: float = 0.08
    """From beside the camera."""


class Hits(NamedTuple):
    depth: np.ndarray
    thing: np.ndarray
    face: np.ndarray
    weights: np.ndarray


def cast(raycaster: Any, rays: np.ndarray, pose: np.ndarray) -> Hits:
    """Where the H×W×3 `rays` of a camera at `pose` meet the meshes."""
    import open3d as o3d

    hits = raycaster.cast_rays(o3d.core.Tensor.from_numpy(_aimed(rays, pose.astype(np.float32))), nthreads=1)
    return Hits(*(hits[key].numpy() for key in ("t_hit", "geometry_ids", "primitive_ids", "primitive_uvs")))


def draw(thing: Thing, place: np.ndarray, lens: Pinhole, pose: np.ndarray, behind: Canvas) -> tuple[Box, Canvas]:
    """The part of `behind` that changes when `thing` stands at `place`, for a camera at `pose`."""
    seen_from = np.linalg.inv(place) @ pose
    box = bounds(moved(thing.hull, np.linalg.inv(seen_from)), lens)
    canvas, rays = behind.part(box), np.ascontiguousarray(lens.rays()[box])
    if rays.size:
        paint(canvas, cast(thing.raycaster, rays, seen_from), 0, thing, place, rays, lens.fx, pose, Lighting())
    return box, canvas


def paint(
    canvas: Canvas,
    hits: Hits,
    index: int,
    thing: Thing,
    place: np.ndarray,
    rays: np.ndarray,
    focal: float,
    pose: np.ndarray,
    lighting: Lighting,
) -> None:
    """Shade the pixels that hit mesh number `index`, which is `thing` standing at `place`."""
    turn = (place[:3, :3].T @ pose[:3, :3]).astype(np.float32)
    light = np.array([*(place[:3, :3].T @ lighting.towards), *lighting[1:]], np.float32)
    _paint(canvas, hits, index, thing.skin, rays, float(focal), turn, light)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _aimed(rays: np.ndarray, pose: np.ndarray) -> np.ndarray:
    aimed = np.empty((rays.shape[0], rays.shape[1], 6), np.float32)
    for row in range(rays.shape[0]):
        for column in range(rays.shape[1]):
            x, y = rays[row, column, 0], rays[row, column, 1]
            for axis in range(3):
                aimed[row, column, axis] = pose[axis, 3]
                aimed[row, column, 3 + axis] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2]
    return aimed


@numba.njit(cache=True, fastmath=True, inline="always")
def texel(texture: np.ndarray, top: int, width: int, height: int, u: float, v: float) -> tuple[float, float, float]:
    """Bilinear look-up in a picture that starts at row `top`, and repeats outside 0 to 1."""
    x, y = max((u - np.floor(u)) * width - 0.5, 0.0), max((v - np.floor(v)) * height - 0.5, 0.0)
    x0, y0 = min(int(x), width - 1), min(int(y), height - 1)
    s, t = x - x0, y - y0
    x1, y0, y1 = min(x0 + 1, width - 1), top + y0, top + min(y0 + 1, height - 1)
    a, b, c, d = (1 - s) * (1 - t), s * (1 - t), (1 - s) * t, s * t
    return (
        a * texture[y0, x0, 0] + b * texture[y0, x1, 0] + c * texture[y1, x0, 0] + d * texture[y1, x1, 0],
        a * texture[y0, x0, 1] + b * texture[y0, x1, 1] + c * texture[y1, x0, 1] + d * texture[y1, x1, 1],
        a * texture[y0, x0, 2] + b * texture[y0, x1, 2] + c * texture[y1, x0, 2] + d * texture[y1, x1, 2],
    )


@numba.njit(cache=True, fastmath=True, inline="always")
def _between(corners: np.ndarray, face: int, axis: int, b: float, c: float) -> float:
    first = corners[face, 0, axis]
    return first + b * (corners[face, 1, axis] - first) + c * (corners[face, 2, axis] - first)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _paint(
    canvas: Canvas,
    hits: Hits,
    index: int,
    skin: Skin,
    rays: np.ndarray,
    focal: float,
    turn: np.ndarray,
    light: np.ndarray,
) -> None:
    depth, color, echo = canvas
    ranges, things, faces, weights = hits
    uv, normals, tint, finishes, density, mipmap, mip_boxes = skin
    for row in range(rays.shape[0]):
        for column in range(rays.shape[1]):
            z = ranges[row, column]
            if things[row, column] != index or z > depth[row, column] + 1e-4:
                continue
            face, b, c = faces[row, column], weights[row, column, 0], weights[row, column, 1]
            x, y = rays[row, column, 0], rays[row, column, 1]
            along = lit = length = np.float32(0)
            for axis in range(3):
                normal = _between(normals, face, axis, b, c)
                along += normal * (turn[axis, 0] * x + turn[axis, 1] * y + turn[axis, 2])
                lit += normal * light[axis]
                length += normal * normal
            length = np.sqrt(length) + 1e-9
            facing = abs(along) / (length * np.sqrt(x * x + y * y + 1))
            lit = max((-lit if along > 0 else lit) / length, np.float32(0))
            shade, glare = light[3] + light[4] * lit + light[5] * facing, 0.0

            level, footprint = 0, density[face] * z / focal
            while footprint > 1.8 and level < MIP_LEVELS - 1:
                level, footprint = level + 1, footprint / 2
            u, v = _between(uv, face, 0, b, c), _between(uv, face, 1, b, c)
            printed = texel(mipmap, mip_boxes[level, 0], mip_boxes[level, 1], mip_boxes[level, 2], u, v)

            chance, opacity = min(max((facing - 0.12) / 0.14, 0.0), 1.0), 1.0
            if finishes[face] == _SHINY:
                glare = 90 * facing**24
                chance *= 0.7 * facing**3 * (facing < 0.97)
            elif finishes[face] == _CLEAR:
                glare, opacity = 60 * facing**40, 0.3 + 0.6 * (1 - facing) ** 2
                chance *= 0.04
            elif finishes[face] == _BLACK:
                chance *= 0.3 * facing**2
            for channel in range(3):
                own = printed[channel] * _between(tint, face, channel, b, c) * shade
                value = opacity * own + (1 - opacity) * color[row, column, channel] + glare
                color[row, column, channel] = min(value + 0.5, 255.0)
            depth[row, column], echo[row, column] = z, 255 * chance
