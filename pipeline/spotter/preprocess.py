"""A frame as the segmenter takes it: at about one scale whatever the distance, with depth as local shape."""

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.core.imaging import filled, resized
from minimarket.models.spotter import spec

_PIXELS_PER_METRE = 275
"""Of the segmenter's output, at the objects' distance."""
_MIN_PIXELS = 144 * 192
_MAX_PIXELS = 192 * 256
"""This caps a frame's work."""
_MAX_SIDE = 768
_USUAL_DISTANCE = 0.8
"""Metres, assumed of a frame without depth."""


def output_size(frame: Frame) -> tuple[int, int]:
    """The rows and columns at which to segment a frame."""
    sample = frame.depth[::8, ::8]
    sample = sample[sample > 0]
    # Objects are nearer than most of what surrounds them.
    distance = float(np.percentile(sample, 35)) if len(sample) else _USUAL_DISTANCE
    lens = frame.camera
    sides = np.array([lens.height / lens.fy, lens.width / lens.fx]) * distance * _PIXELS_PER_METRE
    zoom = min(np.sqrt(np.clip(sides.prod(), _MIN_PIXELS, _MAX_PIXELS) / sides.prod()), 1.5)
    cells = np.rint(sides * zoom / spec.COARSEST_STRIDE).clip(1, _MAX_SIDE // spec.COARSEST_STRIDE)
    rows, columns = (cells.astype(int) * spec.COARSEST_STRIDE).tolist()
    return rows, columns


def segmenter_inputs(frame: Frame, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The image, and the depth features, which are from -1 to 1."""
    image = resized(frame.color, columns * spec.IMAGE_STRIDE, rows * spec.IMAGE_STRIDE)
    share = resized((frame.depth > 0).astype(np.float32), columns, rows)
    depth, known = resized(frame.depth, columns, rows) / np.maximum(share, 1e-3), share > 0.4
    if not known.any():
        return image, np.zeros((rows, columns, spec.DEPTH_CHANNELS), np.float32)
    depth = np.log(filled(depth, known).clip(0.1, 10))
    focal = frame.camera.fx * columns / frame.camera.width
    # In the logarithm of depth, a slope per pixel times the focal length is the surface's own slope.
    slopes = [cv2.Sobel(depth, -1, dx, 1 - dx, ksize=1, borderType=cv2.BORDER_REPLICATE) * (focal / 5) for dx in (1, 0)]
    heights = [(depth - cv2.blur(depth, (side, side))) * (focal / gentle) for side, gentle in ((7, 3), (31, 12))]
    pixel_size = depth - float(np.log(focal / _PIXELS_PER_METRE))
    channels = [channel / (1 + np.abs(channel)) * known for channel in (*slopes, *heights, pixel_size)]
    return image, cv2.merge([channel.astype(np.float32, copy=False) for channel in (*channels, known)])
