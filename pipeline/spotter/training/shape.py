"""An item's bounding box, and the symmetries of its shape."""

import itertools

import cv2
import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial.transform import Rotation

from minimarket.core.camera import moved
from minimarket.pipeline.spotter.gallery import Shape
from minimarket.pipeline.spotter.surface import Surface

_STEPS = 48
"""A continuous symmetry is tried in so many steps, which are finer than the refinement's reach."""
_TOLERANCE = 0.006
"""Metres."""
_KEPT_SHARE = 0.78
"""A turn that keeps this much of the surface in place is a symmetry, so a mug has its cup's."""
_MOST_SYMMETRIES = 2 * _STEPS


def shape_of(surface: Surface) -> Shape:
    """The box stands on the table, as the item did."""
    (x, y), sides, degrees = cv2.minAreaRect(np.ascontiguousarray(surface.points[:, :2]))
    low, high = surface.points[:, 2].min(), surface.points[:, 2].max()
    frame = np.eye(4)
    frame[:3] = np.column_stack([Rotation.from_euler("z", degrees, degrees=True).as_matrix(), (x, y, (low + high) / 2)])
    back = np.linalg.inv(frame)
    tree, probes = KDTree(moved(surface.points[::3], back)), moved(surface.coarse.points[::3], back)

    def keeps_shape(turn: Rotation) -> bool:
        gaps = tree.query(turn.apply(probes).astype(np.float32), distance_upper_bound=_TOLERANCE)[0]
        return bool((gaps < _TOLERANCE).mean() >= _KEPT_SHARE)

    steps = np.arange(_STEPS)[:, None] * 2 * np.pi / _STEPS
    about = []
    for axis in np.eye(3):
        turns = [turn for turn in Rotation.from_rotvec(steps * axis) if keeps_shape(turn)]
        quarters = Rotation.from_rotvec(steps[:: _STEPS // 4] * axis)
        about.append(turns if len(turns) > _STEPS // 2 else [turn for turn in quarters if keeps_shape(turn)])
    about.sort(key=len)
    rotations: dict[bytes, np.ndarray] = {}
    for first, second, third in itertools.product(about[0][:: max(1, len(about[0]) // 2)], about[1], about[2]):
        motion = np.eye(4)
        motion[:3, :3] = (first * second * third).as_matrix()
        rotations.setdefault((motion.round(2) + 0).tobytes(), frame @ motion @ back)
        if len(rotations) == _MOST_SYMMETRIES:
            break
    return Shape(frame, np.array([*sides, high - low]), np.array([*rotations.values()] or [np.eye(4)]))
