"""A depth camera's picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.intrinsics import as_pinhole

_NEAREST = 0.02
"""Metres. No depth camera measures anything closer."""
_FARTHEST = 65.6
"""Metres: the most that 16 bits of millimetres hold. A far wall is no error, so only what lies beyond is one."""
_TELLING_SHARE = 0.05
"""Of pixels with depth, below which they may all be noise."""


@dataclass(frozen=True)
class Frame:
    """Colour and depth on the same pixels."""

    color: np.ndarray
    """H×W×3 uint8, red first."""
    depth: np.ndarray
    """H×W float32, metres along z; 0 where there is none."""
    camera: Pinhole
    depth_scale: float = 0.001
    """The metres in one unit of the camera's depth, in which a scene folder keeps it."""

    def cloud(self) -> Cloud:
        """One point for each pixel, NaN where there is no depth."""
        depth = np.where(self.depth > 0, self.depth, np.float32("nan"))
        points = np.empty((*depth.shape, 3), np.result_type(np.float32, depth))
        for axis, slope in enumerate(self.camera.slopes()):
            np.multiply(depth, slope, out=points[..., axis])
        points[..., 2] = depth
        return Cloud(points.reshape(-1, 3), self.color.reshape(-1, 3), grid=(self.camera.height, self.camera.width))


def as_frame(color: Any, depth: Any, intrinsics: Any, depth_scale: float | None = None) -> Frame:
    """A frame from arrays as camera libraries give them. Whole-number depth is millimetres unless scaled otherwise."""
    color, depth = np.asarray(color), np.asarray(depth)
    depth = depth[..., 0] if depth.ndim == 3 and depth.shape[2] == 1 else depth
    if color.dtype != np.uint8 or color.ndim != 3 or color.shape[2] not in (3, 4) or not color.size:
        raise MinimarketError(f"color is {color.dtype} of shape {color.shape}. Give H×W×3 uint8, red first.")
    if depth.shape != color.shape[:2]:
        raise MinimarketError(f"depth is {depth.shape} and color is {color.shape[:2]}. Align them to the same pixels.")
    if depth.dtype.kind not in "uif" or depth.dtype.itemsize < 2:
        raise MinimarketError(f"depth is {depth.dtype}, a picture for display. Give the camera's 16 bits, or metres.")
    scale = float(1.0 if depth.dtype.kind == "f" else 0.001) if depth_scale is None else float(depth_scale)
    if not 0 < scale < np.inf:
        raise MinimarketError(f"depth_scale is {scale:g}. Give the metres in one unit of depth: 0.001 for millimetres.")
    metres = np.multiply(depth, np.float32(scale), dtype=np.float32)
    if depth.dtype.kind != "u":
        metres[~((metres > 0) & (metres < np.inf))] = 0
    elif depth.max() == (out_of_range := np.iinfo(depth.dtype).max):
        metres[depth == out_of_range] = 0
    sample = metres[::8, ::8]
    if (sample > 0).mean() > _TELLING_SHARE and not _NEAREST < (typical := np.median(sample[sample > 0])) < _FARTHEST:
        raise MinimarketError(
            f"with depth_scale {scale:g} the scene is {typical:g} m away. "
            "Give the metres in one unit of depth: 0.001 for millimetres."
        )
    lens = as_pinhole(intrinsics, *depth.shape[::-1])
    return Frame(np.ascontiguousarray(color[..., :3]), metres, lens, scale if depth.dtype == np.uint16 else 0.001)
