"""Images and clouds of an item, small enough to send to a page."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
from fastapi import Response

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, read_json
from minimarket.core.pictures import encode_picture, read_color, read_values
from minimarket.dataset.fuse import fused_cloud
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import RECORD, InsideItem, View
from minimarket.dataset.verify import damage
from minimarket.pipeline.drawing import BACKDROP, as_picture

MOST_POINTS = 200_000
_FUSED_VIEWS = 48
_THUMBNAIL = (300, 240)


class PictureFiles(msgspec.Struct, gc=False):
    color: InsideItem
    mask: InsideItem


class _Glimpse(msgspec.Struct, gc=False):
    pose: tuple[msgspec.Raw, ...] | None = None
    level: float | None = None
    stance: int = 1
    picture: PictureFiles | None = None


class _Glimpses(msgspec.Struct):
    format: int = FORMAT
    views: list[_Glimpse] = []


def bright_pictures(folder: Path) -> list[PictureFiles]:
    """Of `Item.brightest`. Leaving the record's matrices unparsed saves two thirds of the time."""
    record: Any = read_json(folder / RECORD, _Glimpses) if (folder / RECORD).is_file() else _Glimpses()
    views: list[Any] = Item(folder, record).brightest()
    return [view.picture for view in views if view.picture]


def fused(item: Item, pose: int) -> Cloud:
    """Without the views that are damaged, which the item's findings name."""
    try:
        return fused_cloud(item, pose=pose, most_views=_FUSED_VIEWS)
    except (MinimarketError, OSError):
        if not (views := item.brightest(pose)):
            raise
    if not (sound := [view for view in views if not damage(item, view)]):
        raise MinimarketError("None of the views that make its cloud can be read.")
    rest = Item(item.folder, msgspec.structs.replace(item.record, views=sound))
    return fused_cloud(rest, pose=pose, most_views=_FUSED_VIEWS)


def placed(item: Item, view: View) -> Cloud:
    cloud = item.read(view)
    return Cloud(moved(cloud.points, np.array(view.pose)), cloud.colors) if view.pose else cloud


def stored_image(folder: Path, file: str) -> Response:
    """Another lab's record, or a link among its files, may point at anything."""
    path = (folder / file).resolve()
    if path.suffix.lower() not in (".jpg", ".png"):
        raise MinimarketError(f"{folder / file}: is not a picture. Capture the item again.")
    return Response(path.read_bytes(), media_type="image/png" if path.suffix.lower() == ".png" else "image/jpeg")


@lru_cache(maxsize=2048)
def thumbnail(folder: Path, changed: tuple[int, ...]) -> bytes:
    """Blank if the item cannot be read, which its state says already."""
    picture: np.ndarray = np.full((1, 1, 3), BACKDROP, np.uint8)
    with suppress(MinimarketError, OSError):
        if pictures := bright_pictures(folder):
            # The longest JPEG has the most print on it, so it is most often the pack's front.
            some = pictures[:: len(pictures) // 40 | 1]
            best = max(some, key=lambda each: (folder / each.color).stat().st_size)
            picture, mask = read_color(folder / best.color), read_values(folder / best.mask)
            if mask.shape == picture.shape[:2]:
                picture = np.where(mask[..., None], picture, np.uint8(BACKDROP))
            if (scale := _THUMBNAIL[1] / len(picture)) < 1:
                picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        elif (item := open_item(folder)).views:
            picture = drawn(placed(item, item.views[0]))
    return encode_picture(picture, ".jpg", 85)


def drawn(cloud: Cloud) -> np.ndarray:
    cloud = _at_most(cloud, 20_000)
    return as_picture(cloud, np.zeros(len(cloud), np.uint8), _THUMBNAIL)[0]


def _at_most(cloud: Cloud, count: int) -> Cloud:
    return (
        cloud.select(np.random.default_rng(0).choice(len(cloud), count, replace=False)) if len(cloud) > count else cloud
    )


def packed(cloud: Cloud) -> bytes:
    """N×3 float32 metres, then N×4 bytes of colour as a canvas holds it."""
    cloud = _at_most(cloud, MOST_POINTS)
    colors = np.full((len(cloud), 4), 255, np.uint8)
    colors[:, :3] = 110 if cloud.colors is None else cloud.colors
    return cloud.points.astype("<f4").tobytes() + colors.tobytes()
