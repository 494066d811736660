"""Intrinsics as camera libraries give them, checked against the pictures that they came with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError

FISHEYE = "equidistant"

_BROWN_MODELS = ("", "none", "plumb_bob", "rational_polynomial", "radtan")
_FISHEYE_MODELS = (FISHEYE, "fisheye", "kannala_brandt4")
_USUAL_SIZES = [(320, 240), (424, 240), (480, 270), (640, 360), (640, 400), (640, 480), (848, 480), (960, 540)]
_USUAL_SIZES += [(1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1920, 1080)]
_USUAL_SIZES += [(height, width) for width, height in _USUAL_SIZES]
_OFF_CENTRE = 0.08
"""The most by which twice (cx, cy) differs from the size of an uncropped picture, as a share of it."""


def as_pinhole(given: Any, width: int, height: int) -> Pinhole:
    """From a `Pinhole`, (fx, fy, cx, cy), a 3×3 matrix, a RealSense's `intrinsics` or ROS's `CameraInfo`."""
    sized = _sized(given)
    lens = sized or _from_numbers(given, width, height)
    _refuse_nonsense(given, numbers := np.array([lens.fx, lens.fy, lens.cx, lens.cy], float))
    if (lens.width, lens.height) != (width, height):
        turned = " If you turned the pictures, turn the intrinsics too." * (
            (lens.height, lens.width) == (width, height)
        )
        raise MinimarketError(
            f"the intrinsics are for {lens.width}×{lens.height} and the pictures are {width}×{height}. "
            f"Give those of the stream that the depth is aligned to.{turned}"
        )
    if numbers[:2].min() < width / 20:
        raise MinimarketError(
            f"the intrinsics do not fit pictures of {width}×{height}. Give fx, fy, cx and cy in their pixels."
        )
    if _seems_turned(lens) and (not sized or (width, height) in _USUAL_SIZES):
        raise MinimarketError(
            f"the intrinsics are for pictures of {height}×{width}, and these are turned to {width}×{height}. "
            f"Turn the intrinsics too: exchange fx and fy, and after a clockwise turn give cx = {width - 1} - cy and "
            f"cy = cx, or after an anticlockwise one cx = cy and cy = {height - 1} - cx."
        )
    if not sized and seems_of_another_size(lens):
        raise MinimarketError(
            f"the intrinsics seem to be for about {2 * lens.cx:.0f}×{2 * lens.cy:.0f}, and the pictures are "
            f"{width}×{height}. Give those of the pictures. If you cropped them and these are right, say so: "
            "add `width` and `height` to scene.json or, in Python, give a `minimarket.Pinhole`."
        )
    plain = Pinhole(width, height, *numbers.tolist())
    return with_distortion(plain, lens.distortion, FISHEYE if lens.fisheye else "")


def with_distortion(lens: Pinhole, terms: Sequence[float], model: str = "") -> Pinhole:
    """`model` is ROS's name for it."""
    terms, fisheye = tuple(np.asarray(terms, float).ravel().tolist()), model.lower() in _FISHEYE_MODELS
    if not fisheye and model.lower() not in _BROWN_MODELS:
        raise MinimarketError(
            f"the lens's distortion is of the kind {model}. Give plumb_bob, rational_polynomial or {FISHEYE}, "
            "or rectify the pictures and give their intrinsics."
        )
    most = 4 if fisheye else 12
    if not np.isfinite(terms).all() or any(terms[most:]):
        raise MinimarketError(
            f"the lens's distortion is {terms}. Give up to {most} numbers in OpenCV's order, "
            "or rectify the pictures and give their intrinsics."
        )
    size = 4 if fisheye else next(size for size in (5, 8, 12) if not any(terms[size:]))
    return replace(lens, distortion=(*terms, *[0.0] * size)[:size], fisheye=fisheye)


def realsense_pinhole(lens: Any) -> Pinhole:
    """From a RealSense `intrinsics`. The SDK projects through each of its three Brown models much as OpenCV does."""
    model = "" if "brown_conrady" in lens.model.name else lens.model.name
    return with_distortion(Pinhole(lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy), lens.coeffs, model)


def _sized(given: Any) -> Pinhole | None:
    """None unless `given` says what size of picture it is for."""
    if isinstance(given, Pinhole):
        return given
    if hasattr(given, "ppx"):
        return realsense_pinhole(given)
    return None if _field(given, "k") is None else _from_camera_info(given)


def _field(message: Any, name: str, default: Any = None) -> Any:
    """ROS 1 spells the matrices in capitals, and rosbridge gives a message as a mapping."""
    for spelt in (name, name.upper()):
        if (value := message.get(spelt) if isinstance(message, Mapping) else getattr(message, spelt, None)) is not None:
            return value
    return default


def _from_camera_info(info: Any) -> Pinhole:
    lens = Pinhole(_field(info, "width", 0), _field(info, "height", 0), *_four_numbers(_field(info, "k")).tolist())
    lens = with_distortion(lens, _field(info, "d", ()), _field(info, "distortion_model", ""))
    if _field(roi := _field(info, "roi"), "width"):
        lens = lens.cropped(*(_field(roi, name, 0) for name in ("x_offset", "y_offset", "width", "height")))
    across, down = (_field(info, name) or 1 for name in ("binning_x", "binning_y"))
    return lens.resized(lens.width // across, lens.height // down) if across * down > 1 else lens


def _from_numbers(given: Any, width: int, height: int) -> Pinhole:
    numbers = _four_numbers(given)
    off_centre = numbers[2:] / (width, height) - 0.5
    if numbers[:2].max() > 1.15 * numbers[:2].min() and np.abs(off_centre).max() > 0.3:
        raise MinimarketError(f"intrinsics is {given!r}, which seems out of order. Give (fx, fy, cx, cy).")
    return Pinhole(width, height, *numbers.tolist())


def _four_numbers(given: Any) -> np.ndarray:
    try:
        numbers = np.asarray(given, float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    numbers = numbers[[0, 4, 2, 5]] if len(numbers) == 9 and not numbers[6:8].any() else numbers
    _refuse_nonsense(given, numbers)
    return numbers


def _refuse_nonsense(given: Any, numbers: np.ndarray) -> None:
    if len(numbers) != 4 or not np.isfinite(numbers).all() or numbers[:2].min() <= 0:
        raise MinimarketError(f"intrinsics is {given!r}. Give (fx, fy, cx, cy) in pixels, or the 3×3 camera matrix.")


def _seems_turned(lens: Pinhole) -> bool:
    whole = np.array([2 * lens.cx, 2 * lens.cy])
    upright, turned = (
        np.abs(whole / size - 1).max() for size in ((lens.width, lens.height), (lens.height, lens.width))
    )
    return bool(turned < _OFF_CENTRE < upright / 1.5)


def seems_of_another_size(lens: Pinhole) -> bool:
    """A lens's axis meets its whole picture within about 3% of the middle, so twice (cx, cy) is that picture's size."""
    size, whole = (lens.width, lens.height), np.array([2 * lens.cx, 2 * lens.cy])
    excess = whole / size - 1
    if excess.min() > 0.24 or excess.max() < -0.24:
        return True
    # Crops can be off in any way, so less than that counts only if both sizes are a camera's.
    is_usual = np.abs(whole / _USUAL_SIZES - 1).max(axis=1).min() < 0.07
    return bool(size in _USUAL_SIZES and is_usual and np.abs(excess).max() > 0.09)
