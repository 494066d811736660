"""Whether a frame's depth lies on its colour's pixels, judged by whether their edges coincide.

Depth that was never aligned is the depth lens's own picture: zoomed about the middle, and shifted by the parallax
between the lenses. It is refused only if some such mapping fits the colour's edges, and no mapping near to none does.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame

_SIDE = 320
"""Pixels along the longer side at which the pictures are compared."""
_JUMP = 0.03
"""The least step in depth that is an edge, as a share of the distance."""
_MOST_EDGES = 400
_FEWEST_EDGES = 100
_ZOOMS = np.geomspace(0.6, 1.9, 61)
"""Of the colour's focal length over the depth's. It is 1.6 on a D435, and 0.9 on a Kinect."""
_BASELINES = np.linspace(-0.07, 0.07, 29)
"""Metres between the lenses."""
_OFFSETS = np.arange(-6, 7, 2)
"""Pixels between the principal points."""
_SLACK = 3
"""Pixels by which aligned depth may miss: stereo fattens near things, and calibrations drift."""


_ALIGNED_FIT = 0.12
"""The mean edge response above which depth is on the colour. Chance gives under 0.07, and real frames about 0.25."""
_OTHER_FIT = 0.14
"""The least at which another mapping is believed. The best of the false ones gives under 0.1."""
_BETTER_FIT = 2.5
"""How many times as well it must fit. On real aligned frames the best has under twice."""
_SATURATION = (1 - np.exp(-np.arange(256) / 60)).astype(np.float32)
"""So that one glaring edge counts no more than a clear one."""
_DIRECTIONS = 4
_HOLE = 15
"""Pixels of stereo shadow that may lie between an edge's two sides."""


@dataclass(frozen=True)
class _Edges:
    """Points on the near side of steps in depth, in pixels from the principal point."""

    x: np.ndarray
    y: np.ndarray
    parallax: np.ndarray
    """Pixels for each metre of baseline."""
    direction: np.ndarray

    def half(self, which: int) -> "_Edges":
        return _Edges(*(values[which::2] for values in (self.x, self.y, self.parallax, self.direction)))


def refuse_unaligned(frame: Frame) -> None:
    """Raise on clear evidence only. A frame that is plainly aligned takes a few milliseconds, and a doubtful one 40."""
    height, width = frame.depth.shape
    if (stride := max(height, width) / _SIDE) < 1 or min(height, width) < 8 * stride:
        return
    lens = frame.camera.resized(round(width / stride), round(height / stride))
    size = lens.width, lens.height
    if (edges := _depth_edges(cv2.resize(frame.depth, size, interpolation=cv2.INTER_NEAREST), lens)) is None:
        return
    twice = cv2.resize(frame.color, (2 * lens.width, 2 * lens.height), interpolation=cv2.INTER_LINEAR)
    response = _color_edges(cv2.resize(twice, size, interpolation=cv2.INTER_AREA))
    near = np.arange(-_SLACK, _SLACK + 1)
    as_is = _best_fit(edges, response, lens, np.ones(1), np.zeros((1, 2)), near)[0]
    if as_is > _ALIGNED_FIT:
        return
    baselines = np.outer(_BASELINES, (1, 0) if width >= height else (0, 1))
    # The search meets thousands of chance fits, so it is made on half of the edges and judged on the other half.
    _, zoom, baseline = _best_fit(edges.half(0), response, lens, _ZOOMS, baselines, _OFFSETS)
    zooms = zoom * np.array([0.99, 1, 1.01])
    other = _best_fit(edges.half(1), response, lens, zooms, baseline[None], np.arange(-7, 8))[0]
    if other > max(_OTHER_FIT, _BETTER_FIT * as_is):
        raise MinimarketError(
            "the depth is not aligned to the colour: its edges fit the colour's only when zoomed or shifted. "
            "Align it, as with rs.align(rs.stream.color) or ROS's aligned_depth_to_color, "
            "and give the colour's intrinsics."
        )


