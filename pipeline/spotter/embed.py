"""An instance's crop, its embedding, and its patch tokens."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from minimarket.core.imaging import hull_of, resized
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.runtime import Network

PATCH = 14
"""Pixels along the side of a backbone patch."""
_MOST_STRETCH = 1.6
GREY = 118
_BRIGHT = 215
"""A dim crop is brightened towards this level, so that its print shows as it would in good light."""
_MOST_GAIN = 2.2
_LEAST_COVER = 0.08
"""A patch with less of the instance in it than this is not computed."""


@dataclass(frozen=True)
class Crop:
    """Turns an instance's long side upright and makes it fill the image, which takes most of the pose out of it."""

    matrix: np.ndarray
    """2×3, from the mask's pixels to the crop's."""
    radians: float
    alpha: np.ndarray
    shares: np.ndarray
    """How much of each patch the instance covers."""

    @classmethod
    def of(cls, mask: np.ndarray, patches: tuple[int, int]) -> "Crop":
        (x, y), (across, along), degrees = cv2.minAreaRect(hull_of(mask))
        if across > along:
            across, along, degrees = along, across, degrees + 90
        height, width, degrees = patches[0] * PATCH, patches[1] * PATCH, (degrees + 90) % 180 - 90
        tall = height / (along + 2)
        wide = min(width / (across + 2), _MOST_STRETCH * tall)
        linear = np.diag([wide, tall]) @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
        matrix = np.column_stack([linear, np.array([width - 1, height - 1]) / 2 - linear @ (x, y)])
        alpha = cv2.warpAffine(mask * np.uint8(255), matrix, (width, height)) * np.float32(1 / 255)
        return cls(matrix, float(np.radians(degrees)), alpha, resized(alpha, *patches[::-1]).ravel() + 1e-6)

    @property
    def chosen(self) -> np.ndarray:
        return np.flatnonzero(self.shares >= _LEAST_COVER * self.shares.max())

    @property
    def solid(self) -> np.ndarray:
        return (self.alpha > 0.5) | (self.alpha == self.alpha.max())

    def pixels(self) -> np.ndarray:
        """N×2: the middle of the instance's part of each chosen patch, in the mask's pixels."""
        rows, columns = (side // PATCH for side in self.alpha.shape)
        grids = np.indices(self.alpha.shape, np.float32)[::-1] * (self.alpha + 1e-6)
        places = np.column_stack([resized(grid, columns, rows).ravel() / self.shares for grid in grids])
        return (places[self.chosen] - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T

    def warp(self, color: np.ndarray) -> tuple[np.ndarray, float]:
        """The brightened image, and the level of its brightest part before that."""
        if (zoom := float(np.linalg.norm(self.matrix[1, :2]))) < 0.8:
            color = cv2.GaussianBlur(color, (0, 0), 0.4 * (1 / zoom**2 - 1) ** 0.5)
        color = cv2.warpAffine(color, self.matrix, self.alpha.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        values = cv2.max(cv2.max(color[..., 0], color[..., 1]), color[..., 2])[self.solid]
        level = float(np.bincount(values).cumsum().searchsorted(0.95 * len(values)))
        return cv2.convertScaleAbs(color, alpha=float(np.clip(_BRIGHT / (level + 1), 1, _MOST_GAIN))), level

    def tokens(self, images: list[np.ndarray], backbone: Network) -> np.ndarray:
        """B×(1 + chosen)×C, for images from `warp`, each on a grey ground."""
        grey = np.full_like(images[0], GREY)
        return backbone(
            np.stack([cv2.blendLinear(one, grey, self.alpha, 1 - self.alpha) for one in images]), self.chosen
        )


@dataclass(frozen=True)
class Features:
    """What the backbone and a colour histogram say of an instance, before any projection."""

    crop: Crop
    summary: np.ndarray
    """The class token, the mean patch token, and the histogram."""
    tokens: np.ndarray
    """N×C, one for each patch."""
    points: np.ndarray
    """N×3: where each patch is, in the camera's frame."""
    color_counts: np.ndarray
    """16×16×16: the crop's pixels by red, green and blue."""

    def swapped_summary(self) -> np.ndarray:
        """With the histogram that it would have if red and blue were swapped."""
        histogram = _histogram(self.color_counts.T)
        return np.concatenate([self.summary[: -len(histogram) - 1], histogram, self.summary[-1:]])


def extract(region: Region, backbone: Network, patches: tuple[int, int]) -> Features:
    crop = Crop.of(region.inside, patches)
    image, level = crop.warp(region.frame.color[region.box])
    tokens, shares = crop.tokens([image], backbone)[0], crop.shares[crop.chosen]
    counts = cv2.calcHist([image], [0, 1, 2], crop.solid.view(np.uint8), [16] * 3, [0, 256] * 3)
    summary = [
        tokens[0, -tokens.shape[1] // 3 :],
        np.einsum("n,nc->c", shares / shares.sum(), tokens[1:]),
        _histogram(counts),
        [level / 510],
    ]
    return Features(crop, np.concatenate(summary, dtype=np.float32), tokens[1:], region.lifted(crop.pixels()), counts)


def _histogram(counts: np.ndarray) -> np.ndarray:
    counts = counts.ravel()
    return np.sqrt(np.einsum("n,nb->b", counts[counts > 0], _color_bins()[counts > 0]) / counts.sum())


@cache
def _color_bins() -> np.ndarray:
    """4096×132: how each cell of the colour cube is shared among bins of hue, saturation and brightness."""
    levels = np.arange(8, 256, 16, dtype=np.float32) / 255
    cube = np.stack(np.meshgrid(levels, levels, levels, indexing="ij"), axis=-1).reshape(-1, 1, 3)
    hue, saturation, value = cv2.cvtColor(cube, cv2.COLOR_RGB2HSV).reshape(-1, 3).T
    chroma = saturation * value / (value + 0.12)  # Hue means little in the dark.
    cells = np.column_stack([chroma * np.cos(np.radians(hue)), chroma * np.sin(np.radians(hue)), 0.6 * value])
    bins = [
        (ring * np.cos(turn), ring * np.sin(turn), 0.6 * level)
        for ring, hues in ((0, 1), (0.22, 7), (0.45, 14), (0.72, 22))
        for turn in np.arange(hues) * 2 * np.pi / hues
        for level in (0.2, 0.52, 0.85)
    ]
    shares = np.exp(-np.square(cells[:, None] - np.array(bins)).sum(axis=2) / (2 * 0.1**2))
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
