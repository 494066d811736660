"""A frame as the outliner takes it: at about one scale whatever the distance, with depth as relief."""

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.core.imaging import filled, resized
from minimarket.pipeline.spotter.runtime import Network

PATCH, CELL = 14, 8
"""The side of a backbone patch in the picture, and in the relief and the outliner's output."""
SCALE = 480
"""Pixels to a metre."""
_FEWEST_PATCHES, _MOST_PATCHES = 320, 1300
_USUAL_DISTANCE = 0.8
BUSY = 0.28
"""The spread of colour and relief above which a block of 2×2 patches needs more than one token."""


def typical_distance(frame: Frame) -> float:
    """Of the things, which are nearer than most of what surrounds them."""
    sample = frame.depth[::8, ::8]
    sample = sample[sample > 0]
    return float(np.percentile(sample, 35)) if len(sample) else _USUAL_DISTANCE


def grid_for(frame: Frame) -> tuple[int, int]:
    """Rows and columns of patches."""
    lens, distance = frame.camera, typical_distance(frame)
    sides = np.array([lens.height / lens.fy, lens.width / lens.fx]) * distance * SCALE / PATCH
    zoom = np.sqrt(np.clip(sides.prod(), _FEWEST_PATCHES, _MOST_PATCHES) / sides.prod())
    rows, columns = np.rint(sides * min(zoom, 1.5)).clip(2, 100).astype(int).tolist()
    return rows, columns


def outliner_inputs(frame: Frame, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture, and six channels of relief from -1 to 1."""
    picture = resized(frame.color, columns * PATCH, rows * PATCH)
    share = resized((frame.depth > 0).astype(np.float32), columns * CELL, rows * CELL)
    depth, known = resized(frame.depth, columns * CELL, rows * CELL) / np.maximum(share, 1e-3), share > 0.4
    if not known.any():
        return picture, np.zeros((*depth.shape, 6), np.float32)
    depth = np.log(filled(depth, known).clip(0.1, 10))
    focal = frame.camera.fx * columns * CELL / frame.camera.width
    # In the logarithm of depth, a slope per pixel times the focal length is the surface's own slope.
    slopes = [cv2.Sobel(depth, -1, dx, 1 - dx, ksize=1, borderType=cv2.BORDER_REPLICATE) * (focal / 5) for dx in (1, 0)]
    bumps = [(depth - cv2.blur(depth, (side, side))) * (focal / gentle) for side, gentle in ((7, 3), (31, 12))]
    size = depth - np.log(focal * PATCH / CELL / SCALE)
    channels = [(channel / (1 + np.abs(channel))) * known for channel in (*slopes, *bumps, size)]
    return picture, cv2.merge([channel.astype(np.float32) for channel in (*channels, known)])


def patch_tokens(picture: np.ndarray, relief: np.ndarray, backbone: Network, busy: float = BUSY) -> np.ndarray:
    """Rows×columns×C. In a block of bare table or wall, one patch stands in for all four, which halves the work."""
    rows, columns = len(relief) // CELL, relief.shape[1] // CELL
    colors, shapes = (resized(array, 2 * columns, 2 * rows) for array in (picture, relief[..., :4].copy()))
    cells = np.dstack([colors / np.float32(100), shapes * np.array([0.6, 0.6, 1, 0.4], np.float32)])
    cells = np.pad(cells, ((0, rows % 2 * 2), (0, columns % 2 * 2), (0, 0)), "edge")
    spread = cells.reshape(len(cells) // 4, 4, -1, 4, cells.shape[2]).var(axis=(1, 3)).sum(axis=2)
    y, x = np.indices((rows, columns))
    stand_ins = np.where(spread[y // 2, x // 2] > busy**2, y * columns + x, (y - y % 2) * columns + x - x % 2)
    chosen, which = np.unique(stand_ins, return_inverse=True)
    return backbone(picture[None], chosen)[0, 1 + which.reshape(rows, columns)]
