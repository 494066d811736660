"""Where the camera stood, from a cloud's points alone.

A pinhole camera spreads its points evenly over its picture. So a point at depth z, on a surface that passes at a
distance h from the camera, stands for an area of z³/(f²·h). We measure area and normal at a few hundred points
and look for the place from which f comes out the same everywhere, and from which no point hides another.
"""

from dataclasses import dataclass

import cv2
import numba
import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import look_at, moved

MIN_POINTS = 64
_SAMPLE = 80_000
_NEIGHBOURS = 40


@dataclass(frozen=True)
class Viewpoint:
    pose: np.ndarray
    """4×4, from the camera's frame to the cloud's."""
    focal: float
    """In pixels, for a picture with one point to a pixel."""


@dataclass(frozen=True)
class _Patches:
    places: np.ndarray
    normals: np.ndarray
    areas: np.ndarray

    def seen_from(self, eyes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each of K eyes: how uneven the points would be, the focal length, and the unit axis of the camera."""
        areas, axes = _pixel_areas(self.places, self.normals, self.areas, np.asarray(eyes, np.float32))
        logs = np.log(np.sort(areas, axis=1))
        unevenness = np.minimum(np.abs(logs - logs[:, logs.shape[1] // 2, None]), 0.8).mean(axis=1)
        return unevenness, np.exp(-0.5 * logs[:, int(0.55 * logs.shape[1])]), axes

    def unevenness(self, eyes: np.ndarray) -> np.ndarray:
        return self.seen_from(eyes)[0]


def find_viewpoint(points: np.ndarray, one_item: bool = False) -> Viewpoint:
    """The same for any order of the points, of which there are at least MIN_POINTS, all finite.

    `one_item` says that the cloud is a view, which is too small to show how far off the camera was.
    """
    sample = _drawn(points, _SAMPLE)
    middle = np.median(sample, axis=0)
    sample = np.ascontiguousarray(sample - middle, np.float32)
    patches = _measure(sample, 200 if one_item else 500, len(sample) / len(points))
    eye = _facing_item(patches, sample) if one_item else _facing_scene(patches, sample)

    # Most clouds are still in their camera's frame, with z forward or, from the RealSense Viewer, backward.
    origin, forward = -middle.astype(np.float32), np.sign(middle[2])
    ahead = forward * (sample[:, 2] - origin[2])
    if (ahead > 0.1).all() and (np.abs(sample[:, :2] - origin[:2]).max(axis=1) < 1.8 * ahead).all():
        eyes = np.stack([origin, eye])
        (at_origin, at_best), focals, _ = patches.seen_from(eyes)
        hidden = _hidden_shares(sample, patches, eyes)
        if at_origin < 1.2 * at_best + 0.02 and hidden[0] < hidden[1] + 0.02:
            return Viewpoint(np.diag([1.0, forward, forward, 1.0]), float(focals[0]))
    _, (focal,), (axis,) = patches.seen_from(eye[None])
    pose = look_at(eye, eye + axis, _upward(patches, eye))
    pose = pose if one_item else _squared_up(pose, sample[:4000])
    pose[:3, 3] += middle
    return Viewpoint(pose, float(focal))


def _squared_up(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where the points fill a rectangle, that was the camera's picture: roll by the least that makes it level."""
    seen = moved(points, np.linalg.inv(pose))
    hull = cv2.convexHull((seen[:, :2] / np.maximum(seen[:, 2:], 0.05)).clip(-2, 2))
    _, (width, height), degrees = cv2.minAreaRect(hull)
    if cv2.contourArea(hull) <= 0.8 * width * height:
        return pose
    roll = np.eye(4)
    roll[:2, :2] = cv2.getRotationMatrix2D((0, 0), 45 - (degrees + 45) % 90, 1)[:, :2]
    return pose @ roll


def _drawn(points: np.ndarray, count: int) -> np.ndarray:
    """About `count` points in a random order, chosen by a hash of their coordinates."""
    keys = _hashes(np.ascontiguousarray(points, np.float32).view(np.uint32))
    chosen = np.flatnonzero(keys <= np.uint32(min(1, count / len(points)) * (2**32 - 1)))
    return points[chosen[np.argsort(keys[chosen])]] if len(chosen) >= MIN_POINTS else points[:count]


def _measure(sample: np.ndarray, count: int, share: float) -> _Patches:
    places = sample[:count]
    around = sample[KDTree(sample).query(places, k=_NEIGHBOURS)[1].astype(np.intp)]
    around = around - around.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(np.einsum("mki,mkj->mij", around, around) / _NEIGHBOURS)
    # An even ellipse with variances a and b along its axes has an area of 4π√(ab).
    areas = 4 * np.pi * np.sqrt(np.maximum(spreads[:, 1] * spreads[:, 2], 1e-20)) / _NEIGHBOURS * share
    return _Patches(places, axes[:, :, 0].astype(np.float32), areas.astype(np.float32))


def _directions(count: int) -> np.ndarray:
    heights = 1 - (2 * np.arange(count) + 1) / count
    turns, rings = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - heights**2)
    return np.column_stack([rings * np.cos(turns), rings * np.sin(turns), heights]).astype(np.float32)


