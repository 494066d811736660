"""The Dataset page: every item, its clouds and pictures, and removal that can be undone."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np
from fastapi import APIRouter, Body, Response

from minimarket.console.replies import jpeg, readable, reply
from minimarket.console.shelf import Shelf, bright_pictures, caption, stamp
from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.pictures import encode_picture, read_color, read_values
from minimarket.dataset.fuse import fused_cloud
from minimarket.dataset.index import Listed
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.remove import Removed, remove_item, removed_items, restore_item
from minimarket.dataset.schema import SHEET, Matrix, View, stance_folder
from minimarket.pipeline.drawing import BACKDROP, as_picture

MOST_POINTS = 200_000
_FUSED_VIEWS = 48
_THUMBNAIL = (300, 240)

Text = Annotated[str, Body(embed=True)]


class _Line(msgspec.Struct, gc=False):
    caption: str
    flags: tuple[str, ...]
    pictured: bool
    eye: tuple[float, float, float] | None


def dataset_routes(shelf: Shelf) -> APIRouter:
    routes = APIRouter(prefix="/api/dataset")

    @routes.get("")
    def listing() -> Response:
        removed = [_removal(each) for each in removed_items(shelf.path)]
        return reply({"items": [_line(item) for item in shelf.read().values()], "removed": removed})

    @routes.get("/item")
    def details(folder: str) -> Response:
        item = shelf.open(folder)
        views = [
            _Line(caption(view), view.flags, view.picture is not None, view.pose and _place(view.pose))
            for view in item.views
        ]
        record, fusable = item.record, [pose for pose in item.stances if item.brightest(pose)]
        facts = {"code": record.code, "simulated": record.simulated, "complete": record.complete, "fusable": fusable}
        return reply(facts | {"folder": folder, "name": readable(item.name), "views": views})

    @routes.get("/thumbnail")
    def thumbnail(folder: str) -> Response:
        path = shelf.path / shelf.listed(folder).folder
        return Response(_thumbnail(path, stamp(path)), media_type="image/jpeg")

    @routes.get("/picture")
    def picture(folder: str, view: int) -> Response:
        item = shelf.open(folder)
        if stored := _view(item, view).picture:
            return _stored(item.folder, stored.color)
        return jpeg(_drawn(_placed(item, _view(item, view))))

    @routes.get("/contact-sheet")
    def contact_sheet(folder: str, pose: int = 1) -> Response:
        return _stored(stance_folder(shelf.path / shelf.listed(folder).folder, pose), SHEET)

    @routes.get("/cloud")
    def cloud(folder: str, view: int | None = None, pose: int = 1) -> Response:
        item = shelf.open(folder)
        if view is None:
            shown = fused_cloud(item, pose=pose, voxel=0.001, most_views=_FUSED_VIEWS)
        else:
            shown = _placed(item, _view(item, view))
        return Response(_packed(shown), media_type="application/octet-stream")

    @routes.post("/remove")
    def remove(folder: Text) -> Response:
        removed = remove_item(shelf.path, shelf.listed(folder).folder)
        shelf.revision += 1
        return reply(_removal(removed))

    @routes.post("/restore")
    def restore(ticket: Text) -> None:
        restore_item(shelf.path, ticket)
        shelf.revision += 1

    return routes


def _line(item: Listed) -> dict[str, Any]:
    texts = {"key": readable(item.key), "name": readable(item.name), "folder": readable(item.folder)}
    return texts | {"code": item.code, "state": item.state, "views": item.views, "simulated": item.simulated}


def _place(pose: Matrix) -> tuple[float, float, float]:
    return pose[0][3], pose[1][3], pose[2][3]


def _removal(removed: Removed) -> dict[str, Any]:
    return _line(removed.item) | {"ticket": removed.ticket}


def _view(item: Item, index: int) -> View:
    if not 0 <= index < len(item.views):
        raise MinimarketError(f"{item.name}: has no view {index + 1} any more. Open the item again.")
    return item.views[index]


def _placed(item: Item, view: View) -> Cloud:
    cloud = item.read(view)
    return Cloud(moved(cloud.points, np.array(view.pose)), cloud.colors) if view.pose else cloud


def _stored(folder: Path, file: str) -> Response:
    """Another lab's record, or a link among its files, may point at anything."""
    path = (folder / file).resolve()
    if path.suffix.lower() not in (".jpg", ".png"):
        raise MinimarketError(f"{folder / file}: is not a picture. Run `minimarket check`.")
    return Response(path.read_bytes(), media_type="image/png" if path.suffix.lower() == ".png" else "image/jpeg")


@lru_cache(maxsize=2048)
def _thumbnail(folder: Path, changed: tuple[int, int]) -> bytes:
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
        else:
            item = open_item(folder)
            picture = _drawn(_placed(item, _view(item, 0)))
    return encode_picture(picture, ".jpg", 85)


def _drawn(cloud: Cloud) -> np.ndarray:
    cloud = _at_most(cloud, 20_000)
    return as_picture(cloud, np.zeros(len(cloud), np.uint8), _THUMBNAIL)[0]


def _at_most(cloud: Cloud, count: int) -> Cloud:
    return (
        cloud.select(np.random.default_rng(0).choice(len(cloud), count, replace=False)) if len(cloud) > count else cloud
    )


def _packed(cloud: Cloud) -> bytes:
    """N×3 float32 metres, then N×4 bytes of colour as a canvas holds it."""
    cloud = _at_most(cloud, MOST_POINTS)
    colors = np.full((len(cloud), 4), 255, np.uint8)
    colors[:, :3] = 110 if cloud.colors is None else cloud.colors
    return cloud.points.astype("<f4").tobytes() + colors.tobytes()
