"""A depth camera's picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError

_USUAL_SIZES = [(320, 240), (424, 240), (480, 270), (640, 360), (640, 400), (640, 480), (848, 480), (960, 540)]
_USUAL_SIZES += [(1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1920, 1080)]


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
    scale = float(depth_scale or (1.0 if depth.dtype.kind == "f" else 0.001))
    metres = np.multiply(depth, np.float32(scale), dtype=np.float32)
    if depth.dtype.kind != "u":
        metres[~((metres > 0) & (metres < np.inf))] = 0
    sample = metres[::8, ::8]
    if (sample > 0).any() and not 0.02 < (typical := float(np.median(sample[sample > 0]))) < 15:
        raise MinimarketError(
            f"with depth_scale {scale:g} the scene is {typical:g} m away. "
            "Give the metres in one unit of depth: 0.001 for millimetres."
        )
    lens = _as_pinhole(intrinsics, *depth.shape[::-1])
    return Frame(np.ascontiguousarray(color[..., :3]), metres, lens, scale if depth.dtype == np.uint16 else 0.001)


def realsense_pinhole(lens: Any) -> Pinhole:
    """From a RealSense `intrinsics`. The SDK projects through each of its three Brown models much as OpenCV does."""
    if any(lens.coeffs) and "brown_conrady" not in lens.model.name:
        raise MinimarketError(
            f"the camera's distortion is of the kind {lens.model.name}, not Brown-Conrady. Use a D415, D435 or D455."
        )
    return Pinhole(lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy, tuple(lens.coeffs))


def _as_pinhole(given: Any, width: int, height: int) -> Pinhole:
    if hasattr(given, "ppx"):
        given = realsense_pinhole(given)
    if isinstance(given, Pinhole):
        if (given.width, given.height) != (width, height):
            raise MinimarketError(
                f"the intrinsics are for {given.width}×{given.height} and the pictures are {width}×{height}. "
                "Give those of the stream that the depth is aligned to."
            )
        return given
    try:
        numbers = np.asarray(given, float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    numbers = numbers[[0, 4, 2, 5]] if len(numbers) == 9 and not numbers[6:8].any() else numbers
    if len(numbers) != 4 or not np.isfinite(numbers).all() or numbers[:2].min() <= 0:
        raise MinimarketError(f"intrinsics is {given!r}. Give (fx, fy, cx, cy) in pixels, or the 3×3 camera matrix.")
    off_centre = numbers[2:] / (width, height) - 0.5
    if numbers[:2].max() > 1.15 * numbers[:2].min() and np.abs(off_centre).max() > 0.3:
        raise MinimarketError(f"intrinsics is {given!r}, which seems out of order. Give (fx, fy, cx, cy).")
    if seems_of_another_size(lens := Pinhole(width, height, *numbers.tolist())):
        raise MinimarketError(
            f"the intrinsics seem to be for about {2 * lens.cx:.0f}×{2 * lens.cy:.0f}, and the pictures are "
            f"{width}×{height}. Give those of the pictures. If you cropped them and these are right, say so: "
            "add `width` and `height` to scene.json or, in Python, give a `minimarket.Pinhole`."
        )
    return lens


def seems_of_another_size(lens: Pinhole) -> bool:
    """A lens's axis meets its whole picture within about 3% of the middle, so twice (cx, cy) is that picture's size."""
    size, whole = (lens.width, lens.height), np.array([2 * lens.cx, 2 * lens.cy])
    excess = whole / size - 1
    if excess.min() > 0.24 or excess.max() < -0.24:
        return True
    # Crops can be off in any way, so less than that counts only if both sizes are a camera's.
    is_usual = np.abs(whole / _USUAL_SIZES - 1).max(axis=1).min() < 0.07
    return bool(size in _USUAL_SIZES and is_usual and np.abs(excess).max() > 0.09)
