"""Pictures of clouds, and of what was found in them."""

import colorsys
from collections.abc import Mapping

import cv2
import numpy as np

from minimarket.core.camera import Pinhole, look_at
from minimarket.core.cloud import Cloud
from minimarket.pipeline.density import spacing
from minimarket.pipeline.detection import BOX_EDGES

BACKDROP = 235

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PLAIN = 150
_NEAREST_CORNER = 0.02
"""Metres."""
_POINTS_A_PIXEL = 2
_NUMBERS = 2**28


def as_picture(cloud: Cloud, labels: np.ndarray, size: tuple[int, int] = (640, 480)) -> tuple[np.ndarray, np.ndarray]:
    """H×W×3 colours and H×W labels: an organised cloud's own pixels, or any other drawn at `size`."""
    colors = np.full((len(cloud), 3), _PLAIN, np.uint8) if cloud.colors is None else cloud.colors
    if cloud.grid:
        return colors.reshape(*cloud.grid, 3), labels.reshape(cloud.grid)
    backdrop = np.full((size[1], size[0], 3), BACKDROP, np.uint8)
    step = len(cloud) // (_POINTS_A_PIXEL * size[0] * size[1]) + 1
    if not len(real := np.flatnonzero(Cloud(cloud.points[::step]).measured()) * step):
        return backdrop, np.zeros(size[::-1], labels.dtype)
    nearest = _nearest_points(cloud.points.take(real, axis=0), *size)
    seen, covered = real.take(nearest), nearest >= 0
    return cv2.copyTo(colors.take(seen, axis=0), covered.view(np.uint8), backdrop), labels.take(seen) * covered


def _nearest_points(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """H×W: the point that each pixel shows, or -1."""
    step = len(points) // 4096 + 1
    x, y, z = points.T
    if (z[::step] < -0.15).mean() > 0.98:  # The RealSense Viewer has y up and z backward.
        y, z = -y, -z
    if (z[::step] > np.maximum(0.15, np.hypot(x[::step], y[::step]) / 2)).mean() > 0.98:  # In a camera's frame.
        flat = np.array([x, y]) / np.maximum(z, 0.01)
    else:
        turned = _best_side(points[::step]).T @ points.T
        flat, z = turned[:2], turned[2]
    (left, right), (top, bottom) = np.quantile(flat[:, ::step], [0.002, 0.998], axis=1).T.tolist()
    scale = 0.94 * min(width / max(right - left, 1e-6), height / max(bottom - top, 1e-6))
    column, row = (
        (flat[0] - (left + right) / 2) * scale + width / 2,
        (flat[1] - (top + bottom) / 2) * scale + height / 2,
    )
    inside = np.flatnonzero((column >= 0) & (column < width) & (row >= 0) & (row < height))
    # A key holds a point's nearness above its number, so the largest at a pixel wins with no sorting.
    nearness = np.rint(2**24 / (1 + z[inside] - z.min()))
    keys, pixels = np.zeros(height * width), row[inside].astype(np.int64) * width + column[inside].astype(np.int64)
    np.maximum.at(keys, pixels, nearness * _NUMBERS + (inside + 1))
    # Points are drawn as squares, larger where there are few.
    every = len(points) // 20_000 + 1
    apart = np.nan_to_num(spacing(flat[:, ::every].T)) / every**0.5
    side = int(np.clip(np.ceil(1.3 * scale * apart), 2, 12))
    drawn = cv2.dilate(keys.reshape(height, width), np.ones((side, side), np.uint8))
    return (drawn.astype(np.int64) & (_NUMBERS - 1)) - 1


def _best_side(points: np.ndarray) -> np.ndarray:
    """The rotation, into a camera's axes, that shows the most of a z-up cloud."""
    cell = max(float(points.std(axis=0).max()), 1e-6) / 12
    sides = [look_at(np.array([np.sin(a), -np.cos(a), 0.5]), np.zeros(3))[:3, :3] for a in np.arange(8) * np.pi / 4]
    best = max(sides, key=lambda side: len(np.unique((points @ side[:, :2] // cell) @ (1, 1j))))
    return best.astype(points.dtype)


def label_color(label: int) -> tuple[int, ...]:
    """Bright, and far in hue from the labels next to it."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618 * (label - 1)) % 1, 0.85, 1))


def draw_box(image: np.ndarray, corners: np.ndarray, camera: Pinhole, label: int) -> None:
    """Draw a box's edges into the image. `corners` is 8×3 in the camera's frame."""
    if corners[:, 2].min() > _NEAREST_CORNER:
        lines = np.rint(camera.project(corners)).clip(-1e4, 1e4).astype(np.int32)[np.array(BOX_EDGES)]
        cv2.polylines(image, list(lines), False, label_color(label), max(1, image.shape[1] // 800), cv2.LINE_AA)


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