def _evenest(patches: _Patches, eye: np.ndarray, distance: float | None = None) -> np.ndarray:
    steps = np.vstack([np.zeros((1, 3), np.float32), _directions(20)])
    for reach in (0.25, 0.2, 0.15, 0.1, 0.06, 0.03, 0.015):
        eyes = eye + steps * reach * np.linalg.norm(eye)
        if distance:
            eyes *= distance / np.linalg.norm(eyes, axis=1, keepdims=True)
        eye = eyes[patches.unevenness(eyes).argmin()]
    return eye


def _facing_item(patches: _Patches, sample: np.ndarray) -> np.ndarray:
    eyes = 0.6 * _directions(100)
    eye = _evenest(patches, eyes[patches.unevenness(eyes).argmin()], 0.6)
    # Evenness hardly tells front from back at this size, but most items bulge towards the camera.
    x, y, z = (sample[:2000] @ look_at(eye, np.zeros(3))[:3, :3]).T
    rim = x * x + y * y
    bulge = np.linalg.lstsq(np.column_stack([rim, x, y, np.ones_like(x)]), z)[0][0] * rim.mean()
    return _evenest(patches, -eye, 0.6) if bulge < -0.001 else eye


def _facing_scene(patches: _Patches, sample: np.ndarray) -> np.ndarray:
    size = float(np.median(np.linalg.norm(patches.places, axis=1)))
    eyes = np.vstack([_directions(80) * max(times * size, 0.25) for times in (2, 4)])
    starts = [_evenest(patches, eye) for eye in eyes[np.argsort(patches.unevenness(eyes))[:3]]]
    starts.append(_evenest(patches, -starts[0]))
    few = sample[:30_000]

    def best(eyes: np.ndarray) -> np.ndarray:
        return eyes[
            (patches.unevenness(eyes) + 4 * _hidden_shares(few, patches, eyes, len(few) / len(sample))).argmin()
        ]

    eye = best(np.array(starts))
    for reach in (0.12, 0.08, 0.05, 0.03, 0.02, 0.01):
        eye = best(np.vstack([eye, eye + _directions(10) * reach * np.linalg.norm(eye)]))
    return eye


def _upward(patches: _Patches, eye: np.ndarray) -> tuple[float, float, float]:
    """The normal of the largest surface that is seen at a slant, as a table is. Failing that, the cloud's own z."""
    normals = patches.normals * np.sign(np.einsum("mi,mi->m", patches.normals, eye - patches.places))[:, None]
    agree = normals @ normals.T > 0.96
    best = agree[agree.sum(axis=1).argmax()]
    up = normals[best].mean(axis=0) if best.mean() > 0.3 else eye
    return (up[0], up[1], up[2]) if up @ eye < 0.93 * np.linalg.norm(up) * np.linalg.norm(eye) else (0, 0, 1)