def _depth_edges(depth: np.ndarray, lens: Pinhole) -> _Edges | None:
    filled = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((_HOLE, _HOLE), np.uint8)))
    beyond = cv2.dilate(filled, np.ones((3, 3), np.uint8))
    steps = np.flatnonzero((beyond > depth * (1 + _JUMP)) & (depth > 0))
    rows, columns = np.divmod(np.random.default_rng(0).permutation(steps)[: 8 * _MOST_EDGES], lens.width)

    def around(picture: np.ndarray, right: np.ndarray | int, down: np.ndarray | int) -> np.ndarray:
        return picture[(rows + down).clip(0, lens.height - 1), (columns + right).clip(0, lens.width - 1)]

    smooth = cv2.blur(np.where(filled > 0, filled, beyond), (3, 3))
    angle = np.arctan2(around(smooth, 0, 1) - around(smooth, 0, -1), around(smooth, 1, 0) - around(smooth, -1, 0))
    back = [np.rint(-(_HOLE // 2 + 2) * part(angle)).astype(int) for part in (np.cos, np.sin)]
    here, behind = around(depth, 0, 0), around(depth, *back)
    # A surface that recedes steeply seems to step too, wherever it has a hole.
    is_step = (behind > 0) & (around(beyond, 0, 0) - here > _JUMP * here + np.abs(here - behind))
    if len(kept := np.flatnonzero(is_step)[:_MOST_EDGES]) < _FEWEST_EDGES:
        return None
    direction = np.rint(angle[kept] / np.pi * _DIRECTIONS).astype(int) % _DIRECTIONS
    return _Edges(columns[kept] - lens.cx, rows[kept] - lens.cy, lens.fx / here[kept], direction)


def _color_edges(color: np.ndarray) -> np.ndarray:
    """For each direction, how far the contrast across it stands above that of the surroundings, from -1 to 1."""
    smooth = cv2.GaussianBlur(color, (3, 3), 0)
    across, down = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    slopes = (across, 1.0), (cv2.add(across, down), 0.7), (down, 1.0), (cv2.subtract(down, across), 0.7)
    responses = []
    for slope, scale in slopes:
        red, green, blue = cv2.split(cv2.convertScaleAbs(slope, alpha=scale))
        contrast = cv2.max(cv2.max(red, green), blue)
        strength = cv2.LUT(contrast, _SATURATION)
        responses.append(cv2.subtract(strength, cv2.blur(strength, (21, 21))))
    return np.stack(responses)


def _best_fit(
    edges: _Edges, response: np.ndarray, lens: Pinhole, zooms: np.ndarray, baselines: np.ndarray, offsets: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The highest mean response over all of these mappings, with its zoom and baseline."""
    padded = np.pad(response, ((0, 0), (1, 1), (1, 1))).ravel()
    best = -np.inf, 1.0, baselines[0]
    for zoom in zooms:
        x = np.rint(zoom * edges.x + baselines[:, :1] * edges.parallax + lens.cx).astype(np.int32)
        y = np.rint(zoom * edges.y + baselines[:, 1:] * edges.parallax + lens.cy).astype(np.int32)
        columns = (x[:, None, None] + offsets[:, None, None]).clip(-1, lens.width) + 1
        rows = (y[:, None, None] + offsets[:, None]).clip(-1, lens.height) + 1
        inside = ((x >= 0) & (x < lens.width) & (y >= 0) & (y < lens.height)).sum(axis=1)
        sums = padded.take((edges.direction * (lens.height + 2) + rows) * (lens.width + 2) + columns).sum(axis=-1)
        fits = sums.max(axis=(1, 2)) / np.maximum(inside, len(edges.x) / 3)
        if fits.max() > best[0]:
            best = float(fits.max()), zoom, baselines[fits.argmax()]
    return best
