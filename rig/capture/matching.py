"""Comparing what the cameras see now with saved views: is it the same item, and how is it turned?"""

import io
from collections.abc import Iterable

import cv2
import numpy as np
from PIL import Image

from minimarket.core.camera import moved, spin
from minimarket.core.pictures import encode_picture
from minimarket.dataset.item import Item
from minimarket.dataset.schema import Picture, View
from minimarket.dataset.sharing import without_backdrop
from minimarket.rig.devices import Snapshot

FINE_TURNS = np.linspace(-4, 4, 81)

_SLACK = 0.0006
"""Metres by which the item may shift and still be in the same place."""
_DIFFERENT = 16
_DIFFERENT_SHARE = 0.015


def looks_the_same(item: Item, view: View, snapshot: Snapshot, tolerance: float) -> bool:
    """Whether a camera sees what it saw in `view`, if the table may be `tolerance` degrees off.

    Pictures are compared, not points, since black and clear items have those too.
    """
    if view.picture is None or view.pose is None:
        return True
    crop, lens = view.picture.camera, snapshot.optics.color
    now, then = _softened(item, view.picture, snapshot)
    on_item = cv2.dilate(item.mask(view.picture), np.ones((5, 5), np.uint8)) > 0
    gain = np.clip(cv2.mean(then)[1] / max(cv2.mean(now)[1], 1), 0.85, 1.18)
    distance = np.linalg.norm(np.array(view.pose)[:3, 3])
    reach = int(_SLACK * lens.fx / distance + np.radians(tolerance) * crop.width / 2 + 0.5)
    around = np.ones((2 * reach + 1,) * 2, np.uint8)
    now = cv2.convertScaleAbs(now, alpha=gain)
    beyond = cv2.max(cv2.subtract(now, cv2.dilate(then, around)), cv2.subtract(cv2.erode(then, around), now))
    differs = cv2.inRange(beyond, np.zeros(3), np.full(3, float(_DIFFERENT))) == 0
    return bool(np.count_nonzero(differs & on_item) < _DIFFERENT_SHARE * np.count_nonzero(on_item))


def misfits(item: Item, view: View, snapshot: Snapshot) -> np.ndarray:
    """For each of FINE_TURNS, how badly the snapshot fits `view` if the item has turned that much further."""
    points = item.read(view).points
    if view.picture is None or view.pose is None or not len(points):
        return np.zeros(len(FINE_TURNS))
    crop, pose = view.picture.camera, np.array(view.pose)
    on_table = moved(points[:: len(points) // 3000 + 1], pose)
    to_picture = np.array(view.picture.from_view) @ np.linalg.inv(pose)

    def colors(picture: np.ndarray, turns: Iterable[float]) -> np.ndarray:
        places = crop.project(np.stack([moved(on_table, to_picture @ spin(turn)) for turn in turns]))
        return cv2.remap(picture, places.astype(np.float32), None, cv2.INTER_LINEAR).astype(np.float32)

    now, then = _softened(item, view.picture, snapshot)
    return np.minimum((colors(now, FINE_TURNS) - colors(then, [0])) ** 2, 40**2).mean(axis=(1, 2))


def _softened(item: Item, picture: Picture, snapshot: Snapshot) -> list[np.ndarray]:
    """The same crop now and as saved, with the same JPEG artefacts, and blurred so that noise does not count."""
    crop, lens = picture.camera, snapshot.optics.color
    left, top = round(lens.cx - crop.cx), round(lens.cy - crop.cy)
    now = snapshot.color[top : top + crop.height, left : left + crop.width]
    seen = encode_picture(without_backdrop(now, item.mask(picture)) if picture.masked else now, ".jpg")
    both = np.asarray(Image.open(io.BytesIO(seen))), item.color(picture)
    return [cv2.GaussianBlur(one, (0, 0), max(0.7, lens.fx / 750)) for one in both]
