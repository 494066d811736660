"""The Dataset page's routes: every item, its clouds and images, and the changes that can be made to it."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from fastapi import APIRouter, Response

from minimarket.console import previews
from minimarket.console.dataset_cache import DatasetCache, caption, item_stamp
from minimarket.console.integrity import Integrity, Problem, as_problem
from minimarket.console.jobs import Job, Jobs
from minimarket.console.replies import Flag, Number, Question, Text, jpeg, reply
from minimarket.console.scans import split_scan
from minimarket.console.wording import counted, readable
from minimarket.core.errors import MinimarketError
from minimarket.core.replace import REMOVED, previous
from minimarket.dataset.check import check
from minimarket.dataset.index import Listed
from minimarket.dataset.item import Item
from minimarket.dataset.remove import (
    Removed,
    remove_damaged_views,
    remove_item,
    removed_items,
    restore_item,
    restore_pose,
)
from minimarket.dataset.rename import rename_item
from minimarket.dataset.schema import SHEET, Matrix, View, stance_folder


class _ViewLine(msgspec.Struct, gc=False):
    caption: str
    flags: tuple[str, ...]
    has_image: bool
    eye: tuple[float, float, float] | None


def item_lines(dataset: DatasetCache, integrity: Integrity) -> list[dict[str, Any]]:
    """A line for each item, whose `state` may also be `unchecked`, `damaged` or `duplicate`."""
    items, lines = dataset.read(), []
    copies = Counter(item.key for item in items.values())
    for folder, item in items.items():
        state, path = str(item.state), dataset.path / item.folder
        if copies[item.key] > 1:
            state = "duplicate"
        elif item.finished and (problems := integrity.known(folder, path)) is None:
            state = "unchecked"
        elif item.finished and not all(problem.harmless for problem in problems or ()):
            state = "damaged"
        lines.append(_line(item) | {"state": state, "stamp": _short_stamp(path)})
    return lines


def dataset_routes(dataset: DatasetCache, integrity: Integrity, jobs: Jobs) -> APIRouter:
    routes = APIRouter(prefix="/api/dataset")

    def removal(ticket: str) -> Removed:
        if found := next((each for each in removed_items(dataset.path) if each.ticket == ticket), None):
            return found
        raise MinimarketError("That one is no longer under Removed. It may have been restored.")

    @routes.get("")
    def listing() -> Response:
        removed = [_removal(each) for each in removed_items(dataset.path)]
        return reply({"items": item_lines(dataset, integrity), "removed": removed})

    @routes.get("/scanned")
    def scanned(text: str, burst: str = "") -> Response:
        """The code that was scanned into the search field, if one was."""
        with suppress(MinimarketError):
            return reply(split_scan(text, burst, dataset.names())[1])
        return reply(None)

    @routes.get("/item")
    def details(folder: str) -> Response:
        listed, views, fusable = dataset.listed(folder), [], []
        with suppress(MinimarketError):  # Its problems say why.
            item = dataset.open(folder)
            views = [
                _ViewLine(caption(view), view.flags, view.picture is not None, view.pose and _eye(view.pose))
                for view in item.views
            ]
            fusable = [pose for pose in item.stances if item.brightest(pose)]
        retaken = [pose for pose in fusable[1:] if _has_earlier(stance_folder(dataset.folder(folder), pose))]
        facts = {"views": views, "fusable": fusable, "retaken": retaken, "stamp": _short_stamp(dataset.folder(folder))}
        return reply(_line(dataset.read().get(folder, listed)) | facts)

    @routes.get("/problems")
    def problems(folder: str) -> Response:
        own = dataset.listed(folder)
        twins = [name for name, item in dataset.read().items() if item.key == own.key and name != folder]
        advice = "Remove one of the two, or rename one with its right barcode."
        doubles = [Problem(folder, "duplicate", f"The folder {twin} has the same barcode. {advice}") for twin in twins]
        return reply([*doubles, *integrity.problems(folder)])

    @routes.get("/thumbnail")
    def thumbnail(folder: str = "", ticket: str = "") -> Response:
        path = dataset.path / REMOVED / ticket / removal(ticket).item.folder if ticket else dataset.folder(folder)
        return Response(previews.thumbnail(path, item_stamp(path)), media_type="image/jpeg")

    @routes.get("/image")
    def image(folder: str, view: int) -> Response:
        item = dataset.open(folder)
        if stored := _view(item, view).picture:
            return previews.stored_image(item.folder, stored.color)
        return jpeg(previews.drawn(previews.placed(item, _view(item, view))))

    @routes.get("/contact-sheet")
    def contact_sheet(folder: str, pose: int = 1) -> Response:
        return previews.stored_image(stance_folder(dataset.folder(folder), pose), SHEET)

    @routes.get("/cloud")
    def cloud(folder: str, view: int | None = None, pose: int = 1) -> Response:
        item = dataset.open(folder)
        shown = previews.fused(item, pose) if view is None else previews.placed(item, _view(item, view))
        return Response(previews.packed(shown), media_type="application/octet-stream")

    @routes.post("/remove")
    def remove(folder: Text) -> Response:
        removed = remove_item(dataset.path, dataset.listed(folder).folder)
        dataset.changed()
        return reply(_removal(removed))

    @routes.post("/restore")
    def restore(ticket: Text, swap: Flag = False) -> None:
        old = removal(ticket).item
        if not swap and (new := next((item for item in dataset.read().values() if item.key == old.key), None)):
            raise Question(
                f"The dataset has {new.name} again, with {counted(new.views, 'view')}. Swap it for the removed one, "
                f"which has {counted(old.views, 'view')}? It is then kept under Removed in its turn.",
                {"Swap them": {"swap": True}},
            )
        restore_item(dataset.path, ticket, swap=swap)
        dataset.changed()

    @routes.post("/swap-pose")
    def swap_pose(folder: Text, pose: Number) -> None:
        restore_pose(dataset.path, dataset.listed(folder).folder, pose)
        dataset.changed()

    @routes.post("/rename")
    def rename(folder: Text, name: Text, code: Text = "") -> Response:
        item = dataset.listed(folder)
        name, scanned_code = split_scan(name, "", dataset.names())
        if scanned_code or not name:
            raise MinimarketError("Give the item a name in words. Its barcode has a field of its own.")
        is_misnamed = any(
            problem.kind == "misnamed" for problem in integrity.known(folder, dataset.folder(folder)) or ()
        )
        new_code = code if code.strip() and (code != item.code or is_misnamed) else None
        renamed = rename_item(dataset.path, item.folder, name=name, code=new_code)
        dataset.changed()
        return reply(_line(renamed))

    @routes.post("/repair")
    def repair(folder: Text) -> Response:
        dropped = remove_damaged_views(dataset.path, dataset.listed(folder).folder)
        dataset.changed()
        return reply(len(dropped))

    @routes.post("/check")
    def check_all() -> None:
        def work(job: Job) -> dict[str, Any]:
            checked = check(dataset.path, job.progress)
            found = [as_problem(finding) for finding in checked.findings]
            for problem in found:
                integrity.forget(problem.folder)
            stamps = {line["folder"]: line["stamp"] for line in item_lines(dataset, integrity)}
            counts = {"when": datetime.now(UTC), "items": checked.items, "views": checked.views}
            return counts | {"problems": found, "stamps": {each.folder: stamps.get(each.folder) for each in found}}

        if not dataset.read():
            raise MinimarketError("The dataset has no items yet, so there is nothing to check.")
        jobs.start("check", work)

    return routes


def _line(item: Listed) -> dict[str, Any]:
    texts = {"key": readable(item.key), "name": readable(item.name), "folder": readable(item.folder)}
    return texts | {"code": item.code, "state": item.state, "views": item.views, "simulated": item.simulated}


def _short_stamp(folder: Path) -> int:
    return hash(item_stamp(folder)) % 2**32


def _has_earlier(pose_folder: Path) -> bool:
    try:
        return bool(previous(pose_folder))
    except MinimarketError:
        return False


def _eye(pose: Matrix) -> tuple[float, float, float]:
    return pose[0][3], pose[1][3], pose[2][3]


def _removal(removed: Removed) -> dict[str, Any]:
    when = None
    with suppress(ValueError):  # Somebody may have named the folder otherwise.
        when = datetime.strptime(removed.ticket[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return _line(removed.item) | {"ticket": removed.ticket, "when": when}


def _view(item: Item, index: int) -> View:
    if not 0 <= index < len(item.views):
        raise MinimarketError(f"{item.name}: has no view {index + 1} any more. Open the item again.")
    return item.views[index]