def _hidden_shares(sample: np.ndarray, patches: _Patches, eyes: np.ndarray, share: float = 1) -> np.ndarray:
    _, focals, axes = patches.seen_from(eyes)
    rotations = np.ascontiguousarray(np.linalg.svd(axes[:, None])[2][:, ::-1].transpose(0, 2, 1))
    rotations[:, :, 2] = axes
    cells = np.minimum(0.7 * focals * share**0.5, 250).tolist()
    across = np.ascontiguousarray(sample.T)
    return np.array([_hidden(across, *one) for one in zip(eyes.astype(np.float32), rotations, cells, strict=True)])


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _pixel_areas(
    places: np.ndarray, normals: np.ndarray, areas: np.ndarray, eyes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """K×M: the 1/f² that each patch implies for each of K eyes. And K×3: the mean direction of the patches."""
    implied, axes = np.empty((len(eyes), len(places)), np.float32), np.empty((len(eyes), 3), np.float32)
    for which, eye in enumerate(eyes):
        u, v, w = 0.0, 0.0, 1e-9
        for place in places:
            a, b, c = place[0] - eye[0], place[1] - eye[1], place[2] - eye[2]
            nearness = 1 / np.sqrt(a * a + b * b + c * c + 1e-12)
            u, v, w = u + a * nearness, v + b * nearness, w + c * nearness
        length = np.sqrt(u * u + v * v + w * w)
        u, v, w = u / length, v / length, w / length
        axes[which, 0], axes[which, 1], axes[which, 2] = u, v, w
        for index, place in enumerate(places):
            a, b, c = place[0] - eye[0], place[1] - eye[1], place[2] - eye[2]
            squared = a * a + b * b + c * c + 1e-12
            depth = max(a * u + b * v + c * w, 0.3 * np.sqrt(squared))
            height = a * normals[index, 0] + b * normals[index, 1] + c * normals[index, 2]
            implied[which, index] = areas[index] * np.sqrt(height * height + 0.15**2 * squared) / depth**3
    return implied, axes


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _hidden(points: np.ndarray, eye: np.ndarray, rotation: np.ndarray, focal: float) -> float:
    """`points` is 3×N, and the first loop has no branch, so that the processor does eight at once."""
    count, half, lens = points.shape[1], np.int32(1.2 * focal + 1), np.float32(focal)
    cells, depths = np.empty(count, np.int32), np.empty(count, np.float32)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation
    x, y, z = eye
    middle, side = np.float32(half), np.float32(2 * half)
    for index in range(count):
        a, b, c = points[0, index] - x, points[1, index] - y, points[2, index] - z
        depths[index] = depth = a * xz + b * yz + c * zz
        zoom = lens / max(depth, np.float32(0.05))
        column, row = (a * xx + b * yx + c * zx) * zoom + middle, (a * xy + b * yy + c * zy) * zoom + middle
        shown = (depth > np.float32(0.05)) & (min(column, row) >= 0) & (max(column, row) < side)
        cells[index] = np.int32(row) * 2 * half + np.int32(column) + 1 if shown else 0
    front = np.full(4 * half * half + 1, np.float32(1e9))
    for index in range(count):
        front[cells[index]] = min(front[cells[index]], depths[index])
    front[0], slack, hidden = -1e9, np.float32(1.015 + 3 / focal), 0
    for index in range(count):
        hidden += depths[index] > front[cells[index]] * slack
    return hidden / count


@numba.njit(cache=True, nogil=True)
def _hashes(bits: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bits), np.uint32)
    for index in range(len(bits)):
        key = np.uint32(bits[index, 0] * 0x9E3779B1 ^ bits[index, 1] * 0x85EBCA6B ^ bits[index, 2] * 0xC2B2AE35)
        keys[index] = (key ^ key >> 15) * 0x2C1B3C6D
    return keys
