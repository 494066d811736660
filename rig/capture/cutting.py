"""Cutting the item's points out of a snapshot, from the calibration alone."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from minimarket.core.camera import Pinhole, moved
from minimarket.core.cloud import Cloud
from minimarket.rig.calibrated import CalibratedCamera, Volume
from minimarket.rig.devices import Optics, Snapshot
from minimarket.rig.geometry import Box, bounds, rim

_FLOOR = 0.0015
"""How far a turning platter may rise, over and above the depth's noise."""
_SIGMAS = 3.0
_LEAST_EVIDENCE = 30
"""What a patch of pixels must score to be kept: 1 for each that is barely off the table, and `_SURE` for the rest."""
_SURE = 8
_HIDDEN = 0.012
"""A point this far behind another, seen from the colour lens, has no colour of its own."""
_EDGE = 0.004


@dataclass(frozen=True)
class Cut:
    cloud: Cloud
    """In the depth camera's frame."""
    pixels: np.ndarray
    """N×2: the column and row of each point in the colour picture."""
    overflows: bool
    """The item reaches the edge of the working volume."""


class Cutter:
    def __init__(self, camera: CalibratedCamera, volume: Volume, optics: Optics) -> None:
        self.camera, self.optics = camera, optics
        self.depth_box = _volume_box(volume, optics.depth, camera.pose)
        self.color_box = _volume_box(volume, optics.color, optics.color_pose(camera.pose))
        self.spacing = optics.color.fx / optics.depth.fx
        """Colour pixels from one depth pixel to the next."""
        self._rays = np.ascontiguousarray(optics.depth.rays()[self.depth_box])
        self._empty = np.ascontiguousarray(camera.empty.depth[self.depth_box])
        self._pose = camera.pose.astype(np.float32)
        self._limits = np.array([optics.depth_scale, camera.empty.noise, volume.radius, volume.height], np.float32)

    def cut(self, snapshot: Snapshot) -> Cut:
        steps = np.ascontiguousarray(snapshot.depth[self.depth_box])
        evidence, at_edge = _above_table(steps, self._empty, self._rays, self._pose, self._limits)
        left, top, width, height = cv2.boundingRect(evidence) if evidence.size else (0, 0, 0, 0)
        if not width:
            return Cut(
                Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8)), np.empty((0, 2), np.int32), False
            )
        count, patches = cv2.connectedComponents(evidence[top : top + height, left : left + width])
        points = _points(steps, evidence, patches, count, top, left, self._rays, self._limits, self.optics.depth.fx)
        seen = moved(points, self.optics.color_from_depth)
        kept, pixels, colors = _colored(self.optics.color.project(seen), seen, snapshot.color, max(1.0, self.spacing))
        return Cut(Cloud(points.take(kept, axis=0), colors), pixels, at_edge > 10)


def _volume_box(volume: Volume, lens: Pinhole, pose: np.ndarray) -> Box:
    ring = rim(volume.radius, 5)
    corners = moved(np.concatenate([ring, ring + np.array([0, 0, volume.height])]), np.linalg.inv(pose))
    if any(lens.distortion) and np.abs(corners[:, :2] / corners[:, 2:]).max() > 1:  # The polynomial folds back.
        return slice(0, lens.height), slice(0, lens.width)
    return bounds(corners, lens)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _above_table(
    steps: np.ndarray, empty: np.ndarray, rays: np.ndarray, pose: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, int]:
    scale, noise, radius, headroom = limits[0], limits[1], limits[2], limits[3]
    evidence, at_edge = np.zeros(steps.shape, np.uint8), 0
    for row in range(steps.shape[0]):
        for column in range(steps.shape[1]):
            z, behind = steps[row, column] * scale, empty[row, column]
            error = _SIGMAS * (noise * z * z + 0.15 * scale)
            if z == 0 or (behind > 0 and z > behind - error - _FLOOR):
                continue
            u, v = rays[row, column, 0], rays[row, column, 1]
            x = z * (pose[0, 0] * u + pose[0, 1] * v + pose[0, 2]) + pose[0, 3]
            y = z * (pose[1, 0] * u + pose[1, 1] * v + pose[1, 2]) + pose[1, 3]
            rise = pose[2, 0] * u + pose[2, 1] * v + pose[2, 2]
            height, doubt, out = z * rise + pose[2, 3], error * abs(rise), np.sqrt(x * x + y * y)
            if _FLOOR + doubt < height < headroom and out < radius:
                sure = height > _FLOOR + 2 * doubt
                evidence[row, column] = _SURE if sure else 1
                at_edge += sure and (out > radius - _EDGE or height > headroom - _EDGE)
    return evidence, at_edge


@numba.njit(cache=True, nogil=True, fastmath=True)
def _points(
    steps: np.ndarray,
    evidence: np.ndarray,
    patches: np.ndarray,
    count: int,
    top: int,
    left: int,
    rays: np.ndarray,
    limits: np.ndarray,
    focal: float,
) -> np.ndarray:
    """The points of the patches that are not noise, less those that fly between an edge and what is behind it."""
    height, width = patches.shape
    scores, total = np.zeros(count, np.int64), 0
    for row in range(height):
        for column in range(width):
            if patches[row, column]:
                scores[patches[row, column]] += evidence[top + row, left + column]
                total += 1
    points, found = np.empty((total, 3), np.float32), 0
    for row in range(top, top + height):
        for column in range(left, left + width):
            if scores[patches[row - top, column - left]] < _LEAST_EVIDENCE:
                continue
            z = steps[row, column] * limits[0]
            gap, near = (_SIGMAS * limits[1] * z * z + 5 * z / focal) / limits[0], 0
            for other_row in range(max(row - 1, 0), min(row + 2, steps.shape[0])):
                for other in range(max(column - 1, 0), min(column + 2, steps.shape[1])):
                    if evidence[other_row, other]:
                        near += abs(np.int32(steps[other_row, other]) - np.int32(steps[row, column])) < gap
            if near > 3:  # Itself, and more than the two beside it along an edge.
                for axis in range(3):
                    points[found, axis] = z * rays[row, column, axis]
                found += 1
    return points[:found]


@numba.njit(cache=True, nogil=True)
def _colored(
    places: np.ndarray, seen: np.ndarray, picture: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points the colour lens sees, with their pixels and colours."""
    height, width = picture.shape[:2]
    pixels = np.floor(places + 0.5).astype(np.int32)
    inside = np.flatnonzero(
        (pixels[:, 0] >= 0) & (pixels[:, 0] < width) & (pixels[:, 1] >= 0) & (pixels[:, 1] < height)
    )
    colors, found = np.empty((len(inside), 3), np.uint8), 0
    if len(inside):
        cells = (pixels[inside] / spacing).astype(np.int32)
        left, top = cells[:, 0].min(), cells[:, 1].min()
        nearest = np.full((cells[:, 1].max() - top + 1, cells[:, 0].max() - left + 1), np.inf, np.float32)
        for at, point in enumerate(inside):
            cell = cells[at, 1] - top, cells[at, 0] - left
            nearest[cell] = min(nearest[cell], seen[point, 2])
        for at, point in enumerate(inside):
            if seen[point, 2] < nearest[cells[at, 1] - top, cells[at, 0] - left] + _HIDDEN:
                for channel in range(3):
                    colors[found, channel] = picture[pixels[point, 1], pixels[point, 0], channel]
                inside[found] = point
                found += 1
    return inside[:found], pixels[inside[:found]], colors[:found]
