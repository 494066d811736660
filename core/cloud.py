"""The coloured point cloud."""

from dataclasses import dataclass

import numpy as np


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
        if np.isfinite(self.points).all() and self.points.all():  # As most views are, and this is the quicker test.
            return self
        measured = self.measured()
        return self if measured.all() else self.select(measured)

    def spread(self, count: int = 256) -> np.ndarray:
        """About `count` real points from all over the cloud, or as many as it has."""
        # A fixed stride could run down one column of a picture.
        rows = (np.arange(min(2 * count, len(self))) * 0.6180339887 % 1 * len(self)).astype(np.intp)
        if len(self) > 2 * count and len(drawn := Cloud(self.points[rows]).without_holes()) >= count // 4:
            return drawn.points
        real = np.flatnonzero(self.measured())
        return self.points[real[:: len(real) // count + 1]]
