"""What is known of one outlined thing: its look to the backbone, its colours and its size in metres."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.core.imaging import disc, hull_of, resized
from minimarket.pipeline.spotter.inputs import PATCH, typical_distance
from minimarket.pipeline.spotter.marks import Marks, find_marks
from minimarket.pipeline.spotter.runtime import Network

_COLUMNS, _ROWS = 6, 8
_MOST_STRETCH = 1.6
_GREY = 118
LENGTHS = 6
"""The first entries of a size: logarithms of metres. Then come the hidden share of its outline, the share of it
that has depth, and the logarithm of its width in pixels."""
HIDDEN = LENGTHS
_RIM = 8
_MARKS, _MARKS_UP_TO = 240, 0.025
"""How many marks are read on a thing of up to this many square metres. A larger one may be several."""


@dataclass(frozen=True)
class Region:
    """Some of a frame's pixels, as a box with a rim around them and a uint8 mask of that box."""

    box: tuple[slice, slice]
    inside: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "Region":
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        box = np.s_[max(top - _RIM, 0) : top + height + _RIM, max(left - _RIM, 0) : left + width + _RIM]
        return cls(box, mask[box].astype(np.uint8))


@dataclass(frozen=True)
class Descriptions:
    """A row for each thing."""

    looks: np.ndarray
    colors: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.looks)

    def __getitem__(self, which: np.ndarray | slice) -> "Descriptions":
        return Descriptions(self.looks[which], self.colors[which], self.sizes[which])

    @property
    def scales(self) -> np.ndarray:
        """Pixels to a metre."""
        return np.exp(self.sizes[:, -1] - self.sizes[:, 2])


def joined(parts: list[Descriptions]) -> Descriptions:
    return Descriptions(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))


def marks_on(frame: Frame, region: Region, description: Descriptions) -> Marks:
    """Their places are from the middle of the region's box."""
    most = _MARKS * np.clip(np.exp(2 * description.sizes[0, 2]) / _MARKS_UP_TO, 1, 4)
    return find_marks(frame.color[region.box], region.inside, float(description.scales[0]), round(most))


