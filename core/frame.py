"""A depth camera's picture."""

from dataclasses import dataclass

import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.cloud import Cloud


@dataclass(frozen=True)
class Frame:
    """Colour and depth on the same pixels."""

    color: np.ndarray
    """H×W×3 uint8, red first."""
    depth: np.ndarray
    """H×W float32, metres along z; 0 where there is none."""
    camera: Pinhole

    def cloud(self) -> Cloud:
        """One point for each pixel, NaN where there is no depth."""
        depth = np.where(self.depth > 0, self.depth, np.float32("nan"))
        points = self.camera.rays() * depth[..., None]
        return Cloud(points.reshape(-1, 3), self.color.reshape(-1, 3), grid=(self.camera.height, self.camera.width))
