"""What stays put around the item: the platter, the bench under it and the walls."""

from functools import cache, lru_cache

import cv2
import numba
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.rig.sim.render import Canvas, texel

_PLATTER = (168, 170, 172)
_PLATTER_HEIGHT = 0.04
_TILE = 0.8


def empty_room(lens: Pinhole, pose: np.ndarray, radius: float) -> Canvas:
    """What a camera at `pose` sees with nothing on the platter. Shared: do not draw on it."""
    return _empty_room(lens, pose.astype(np.float32).tobytes(), radius)


@lru_cache(maxsize=24)
def _empty_room(lens: Pinhole, pose: bytes, radius: float) -> Canvas:
    size = lens.height, lens.width
    canvas = Canvas(np.empty(size, np.float32), np.empty((*size, 3), np.uint8), np.full(size, 255, np.uint8))
    _trace(lens.rays(), np.frombuffer(pose, np.float32).reshape(4, 4), radius, _terrazzo(), canvas.depth, canvas.color)
    return canvas


@cache
def _terrazzo() -> np.ndarray:
    random = np.random.default_rng(3)
    texture = np.full((256, 256, 3), (126, 130, 136), np.uint8)
    for x, y, size, shade in random.integers((4, 4, 2, -30), (252, 252, 5, 34), (420, 4)).tolist():
        cv2.rectangle(texture, (x - size, y - size), (x + size, y + 2), (126 + shade, 130 + shade, 136 + shade), -1)
    return texture


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _trace(
    rays: np.ndarray, pose: np.ndarray, radius: float, texture: np.ndarray, depth: np.ndarray, color: np.ndarray
) -> None:
    ex, ey, ez = pose[0, 3], pose[1, 3], pose[2, 3]
    wall = max(1.2, abs(ex) + 0.2, abs(ey) + 0.2)
    for row in range(rays.shape[0]):
        for column in range(rays.shape[1]):
            x, y = rays[row, column, 0], rays[row, column, 1]
            dx = pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] + 1e-9
            dy = pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] + 1e-9
            dz = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2]
            fall = max(-dz, 1e-9)
            top, bench = ez / fall, (ez + _PLATTER_HEIGHT) / fall

            a, b, c = dx * dx + dy * dy, ex * dx + ey * dy, ex * ex + ey * ey - radius * radius
            square = b * b - a * c
            enters, leaves = (-b - np.sqrt(max(square, 0))) / a, (-b + np.sqrt(max(square, 0))) / a
            if square > 0 and top <= leaves and enters <= bench:
                depth[row, column] = max(top, enters)
                for channel in range(3):
                    color[row, column, channel] = _PLATTER[channel] * (1.0 if enters <= top else 0.55)
                continue

            z = min((np.copysign(wall, dx) - ex) / dx, (np.copysign(wall, dy) - ey) / dy, bench)
            u, v = ex + z * dx, ey + z * dy
            if z < bench:
                u, v = 0.5 * (u + v), 0.5 * (ez + z * dz)
            seen = texel(texture, 0, texture.shape[1], texture.shape[0], u / _TILE, v / _TILE)
            depth[row, column] = z
            for channel in range(3):
                color[row, column, channel] = seen[channel]
