"""Pictures of clouds, and of what was found in them."""

import colorsys
from collections.abc import Mapping

import cv2
import numpy as np

from minimarket.core.camera import look_at
from minimarket.core.cloud import Cloud
from minimarket.pipeline.density import spacing

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BACKDROP = 235
_PLAIN = 150


def as_picture(cloud: Cloud, labels: np.ndarray, size: tuple[int, int] = (640, 480)) -> tuple[np.ndarray, np.ndarray]:
    """H×W×3 colours and H×W labels: an organised cloud's own pixels, or any other drawn at `size`."""
    colors = np.full((len(cloud), 3), _PLAIN, np.uint8) if cloud.colors is None else cloud.colors
    if cloud.grid:
        return colors.reshape(*cloud.grid, 3), labels.reshape(cloud.grid)
    picture = np.full((size[1], size[0], 3), _BACKDROP, np.uint8)
    shown = np.zeros(picture.shape[:2], labels.dtype)
    if len(real := np.flatnonzero(cloud.measured())):
        nearest = _nearest_points(cloud.points.take(real, axis=0), *size)
        seen = real[nearest[nearest >= 0]]
        picture[nearest >= 0], shown[nearest >= 0] = colors[seen], labels[seen]
    return picture, shown


def _nearest_points(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """H×W: the point that each pixel shows, or -1."""
    step = len(points) // 4096 + 1
    x, y, z = points.T
    if (z[::step] > np.maximum(0.15, np.hypot(x[::step], y[::step]) / 2)).mean() > 0.98:  # In a camera's frame.
        flat = points[:, :2] / np.maximum(z, 0.01)[:, None]
    else:
        points = points @ _best_side(points[::step])
        flat, z = points[:, :2], points[:, 2]
    low, high = np.quantile(flat[::step], [0.002, 0.998], axis=0)
    scale = 0.94 * (np.array([width, height]) / np.maximum(high - low, 1e-6)).min()
    column, row = ((flat - (low + high) / 2) * scale + (width / 2, height / 2)).T
    inside = np.flatnonzero((column >= 0) & (column < width) & (row >= 0) & (row < height))
    far_first = inside[np.argsort(-z[inside])]
    ranks = np.zeros((height, width), np.float32)
    ranks[row[far_first].astype(np.int64), column[far_first].astype(np.int64)] = np.arange(len(inside)) + 1
    # Points are drawn as squares, larger where there are few, and the nearest wins.
    apart = np.nan_to_num(spacing(np.pad(flat[:: (every := len(flat) // 20_000 + 1)], ((0, 0), (0, 1))))) / every**0.5
    side = int(np.clip(np.ceil(1.3 * scale * apart), 2, 12))
    drawn = cv2.dilate(ranks, np.ones((side, side), np.uint8))
    return np.append(-1, far_first)[drawn.astype(np.int64).clip(max=len(inside))]


def _best_side(points: np.ndarray) -> np.ndarray:
    """The rotation, into a camera's axes, that shows the most of a z-up cloud."""
    cell = max(float(points.std(axis=0).max()), 1e-6) / 12
    sides = [look_at(np.array([np.sin(a), -np.cos(a), 0.5]), np.zeros(3))[:3, :3] for a in np.arange(8) * np.pi / 4]
    best = max(sides, key=lambda side: len(np.unique((points @ side[:, :2] // cell) @ (1, 1j))))
    return best.astype(points.dtype)


def label_color(label: int) -> tuple[int, ...]:
    """Bright, and far in hue from the labels next to it."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618 * (label - 1)) % 1, 0.85, 1))


def _shortened(caption: str, room: float) -> str:
    width = cv2.getTextSize(caption, _FONT, 0.45, 1)[0][0]
    return caption if width <= room else caption[: int(len(caption) * room / width)]


def annotate(color: np.ndarray, labels: np.ndarray, captions: Mapping[int, str]) -> np.ndarray:
    """A copy of the picture with each of the `captions`' labels tinted, outlined and named."""
    picture = np.array(color, order="C")
    zoom = max(1.0, picture.shape[1] / 800)
    places = {}
    labels = labels.astype(np.uint8 if max(captions, default=0) < 256 else np.int32, copy=False)
    for label in captions:
        mask = (labels == label).view(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        if width:
            window = np.s_[top : top + height, left : left + width]
            tint = np.column_stack([0.6 * np.eye(3), 0.4 * np.array(label_color(label))])
            cv2.copyTo(cv2.transform(picture[window], tint), mask[window], picture[window])
            outlines, _ = cv2.findContours(mask[window], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))
            cv2.drawContours(picture, outlines, -1, label_color(label), round(2 * zoom))
            places[label] = left, top
    for label, (left, top) in places.items():
        # In a row of things, a caption ends where the next begins.
        beside = [x - left - 4 for x, y in places.values() if x > left and abs(y - top) < 18 * zoom]
        caption = _shortened(captions[label], max(min(beside, default=np.inf), 30 * zoom) / zoom)
        (width, height), below = cv2.getTextSize(caption, _FONT, 0.45 * zoom, 1)
        left, top = max(0, min(left, picture.shape[1] - width - 4)), max(top, height + below + 2)
        cv2.rectangle(picture, (left, top - height - below - 2), (left + width + 4, top), label_color(label), -1)
        cv2.putText(picture, caption, (left + 2, top - below), _FONT, 0.45 * zoom, (0, 0, 0), 1, cv2.LINE_AA)
    return picture
