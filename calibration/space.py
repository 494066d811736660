"""The space above the table: where its top lies, which way x points, and what every camera can see."""

from collections.abc import Sequence

import numpy as np

from minimarket.calibration.solve import PoorCalibration
from minimarket.core.camera import Pinhole, moved

_NEAREST_A_PIXEL = 0.00048
"""A D400 gives no depth nearer than its focal length in pixels times this, because it searches 126 disparities."""


def table_top(clouds: Sequence[np.ndarray], radius: float, headroom: float) -> float:
    """The height of the bare table, from each camera's N×3 points in a frame whose origin is on the board."""
    heights = [cloud[np.hypot(cloud[:, 0], cloud[:, 1]) < 0.8 * radius, 2] for cloud in clouds]
    tops = [np.median(near) for z in heights if len(near := z[(z > -0.15) & (z < 0.02)]) > 100]
    if not tops:
        raise PoorCalibration("no camera has depth on the empty table. Cover it with matt, light grey card.")
    top = float(np.median(tops))
    if np.median([np.mean((z > top + 0.012) & (z < top + headroom)) for z in heights if len(z)]) > 0.01:
        raise PoorCalibration("something is on the table, or hangs over it. Take it away, and try again.")
    return top


def heading(measured: Sequence[np.ndarray], planned: Sequence[np.ndarray]) -> float:
    """The turn about z, in radians, that brings the cameras' measured poses nearest to the planned ones."""
    pairs = zip(measured, planned, strict=True)
    return float(np.angle(sum(complex(*plan[:2, 3]) * complex(*pose[:2, 3]).conjugate() for pose, plan in pairs)))


def tallest(width: float, headroom: float, pose: np.ndarray, lens: Pinhole, nearest: float = 0.0) -> float:
    """How tall an item of this width, in the middle of the table, can be and stay whole in a camera's picture."""
    heights, around = np.arange(0, headroom + 1e-9, 0.005), np.linspace(0, 2 * np.pi, 36, endpoint=False)
    x, y, z = np.broadcast_arrays(width / 2 * np.cos(around), width / 2 * np.sin(around), heights[:, None])
    points = moved(np.stack([x, y, z], axis=-1), np.linalg.inv(pose))
    pixels = lens.project(points)
    seen = ((pixels >= 0) & (pixels <= (lens.width - 1, lens.height - 1))).all(axis=-1) & (points[..., 2] > nearest)
    return float(heights[np.logical_and.accumulate(seen.all(axis=1))].max(initial=0))


def nearest_depth(lens: Pinhole) -> float:
    return lens.fx * _NEAREST_A_PIXEL
