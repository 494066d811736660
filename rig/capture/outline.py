"""The item's mask in the colour picture: where it has depth, and where the picture is not the empty table's."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from minimarket.core.camera import moved
from minimarket.rig.capture.cutting import Cut, Cutter
from minimarket.rig.devices import Snapshot
from minimarket.rig.geometry import Box

_CHANGE = 14
_MARGIN = 8
_SMALLEST = 2e-4
"""The share of the picture that an item with no depth at all must fill."""


@dataclass(frozen=True)
class Outline:
    box: Box
    mask: np.ndarray
    """The size of `box`: 255 on the item."""
    touches_border: bool


def brightness(picture: np.ndarray, empty: np.ndarray, item: Box | None = None) -> float:
    """How bright the surroundings of the item are, as a factor on the empty table's picture."""
    stride = max(1, len(picture) // 24)
    now, then = (image[::stride, ::stride].sum(axis=2, dtype=np.float32) for image in (picture, empty))
    usable = (then > 30) & (then < 720)
    if item:
        outside = usable.copy()
        outside[tuple(slice(span.start // stride, span.stop // stride + 1) for span in item)] = False
        usable = outside if outside.sum() > 30 else usable
    return float(np.median(now[usable] / then[usable])) if usable.any() else float(now.mean() / max(then.mean(), 1))


def outline(cutter: Cutter, snapshot: Snapshot, cut: Cut) -> Outline | None:
    """None if the camera sees no item."""
    rows, columns = cutter.color_box
    empty, (height, width) = cutter.camera.empty.color, snapshot.color.shape[:2]
    if rows.start == rows.stop or columns.start == columns.stop:
        return None
    gain = np.float32(brightness(snapshot.color, empty))
    mask = _changed(snapshot.color, empty, gain, rows.start, rows.stop, columns.start, columns.stop)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    dots = np.clip(cut.pixels - (columns.start, rows.start), 0, (mask.shape[1] - 1, mask.shape[0] - 1))
    mask[dots[:, 1], dots[:, 0]] = 255
    found = _around(mask)
    if found is None:
        return None
    mask, dots = mask[found], dots - (found[1].start, found[0].start)
    reach = 2 * int(np.ceil(cutter.spacing / 2 + 0.25)) + 1
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8))

    count, parts = cv2.connectedComponents(mask)
    keep = np.zeros(count, np.uint8)
    if len(dots):
        keep[parts[dots[:, 1], dots[:, 0]]] = 255
    elif (areas := np.bincount(parts.ravel())[1:]).max() > _SMALLEST * height * width:
        keep[1 + areas.argmax()] = 255
    mask = keep.take(np.asarray(parts, np.int32))
    if (tight := _around(mask)) is None:
        return None
    mask = np.ascontiguousarray(mask[tight])
    top, left = rows.start + found[0].start + tight[0].start, columns.start + found[1].start + tight[1].start
    if len(dots):
        _fill_holes(mask, top, left, cutter, snapshot, float(cut.cloud.points[:, 2].mean()))
    box = slice(top, top + mask.shape[0]), slice(left, left + mask.shape[1])
    touches = (
        (top == 0 and mask[0].any())
        or (left == 0 and mask[:, 0].any())
        or (box[0].stop == height and mask[-1].any())
        or (box[1].stop == width and mask[:, -1].any())
    )
    return Outline(box, mask, bool(touches))


def _around(mask: np.ndarray) -> Box | None:
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return None
    return slice(max(top - _MARGIN, 0), top + height + _MARGIN), slice(max(left - _MARGIN, 0), left + width + _MARGIN)


def _fill_holes(mask: np.ndarray, top: int, left: int, cutter: Cutter, snapshot: Snapshot, distance: float) -> None:
    """Fill each hole, unless the depth camera sees the background through it, as through a handle."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    holes = cv2.drawContours(np.zeros_like(mask), contours, -1, [255], cv2.FILLED) - mask
    if (places := cv2.findNonZero(holes)) is None:
        return
    columns, rows = places.reshape(-1, 2).T
    which, optics = cv2.connectedComponents(holes)[1][rows, columns], snapshot.optics
    points = moved(optics.color.rays()[rows + top, columns + left] * distance, np.linalg.inv(optics.color_from_depth))
    x, y = (
        np.rint(optics.depth.project(points)).clip(0, (optics.depth.width - 1, optics.depth.height - 1)).astype(int).T
    )
    depth, behind = snapshot.depth[y, x] * optics.depth_scale, cutter.camera.empty.depth[y, x]
    through = (depth > 0) & (np.abs(depth - behind) < 0.01 * behind)
    solid = (np.bincount(which, through) < 0.3 * np.bincount(which))[which]
    mask[rows[solid], columns[solid]] = 255


@numba.njit(cache=True, nogil=True, fastmath=True)
def _changed(
    picture: np.ndarray, empty: np.ndarray, gain: np.float32, top: int, bottom: int, left: int, right: int
) -> np.ndarray:
    """Pixels that differ from the empty table's, other than by a shadow, which dims all channels alike."""
    changed = np.zeros((bottom - top, right - left), np.uint8)
    differs, gain_64 = np.empty(3 * (right - left), np.uint8), np.int32(64 * gain + 0.5)
    for row in range(top, bottom):
        now, then = picture[row].ravel()[3 * left : 3 * right], empty[row].ravel()[3 * left : 3 * right]
        for at in range(len(differs)):  # A loop of its own, which the processor does many at a time.
            differs[at] = abs(np.int32(now[at]) - np.minimum((np.int32(then[at]) * gain_64) >> 6, 255)) > _CHANGE
        for column in range(right - left):
            at = 3 * column
            if differs[at] | differs[at + 1] | differs[at + 2]:
                red = (now[at] + 4) / (gain * then[at] + 4)
                green = (now[at + 1] + 4) / (gain * then[at + 1] + 4)
                blue = (now[at + 2] + 4) / (gain * then[at + 2] + 4)
                least, most = min(red, green, blue), max(red, green, blue)
                if not (least > 0.5 and most < 1 and most - least < 0.09):
                    changed[row - top, column] = 255
    return changed
