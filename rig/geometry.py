"""Geometry that the simulator and the orchestrator both need."""

import numpy as np

from minimarket.core.camera import Pinhole

Box = tuple[slice, slice]
"""Rows and columns of a picture."""


def rim(radius: float, every: int) -> np.ndarray:
    """N×3 points round the platter's edge, `every` degrees apart."""
    angles = np.radians(np.arange(0, 360, every))
    return radius * np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])


def bounds(points: np.ndarray, lens: Pinhole) -> Box:
    """The rows and columns, perhaps none, in which points in the camera's frame can show."""
    if points[:, 2].min() < 0.01:
        return slice(0, lens.height), slice(0, lens.width)
    columns, rows = lens.project(points).T
    margin = 6 if any(lens.distortion) else 2  # Straight edges bend between their corners.

    def span(values: np.ndarray, size: int) -> slice:
        return slice(*(int(min(max(end, 0), size)) for end in (values.min() - margin, values.max() + margin + 1)))

    return span(rows, lens.height), span(columns, lens.width)
