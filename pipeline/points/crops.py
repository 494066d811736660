"""Crops of a camera's cloud: the points nearest to a centre, turned so that the camera looks along z at them."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.estimate_camera import MIN_POINTS, find_viewpoint
from minimarket.core.parallel import in_order
from minimarket.pipeline.points.sample import Classifier, Sample

REACH = 0.5
"""Metres: no point of a crop is farther from its centre."""
_COVERED = 0.4
"""Each point of a scene is among this nearest share of some crop."""
_BATCH_POINTS = 32_768


def head_on(points: np.ndarray, centre: np.ndarray, roll: float = 0.0) -> np.ndarray:
    """The points around `centre`, as from a camera that has turned to look at it, then rolled by so many radians."""
    eye = centre.astype(np.float64)
    yaw, pitch = np.arctan2(eye[0], eye[2]), np.arctan2(eye[1], np.hypot(eye[0], eye[2]))
    right = np.array([np.cos(yaw), 0, -np.sin(yaw)])
    ahead = np.array([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
    down = np.array([-np.sin(yaw) * np.sin(pitch), np.cos(pitch), -np.cos(yaw) * np.sin(pitch)])
    axes = [np.cos(roll) * right + np.sin(roll) * down, np.cos(roll) * down - np.sin(roll) * right, ahead]
    return (points - centre) @ np.array(axes, np.float32).T


class Crops:
    """Labels a cloud in overlapping crops. A point counts most in the crops that it is central to."""

    def __init__(self, voxel: float, points: float) -> None:
        self.voxel, self.size = voxel, int(points)

    def chances(
        self, cloud: Cloud, classify: Classifier, items: int, from_camera: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the probability of each item, and the area that it stands for."""
        points, colors = cloud.points, cloud.colors
        assert colors is not None
        if not from_camera and len(points) >= MIN_POINTS:
            points = moved(points, np.linalg.inv(find_viewpoint(points).pose)).astype(np.float32)
        votes, weights = np.zeros((len(cloud), items), np.float32), np.zeros((len(cloud), 1), np.float32)

        def prepare(crops: list[np.ndarray]) -> tuple[list[np.ndarray], list[Sample]]:
            return crops, [Sample.unlabelled(head_on(points[rows], points[rows[0]]), colors[rows]) for rows in crops]

        crops = self._covering(points)
        batches = iter(lambda: list(islice(crops, max(_BATCH_POINTS // self.size, 1))), [])
        for batch, samples in in_order(prepare, batches):
            for rows, own in zip(batch, classify(samples), strict=True):
                weight = np.linspace(1, 0, len(rows), endpoint=False, dtype=np.float32)[:, None] ** 2
                votes[rows] += weight * own
                weights[rows] += weight
        return votes / weights.clip(1e-9), np.full(len(cloud), self.voxel**2 / 1.5, np.float32)

    def _covering(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """The rows of each crop, nearest its centre first. A stray point or two make no crop."""
        tree, waiting = KDTree(points), np.ones(len(points), bool)
        for centre in np.random.default_rng(0).permutation(len(points)).tolist():
            if waiting[centre]:
                gaps, rows = tree.query(points[centre : centre + 1], min(self.size, len(points)))
                rows = rows.ravel()[gaps.ravel() < REACH].astype(np.int64)
                waiting[rows[: int(_COVERED * len(rows)) + 1]] = False
                if len(rows) > 2:
                    yield rows
