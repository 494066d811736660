"""A z-buffer for triangles, which draws images, shadow maps and height maps alike."""

import numba
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.pipeline.synth.meshes import Mesh

_NEAREST = 0.08
"""Metres. A triangle with a corner nearer to the camera than this is left out."""


class SurfaceBuffer:
    """What each pixel shows of the meshes that have been drawn, which are in the camera's frame."""

    def __init__(self, lens: Pinhole, depth: np.ndarray) -> None:
        self.lens = lens
        self.nearness = (1 / depth).astype(np.float32)
        self.index = np.zeros(depth.shape, np.int32)
        """0, or the number that the mesh was drawn with."""
        self.albedo = np.zeros((*depth.shape, 3), np.float32)
        self.normals = np.zeros((*depth.shape, 3), np.float32)
        self._faces = np.full(depth.shape, -1, np.int32)

    def draw(self, mesh: Mesh, number: int) -> None:
        lens, z = self.lens, mesh.vertices[:, 2:]
        corners = mesh.vertices * np.array([lens.fx, lens.fy, 0], np.float32) + np.array([0, 0, 1], np.float32)
        corners = corners / np.where(z > _NEAREST, z, np.float32("nan")) + np.array([lens.cx, lens.cy, 0], np.float32)
        box = rasterise(corners, mesh.faces, self.nearness, self._faces)
        values = np.hstack([mesh.normals, mesh.tint, mesh.uv])
        buffers = self._faces, self.index, self.albedo, self.normals
        _interpolate(corners, mesh.faces, values, mesh.texture, box, number, *buffers)


def highest(corners: np.ndarray, faces: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The greatest third coordinate above each pixel, or minus infinity."""
    heights = np.full(shape, -np.inf, np.float32)
    rasterise(np.ascontiguousarray(corners, np.float32), faces, heights, np.empty(shape, np.int32))
    return heights


@numba.njit(cache=True, nogil=True, inline="always")
def _barycentric(corners: np.ndarray, a: int, b: int, c: int, x: int, y: int) -> tuple[float, float, float]:
    ax, ay, bx, by = corners[a, 0] - x, corners[a, 1] - y, corners[b, 0] - x, corners[b, 1] - y
    cx, cy = corners[c, 0] - x, corners[c, 1] - y
    return bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx


@numba.njit(cache=True, nogil=True)
def rasterise(corners: np.ndarray, faces: np.ndarray, keys: np.ndarray, shown: np.ndarray) -> tuple[int, int, int, int]:
    """`corners` are column, row and key, and the greatest key wins. Return a box round what was drawn."""
    rows, columns = keys.shape
    top, bottom, left, right = rows, 0, columns, 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if np.isnan(corners[a, 0] + corners[b, 0] + corners[c, 0]):
            continue
        x0 = max(int(np.ceil(min(corners[a, 0], corners[b, 0], corners[c, 0]))), 0)
        x1 = min(int(np.floor(max(corners[a, 0], corners[b, 0], corners[c, 0]))) + 1, columns)
        y0 = max(int(np.ceil(min(corners[a, 1], corners[b, 1], corners[c, 1]))), 0)
        y1 = min(int(np.floor(max(corners[a, 1], corners[b, 1], corners[c, 1]))) + 1, rows)
        if x0 >= x1 or y0 >= y1:
            continue
        top, bottom, left, right = min(top, y0), max(bottom, y1), min(left, x0), max(right, x1)
        for y in range(y0, y1):
            for x in range(x0, x1):
                u, v, w = _barycentric(corners, a, b, c, x, y)
                if (min(u, v, w) >= 0 or max(u, v, w) <= 0) and u + v + w != 0:
                    key = (u * corners[a, 2] + v * corners[b, 2] + w * corners[c, 2]) / (u + v + w)
                    if key > keys[y, x]:
                        keys[y, x], shown[y, x] = key, face
    return top, bottom, left, right


@numba.njit(cache=True, nogil=True, fastmath=True)
def _interpolate(
    corners: np.ndarray,
    faces: np.ndarray,
    values: np.ndarray,
    texture: np.ndarray,
    box: tuple[int, int, int, int],
    number: int,
    shown: np.ndarray,
    index: np.ndarray,
    albedo: np.ndarray,
    normals: np.ndarray,
) -> None:
    """Fill in the pixels that `shown` gives a face, and clear it. `values` are each vertex's normal, tint and uv."""
    here, (height, width) = np.empty(8), texture.shape[:2]
    for y in range(box[0], box[1]):
        for x in range(box[2], box[3]):
            face = shown[y, x]
            if face < 0:
                continue
            shown[y, x], index[y, x] = -1, number
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            u, v, w = _barycentric(corners, a, b, c, x, y)
            u, v, w = u * corners[a, 2], v * corners[b, 2], w * corners[c, 2]
            scale = 1 / (u + v + w)
            for field in range(8):
                here[field] = (u * values[a, field] + v * values[b, field] + w * values[c, field]) * scale
            across, down = (1 - abs(here[6] % 2 - 1)) * (width - 1), (1 - abs(here[7] % 2 - 1)) * (height - 1)
            column, row = int(across), int(down)
            right, below, s, t = min(column + 1, width - 1), min(row + 1, height - 1), across - column, down - row
            for channel in range(3):
                upper = texture[row, column, channel] * (1 - s) + texture[row, right, channel] * s
                lower = texture[below, column, channel] * (1 - s) + texture[below, right, channel] * s
                paint = 255.0 if here[6] < -0.5 else upper * (1 - t) + lower * t
                albedo[y, x, channel], normals[y, x, channel] = paint * here[3 + channel], here[channel]
