"""A spatial filter for depth noise that needs no camera, so that it serves chunks and scenes alike."""

import numpy as np
from pykdtree.kdtree import KDTree

_NEIGHBOURS = 16


def smoothed(points: np.ndarray) -> np.ndarray:
    """Each point moved along its normal onto the plane of its nearest points. None is added or dropped.

    It moves less as they are less flat, and not at all at a corner.
    """
    if len(points) < _NEIGHBOURS:
        return points
    points = np.ascontiguousarray(points, np.float32)
    offsets = points[KDTree(points).query(points, _NEIGHBOURS)[1]] - points[:, None]
    middles = offsets.mean(axis=1)
    offsets -= middles[:, None]
    spreads, axes = np.linalg.eigh(offsets.mT @ offsets)
    normals, flatness = axes[:, :, 0], 1 - (spreads[:, 0] / spreads[:, 1].clip(1e-20)).clip(0, 1) ** 2
    return points + normals * (flatness * (middles * normals).sum(axis=1))[:, None]
