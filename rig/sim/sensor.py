"""A RealSense's lenses and flaws: range limits, noise, quantisation and holes."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numba
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.rig.config import CameraConfig
from minimarket.rig.devices import Optics
from minimarket.rig.geometry import Box
from minimarket.rig.sim.render import Canvas

DEPTH_SCALE = 0.001
_SUBPIXEL = 0.08
_COLOR_NOISE = 1.6
_ROOM_LIGHT = 0.03
_SLACK = 256
"""Each frame's noise is a window, up to this far down and right, on one sheet that is drawn once."""


@dataclass(frozen=True)
class Model:
    width: int
    """Of the best depth mode, for which the other figures hold."""
    focal: float
    baseline: float
    nearest: float

    @property
    def noise(self) -> float:
        """The depth's standard deviation at one metre."""
        return _SUBPIXEL / (self.focal * self.baseline)


D415 = Model(width=1280, focal=920, baseline=0.055, nearest=0.45)
D435 = Model(width=848, focal=425, baseline=0.050, nearest=0.195)


def model_of(camera: CameraConfig) -> Model:
    return D415 if "D41" in camera.model.upper() else D435


def optics_of(camera: CameraConfig) -> Optics:
    def lens(width: int, height: int, focal_share: float) -> Pinhole:
        focal = focal_share * max(width, height * 16 / 9)  # A squarer mode crops the sensor's sides.
        return Pinhole(width, height, focal, focal, 0.502 * width - 0.5, 0.497 * height - 0.5)

    model, color_from_depth = model_of(camera), np.eye(4)
    color_from_depth[0, 3] = 0.015
    depth = lens(*camera.depth_size, model.focal / model.width)
    return Optics(depth, lens(*camera.color, 920 / 1280), color_from_depth, DEPTH_SCALE)


def brightness(level: float) -> float:
    """The factor on a picture's values, which are gamma-coded, at a light level."""
    return (_ROOM_LIGHT + (1 - _ROOM_LIGHT) * level) ** (1 / 2.2)


def expose(canvas: Canvas, gain: float, draw: int, patch: tuple[Box, Canvas] | None = None) -> np.ndarray:
    """The colour picture of `canvas` with `patch` laid over it. Each `draw` has other noise."""
    height, width = canvas.depth.shape
    picture = np.empty((height, width, 3), np.uint8)
    grain, (down, right) = _grain(height, width), _window(draw)
    for (rows, columns), part in _layers(canvas, patch):
        values = part.color.reshape(len(part.color), -1)
        gain_64 = np.int16(min(round(64 * gain), 124))
        _expose(values, gain_64, grain, down, 3 * right, picture.reshape(height, -1), rows.start, 3 * columns.start)
    return picture


def measure(
    canvas: Canvas, noise: float, nearest: float, draw: int, patch: tuple[Box, Canvas] | None = None
) -> np.ndarray:
    """The depth picture, in units of DEPTH_SCALE."""
    steps = np.empty(canvas.depth.shape, np.uint16)
    (ripple, luck), (down, right) = _speckle(*steps.shape), _window(draw)
    for (rows, columns), part in _layers(canvas, patch):
        limits = np.float32(noise), np.float32(nearest)
        _measure(part.depth, part.echo, *limits, ripple, luck, down, right, steps, rows.start, columns.start)
    return steps


def _layers(canvas: Canvas, patch: tuple[Box, Canvas] | None) -> list[tuple[Box, Canvas]]:
    whole = (slice(0, None), slice(0, None)), canvas
    return [whole, patch] if patch and patch[1].depth.size else [whole]


def _window(draw: int) -> tuple[int, int]:
    return divmod(draw * 40503 % _SLACK**2, _SLACK)


@lru_cache(maxsize=8)
def _grain(height: int, width: int) -> np.ndarray:
    values = np.rint(np.random.default_rng(1).normal(0, _COLOR_NOISE, 999_983)).astype(np.int8)
    return np.resize(values, (height + _SLACK, 3 * (width + _SLACK)))


@lru_cache(maxsize=8)
def _speckle(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Stereo matching works on windows, so neighbours err together and holes come in blots."""
    random, shape = np.random.default_rng(2), (height + _SLACK, width + _SLACK)
    ripple = cv2.GaussianBlur(random.standard_normal(shape, np.float32), (5, 5), 0.8)
    blots = random.integers(0, 256, (shape[0] // 4, shape[1] // 4), np.uint8)
    luck = cv2.equalizeHist(cv2.resize(blots, shape[::-1], interpolation=cv2.INTER_CUBIC))
    return ripple / ripple.std(), np.minimum(luck, 254)


@numba.njit(cache=True, nogil=True)
def _expose(
    values: np.ndarray,
    gain_64: np.int16,
    grain: np.ndarray,
    down: int,
    right: int,
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    for row in range(values.shape[0]):
        given, noise, made = values[row], grain[down + row, right:], out[top + row, left:]
        for at in range(len(given)):  # Sixteen-bit sums, so that the processor does sixteen at once.
            lit = np.int16(np.int16(np.int16(given[at]) * gain_64 + 32) >> 6)
            made[at] = min(max(np.int16(lit + noise[at]), np.int16(0)), np.int16(255))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _measure(
    depth: np.ndarray,
    echo: np.ndarray,
    noise: np.float32,
    nearest: np.float32,
    ripple: np.ndarray,
    luck: np.ndarray,
    down: int,
    right: int,
    out: np.ndarray,
    top: int,
    left: int,
) -> None:
    for row in range(depth.shape[0]):
        ranges, chances, made = depth[row], echo[row], out[top + row, left:]
        errors, draws = ripple[down + row, right:], luck[down + row, right:]
        for at in range(len(ranges)):
            z = min(ranges[at], np.float32(20))
            steps = np.int32((z + noise * z * z * errors[at]) * np.float32(1 / DEPTH_SCALE) + np.float32(0.5))
            made[at] = steps if (draws[at] < chances[at]) & (z >= nearest) else 0