def describe(frame: Frame, region: Region, backbone: Network) -> Descriptions:
    """One row, for the thing that a non-empty region shows."""
    box, inside = region.box, region.inside
    rectangle = cv2.minAreaRect(hull_of(inside))
    color, alpha = _upright(frame.color[box], inside, rectangle)

    # A dim thing is brightened, so that its print shows as it would in good light.
    solid = (alpha > 127) | (alpha == alpha.max())
    bright = _nearly_most(cv2.max(cv2.max(color[..., 0], color[..., 1]), color[..., 2])[solid])
    color = cv2.convertScaleAbs(color, alpha=float(np.clip(215 / (bright + 1), 1, 2.2)))
    weight = alpha * np.float32(1 / 255)
    crop = cv2.blendLinear(color, np.full_like(color, _GREY), weight, 1 - weight)

    shares = resized(weight, _COLUMNS, _ROWS).ravel() + 1e-6
    chosen = np.flatnonzero(shares >= 0.08 * shares.max())
    tokens, shares = backbone(crop[None], chosen)[0], shares[chosen]
    look = np.concatenate([tokens[0, -tokens.shape[1] // 3 :], shares @ tokens[1:] / shares.sum()])
    counts = cv2.calcHist([color], [0, 1, 2], solid.view(np.uint8), [16] * 3, [0, 256] * 3).ravel()
    colors = np.append(np.sqrt(counts[counts > 0] @ _color_shares()[counts > 0] / counts.sum()), bright / 510)
    size = _size(frame, box, inside, tuple(rectangle[1]))
    return Descriptions(*(np.asarray(row, np.float32)[None] for row in (look, colors, size)))


def _nearly_most(values: np.ndarray) -> float:
    return float(np.bincount(values).cumsum().searchsorted(0.95 * len(values)))


def _upright(color: np.ndarray, mask: np.ndarray, rectangle: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Turn the thing's long side upright and make it fill the crop, which takes most of the pose out of its look."""
    (x, y), (across, along), degrees = rectangle
    if across > along:
        across, along, degrees = along, across, degrees + 90
    width, height = _COLUMNS * PATCH, _ROWS * PATCH
    tall = height / (along + 2)
    wide = min(width / (across + 2), _MOST_STRETCH * tall)
    linear = np.diag([wide, tall]) @ cv2.getRotationMatrix2D((0, 0), (degrees + 90) % 180 - 90, 1)[:, :2]
    matrix = np.column_stack([linear, np.array([width - 1, height - 1]) / 2 - linear @ (x, y)])
    if tall < 0.8:
        color = cv2.GaussianBlur(color, (0, 0), 0.4 * (1 / tall**2 - 1) ** 0.5)
    color = cv2.warpAffine(color, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return color, cv2.warpAffine(mask * np.uint8(255), matrix, (width, height))


def _size(frame: Frame, box: tuple[slice, slice], mask: np.ndarray, sides: tuple[float, ...]) -> list[float]:
    depth, area = frame.depth[box], np.count_nonzero(mask)
    core = cv2.erode(mask, disc(2 if area > 3000 else 1))
    measured = ((core if np.count_nonzero(core) > area / 3 else mask) > 0) & (depth > 0)
    places = np.flatnonzero(measured)
    rows, columns = np.divmod(places[:: len(places) // 1500 + 1], mask.shape[1])
    depths = depth[rows, columns] if len(rows) >= 8 else depth[depth > 0]
    distance = float(np.median(depths)) if len(depths) else typical_distance(frame)
    pixel = distance / frame.camera.fx
    flat = [(max(sides) + 1) * pixel, (min(sides) + 1) * pixel, area**0.5 * pixel]

    solid = [flat[0], flat[1], 0.3 * flat[1]]
    near = np.abs(depths - distance) < 0.7 * flat[0] + 0.02
    if len(rows) >= 8 and near.sum() >= 8:
        points = (frame.camera.rays()[box][rows, columns] * depths[:, None])[near]
        solid = (3.5 * np.sqrt(np.linalg.eigvalsh(np.cov(points.T))[::-1].clip(0))).tolist()

    # Part of the outline is not the thing's own where the picture ends, or where something nearer lies beside it.
    rim = cv2.dilate(near_rim := cv2.dilate(mask, disc(4)), disc(2)) > near_rim
    own = cv2.erode(np.where(measured, depth, np.float32(99)), np.ones((17, 17), np.uint8))
    covered = np.count_nonzero(rim & (depth > 0) & (depth < own - 0.012) & (own < 99)) / 2
    cut = sum(np.count_nonzero(side) for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))
    hidden = (covered + cut) / (np.count_nonzero(rim) / 2 + cut + 1)
    lengths = np.log(np.array(flat + solid) + (0, 0, 0, 0.003, 0.003, 0.012))
    return [*lengths.tolist(), hidden, np.count_nonzero(mask & (depth > 0)) / area, float(np.log(area) / 2)]


@cache
def _color_shares() -> np.ndarray:
    """4096×C: how each cell of the colour cube is shared among landmarks of hue, saturation and brightness."""
    levels = np.arange(8, 256, 16, dtype=np.float32) / 255
    cube = np.stack(np.meshgrid(levels, levels, levels, indexing="ij"), axis=-1).reshape(-1, 1, 3)
    hue, saturation, value = cv2.cvtColor(cube, cv2.COLOR_RGB2HSV).reshape(-1, 3).T
    chroma = saturation * value / (value + 0.12)  # Hue means little in the dark.
    cells = np.column_stack([chroma * np.cos(np.radians(hue)), chroma * np.sin(np.radians(hue)), 0.6 * value])
    landmarks = [
        (ring * np.cos(turn), ring * np.sin(turn), 0.6 * level)
        for ring, hues in ((0, 1), (0.22, 7), (0.45, 14), (0.72, 22))
        for turn in np.arange(hues) * 2 * np.pi / hues
        for level in (0.2, 0.52, 0.85)
    ]
    shares = np.exp(-np.square(cells[:, None] - np.array(landmarks)).sum(axis=2) / (2 * 0.1**2))
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
