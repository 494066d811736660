"""Propose an instance mask for every object in a frame, whatever the object is."""

from dataclasses import dataclass

import numba
import numpy as np

from minimarket.core.frame import Frame
from minimarket.models.spotter.spec import FOREGROUND
from minimarket.pipeline.spotter.clustering import cluster
from minimarket.pipeline.spotter.preprocess import output_size, segmenter_inputs
from minimarket.pipeline.spotter.runtime import Network

_MIN_AREA = 14
"""Of an instance, in pixels of the segmenter's output."""
_SURE = 4.0
"""Log-odds are clipped to this before they are interpolated, so that a sure side does not push the edge over."""


@dataclass(frozen=True)
class Proposals:
    labels: np.ndarray
    """H×W int16 at the frame's size: 0 for the background, and each instance's number, from 1."""
    objectness: np.ndarray
    """By label, from 0 to 1: the mean chance that its pixels show an object. The background's is 0."""

    def __len__(self) -> int:
        return len(self.objectness) - 1


def propose(frame: Frame, segmenter: Network) -> Proposals:
    image, depth_features = segmenter_inputs(frame, *output_size(frame))
    dense = np.ascontiguousarray(segmenter(image[None], depth_features[None])[0])
    return decode(dense, frame.camera.width, frame.camera.height)


def decode(dense: np.ndarray, width: int, height: int) -> Proposals:
    """The proposals in the segmenter's C×h×w output, for a frame of that size."""
    instances = cluster(dense) + 1
    inside = instances > 0
    areas = np.bincount(instances[inside], minlength=instances.max() + 1)
    chances = np.bincount(instances[inside], 1 / (1 + np.exp(-dense[FOREGROUND][inside])), len(areas))
    kept = areas >= _MIN_AREA
    numbers = (kept.cumsum() * kept).astype(np.int16)
    labels = _upsampled(numbers[instances], dense[FOREGROUND].clip(-_SURE, _SURE), width, height)
    return Proposals(labels, np.append(0, chances[kept] / areas[kept]).astype(np.float32))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _upsampled(coarse: np.ndarray, foreground: np.ndarray, width: int, height: int) -> np.ndarray:
    """The foreground's log-odds are smooth, so interpolating them places its edge within a pixel."""
    rows, columns = coarse.shape
    labels, line = np.zeros((height, width), np.int16), np.empty(columns, np.float32)
    for row in range(height):
        down = min(max((row + 0.5) * rows / height - 0.5, 0), rows - 1.001)
        y = int(down)
        v = down - y
        for x in range(columns):
            line[x] = foreground[y, x] * (1 - v) + foreground[y + 1, x] * v
        for column in range(width):
            across = min(max((column + 0.5) * (columns / width) - 0.5, 0), columns - 1.001)
            x = int(across)
            u = across - x
            if line[x] * (1 - u) + line[x + 1] * u <= 0:
                continue
            corners = (coarse[y, x], coarse[y, x + 1], coarse[y + 1, x], coarse[y + 1, x + 1])
            shares, most = ((1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v), 0.0
            for label in corners:
                share = 0.0
                for corner in range(4):
                    share += shares[corner] * (corners[corner] == label)
                if label and share > most:
                    labels[row, column], most = label, share
                    if share > 0.5:
                        break
    return labels
