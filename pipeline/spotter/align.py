"""Refine a pose by dense alignment of a rendering with the frame: its print, its depth and its silhouette."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numba
import numpy as np

from minimarket.core.camera import Pinhole, moved
from minimarket.core.imaging import disc, nearest, resized
from minimarket.pipeline.spotter.pose import tone
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.registration import add_residual, stepped
from minimarket.pipeline.spotter.surface import Rendering, Surface, image_bounds, lens_of, render

_FINEST = 0.001
"""Metres across a window's pixel."""
_MOST_PIXELS = 16_000
_FEWEST_PIXELS = 40
_POINTS = 700
_LEVELS = (3.0, 1.2)
"""The blur at each level of the alignment, in a window's pixels."""
_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Window:
    """The part of a frame about a proposal and a posed item, at about a millimetre to the pixel."""

    box: tuple[slice, slice]
    camera: Pinhole
    color: np.ndarray
    depth: np.ndarray
    labels: np.ndarray
    """Of all the frame's proposals."""
    own: np.ndarray
    pixel: float
    """Metres."""

    @classmethod
    def of(cls, region: Region, labels: np.ndarray, surface: Surface, pose: np.ndarray) -> "Window":
        frame, size = region.frame, labels.shape[::-1]
        bounds = image_bounds(surface, pose, frame.camera)
        left, top = np.minimum(bounds[:2] - 6, region.corner).clip(0).astype(int).tolist()
        far = np.maximum(bounds[2:] + 7, region.corner + region.inside.shape[::-1])
        right, bottom = np.minimum(far, size).astype(int).tolist()
        width, height, native = right - left, bottom - top, region.distance / frame.camera.fx
        zoom = min(1, native / _FINEST, (_MOST_PIXELS / (width * height)) ** 0.5)
        box, small = np.s_[top:bottom, left:right], (max(4, round(width * zoom)), max(4, round(height * zoom)))
        own = np.zeros((height, width), np.uint8)
        x, y = region.corner - (left, top)
        own[y : y + len(region.inside), x : x + region.inside.shape[1]] = region.inside
        camera = frame.camera.cropped(left, top, width, height).resized(*small)
        images = (nearest(image, *small) for image in (frame.depth[box], labels[box], own))
        depth, labels, own = images
        return cls(box, camera, resized(frame.color[box], *small), depth, labels, own > 0, native / zoom)

    def in_box_of(self, region: Region, image: np.ndarray) -> np.ndarray:
        """One of this window's images on the pixels of the region's box."""
        (rows, columns), (height, width) = self.box, region.inside.shape
        zoom = np.array(image.shape[1::-1]) / (columns.stop - columns.start, rows.stop - rows.start)
        shift = (region.corner - (columns.start, rows.start) + 0.5) * zoom - 0.5
        matrix, flags = np.column_stack([np.diag(zoom), shift]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    @cached_property
    def tone(self) -> np.ndarray:
        return tone(self.color)


@dataclass(frozen=True, eq=False)
class Posed:
    """A rendering over a window, and which of its pixels the camera could see."""

    window: Window
    pose: np.ndarray
    image: Rendering
    tolerance: float
    scale: float = 1.0
    """How large the object is beside the item: its measured distance over that at which its image would fit."""

    @cached_property
    def silhouette(self) -> np.ndarray:
        return self.image.depth > 0

    @cached_property
    def gap(self) -> np.ndarray:
        """How far the measured depth lies behind the surface, across it, in tolerances. 0 where either is missing."""
        both, facing = self.silhouette & (self.window.depth > 0), (0.2 - self.image.normals[..., 2]).clip(0.3, 1)
        return (self.window.depth - self.image.depth) * both * facing / np.float32(self.tolerance)

    @cached_property
    def own(self) -> np.ndarray:
        """The proposal, and any others that lie on the posed surface: the pieces of a copy that something crosses."""
        labels = self.window.labels
        on_surface = np.bincount(labels[self.silhouette & (np.abs(self.gap) < 1)], minlength=labels.max() + 1)
        pieces = on_surface > 0.75 * np.bincount(labels.ravel())
        pieces[0] = False
        return self.window.own | pieces[labels]

    @cached_property
    def shown(self) -> np.ndarray:
        return self.silhouette & self.own & (self.gap > -2)

    @cached_property
    def mended(self) -> np.ndarray:
        """What shows, and what the segmenter took for background though it lies on the surface."""
        missed = (self.window.labels == 0) & (self.window.depth > 0) & (np.abs(self.gap) < 1)
        return self.silhouette & (self.own | missed)

    @property
    def shows_enough(self) -> bool:
        return cv2.countNonZero(self.inner.view(np.uint8)) >= _FEWEST_PIXELS

    @cached_property
    def inner(self) -> np.ndarray:
        """What shows, less its rim, where a slight error in the pose mixes in the background."""
        inner = cv2.erode(self.shown.view(np.uint8), disc(2)) > 0
        return inner if 3 * np.count_nonzero(inner) > np.count_nonzero(self.shown) else self.shown


class MaskedBlur:
    """A Gaussian blur that takes nothing from outside a mask."""

    def __init__(self, mask: np.ndarray, sigma: float) -> None:
        self._mask, self._sigma = mask.view(np.uint8), sigma
        self.cover = self._blurred(mask.astype(np.float32))
        self._share = cv2.merge([1 / (self.cover + np.float32(1e-3))] * 3)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        blurred = self._blurred(cv2.copyTo(image, self._mask))
        return blurred * (self._share if image.ndim == 3 else self._share[..., 0])

    def _blurred(self, image: np.ndarray) -> np.ndarray:
        if self._sigma < 2.5:
            return cv2.GaussianBlur(image, (2 * round(2 * self._sigma) + 1,) * 2, self._sigma)
        box = (2 * round(1.2 * self._sigma) + 1,) * 2
        return cv2.blur(cv2.blur(image, box), box)


def align(region: Region, labels: np.ndarray, surface: Surface, pose: np.ndarray, tolerance: float) -> Posed:
    window = Window.of(region, labels, surface, pose)
    first = Posed(window, pose, render(surface, pose, window.camera), tolerance)
    if not first.shows_enough:
        return first
    rays, own = np.dstack(np.broadcast_arrays(*window.camera.slopes(), np.float32(1))), first.own.view(np.uint8)
    step = max(1, round((np.count_nonzero(first.inner) / _POINTS) ** 0.5))
    grid = np.zeros_like(first.inner)
    grid[::step, ::step] = first.inner[::step, ::step]
    points, normals = rays[grid] * first.image.depth[grid, None], first.image.normals[grid]
    # The silhouette's edge should lie on the mask's, wherever nothing stands in front of it.
    edge = first.silhouette & ~(cv2.erode(first.silhouette.view(np.uint8), disc(1)) > 0) & (first.gap > -1)
    contour = (rays[edge] * first.image.depth[edge, None])[::2]
    outside = cv2.distanceTransform(1 - own, cv2.DIST_L2, 3) - cv2.distanceTransform(own, cv2.DIST_L2, 3)
    outside = cv2.GaussianBlur(outside, (5, 5), 1.2) + np.float32(0.7)

    rendered, motion, lens = tone(first.image.color), np.eye(4), lens_of(window.camera)
    ground = MaskedBlur(first.inner, 3 * _LEVELS[0])
    here, there = window.tone - ground(window.tone), rendered - ground(rendered)
    levels = []
    for sigma in _LEVELS:
        blur = MaskedBlur(first.inner, sigma)
        levels.append(
            (np.concatenate([points, contour]), normals, blur(there)[grid], first.image.seen[grid], blur(here))
        )
        motion = _aligned(*levels[-1], window.depth, outside, lens, motion, tolerance)
    # Without the depth to hold it, the item moves to where its print and silhouette are the size of the image's.
    free, no_depth = motion, np.zeros_like(window.depth)
    for level in (levels[0], levels[0], levels[0], levels[1]):
        free = _aligned(*level, no_depth, outside, lens, free, tolerance)
    held, freed = (float(moved(points, each)[:, 2].mean()) for each in (motion, free))
    return Posed(
        window, motion @ pose, render(surface, motion @ pose, window.camera), tolerance, held / max(freed, 0.01)
    )


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sampled(image: np.ndarray, u: float, v: float) -> tuple[float, float, float]:
    """The bilinear value, and its slopes across and down."""
    column, row = int(u), int(v)
    a, b, c, d = image[row, column], image[row, column + 1], image[row + 1, column], image[row + 1, column + 1]
    s, t = u - column, v - row
    across, down = (b - a) * (1 - t) + (d - c) * t, (c - a) * (1 - s) + (d - b) * s
    return a + (b - a) * s + down * t, across, down


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _aligned(
    points: np.ndarray,
    normals: np.ndarray,
    tones: np.ndarray,
    trust: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray,
    outside: np.ndarray,
    lens: np.ndarray,
    motion: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Gauss-Newton. Each kind of residual is divided by its usual size, and has a Cauchy weight.

    The points beyond those that have tones are the silhouette's.
    """
    centre, (height, width) = points.sum(axis=0).astype(np.float64) / len(points), depth.shape
    tone_noise, depth_noise, edge_noise = 0.08, tolerance / 2, 1.5
    for _ in range(_ROUNDS):
        hessian, gradient = np.diag(np.array([1e3, 1e3, 1e3, 1e5, 1e5, 1e4])), np.zeros(6)
        for index in range(len(points)):
            p, q, r = points[index, 0], points[index, 1], points[index, 2]
            x = motion[0, 0] * p + motion[0, 1] * q + motion[0, 2] * r + motion[0, 3]
            y = motion[1, 0] * p + motion[1, 1] * q + motion[1, 2] * r + motion[1, 3]
            z = motion[2, 0] * p + motion[2, 1] * q + motion[2, 2] * r + motion[2, 3]
            u, v = x / z * lens[0] + lens[2], y / z * lens[1] + lens[3]
            if not (0 <= u < width - 1 and 0 <= v < height - 1):
                continue
            arm = (x - centre[0], y - centre[1], z - centre[2])
            for channel in range(3 if index < len(tones) else 1):
                if index < len(tones):
                    value, across, down = _sampled(image[:, :, channel], u, v)
                    residual, noise, weight = tones[index, channel] - value, tone_noise, 0.2 + 0.8 * trust[index]
                else:
                    value, across, down = _sampled(outside, u, v)
                    residual, noise, weight = -value, edge_noise, 1.0
                a, b = across * lens[0] / z, down * lens[1] / z
                weight /= noise * noise + residual * residual
                add_residual(hessian, gradient, arm, (a, b, -(a * x + b * y) / z), residual, weight)
            measured = depth[int(v + 0.5), int(u + 0.5)]
            if index < len(tones) and measured > 0:
                a, b, c = np.float64(normals[index, 0]), np.float64(normals[index, 1]), np.float64(normals[index, 2])
                residual = (measured / z - 1) * (a * x + b * y + c * z)
                add_residual(hessian, gradient, arm, (a, b, c), residual, 1 / (depth_noise**2 + residual**2))
        motion = stepped(motion, hessian, gradient, centre)
    return motion
