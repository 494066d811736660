"""The coloured point cloud."""

from dataclasses import dataclass

import numpy as np

MAX_POINTS = 100_000_000


@dataclass(frozen=True)
class Cloud:
    points: np.ndarray
    """N×3, float32 unless the file held doubles. NaN where there is no depth."""
    colors: np.ndarray | None = None
    """N×3 uint8, red first."""
    labels: np.ndarray | None = None
    """N integers."""
    grid: tuple[int, int] | None = None
    """Rows and columns, if the cloud is organised as a picture."""

    def __len__(self) -> int:
        return len(self.points)

    def finite(self) -> np.ndarray:
        x, y, z = self.points.T
        return np.isfinite(x) & np.isfinite(y) & np.isfinite(z)

    def measured(self) -> np.ndarray:
        """Which points are real. Programs write a pixel with no depth as NaN or as the origin."""
        x, y, z = self.points.T
        return self.finite() & ((x != 0) | (y != 0) | (z != 0))

    def select(self, which: np.ndarray) -> "Cloud":
        index = np.flatnonzero(which) if which.dtype == bool else which
        colors = None if self.colors is None else self.colors.take(index, axis=0)
        return Cloud(self.points.take(index, axis=0), colors, None if self.labels is None else self.labels[index])

    def without_holes(self) -> "Cloud":
        measured = self.measured()
        return self if measured.all() else self.select(measured)

    def metres_per_unit(self) -> float:
        """0.001 for a cloud in millimetres, else 1: nothing that a depth camera films is 30 m across."""
        sample = Cloud(self.points[:: max(1, len(self) // 256)]).without_holes().points
        if len(sample) < 2:
            return 1.0
        ordered = np.sort(sample, axis=0)
        stray = len(sample) // 20
        return 0.001 if (ordered[-1 - stray] - ordered[stray]).max() > 30 else 1.0
