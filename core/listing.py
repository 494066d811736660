"""A line for each item of a dataset, without building its thousands of views."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from minimarket.core.code import as_code, parse_code
from minimarket.core.dataset import RECORD, InsideItem, finished_items, item_folders, open_dataset, open_item
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, own_name, read_json, visible, write_bytes

_MEMORY = ".listing.json"


class Listed(msgspec.Struct, frozen=True):
    key: str
    name: str
    folder: str
    """Its name in the dataset."""
    state: Literal["complete", "flagged", "unfinished", "unreadable"]
    code: str | None = None
    views: int = 0
    flagged: int = 0
    poses: int = 1
    points: int | None = None
    cameras: int | None = None
    steps: int | None = None
    levels: int | None = None
    simulated: bool | None = None
    picture: InsideItem | None = None
    """A bright JPEG of the item, from its folder. Views that came with no pictures have none."""

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "flagged")


class _Picture(msgspec.Struct, gc=False):
    color: str


class _View(msgspec.Struct, gc=False):
    camera: str | None = None
    step: int | None = None
    level: float | None = None
    stance: int = 1
    points: int | None = None
    picture: _Picture | None = None
    flags: tuple[str, ...] = ()


class _Head(msgspec.Struct):
    format: int = FORMAT
    code: str | None = None
    complete: bool = True


class _Record(_Head):
    name: str = ""
    simulated: bool | None = None
    views: list[_View] = []


class _Memory(msgspec.Struct):
    format: int = FORMAT
    items: dict[str, tuple[list[int], Listed]] = {}


def list_items(dataset: PathLike, remember: bool = False) -> list[Listed]:
    """A dataset's items by folder name; none if there is no such folder yet.

    With `remember`, a hidden file in the dataset keeps the lines, and later calls read only the items that changed.
    """
    dataset, before, now = Path(dataset), _Memory(), _Memory()
    if not dataset.exists():
        return []
    with suppress(MinimarketError, OSError):
        before = read_json(dataset / _MEMORY, _Memory)
    for folder in visible(dataset):
        if stamp := _stamp(folder):
            known = before.items.get(folder.name)
            if listed := known[1] if known and known[0] == stamp and known[1].folder == folder.name else _list(folder):
                now.items[folder.name] = stamp, listed
    if remember and now != before:
        with suppress(OSError, UnicodeError):  # A dataset that cannot be written to is only slower.
            write_bytes(dataset / _MEMORY, msgspec.json.encode(now))
    return [listed for _, listed in now.items.values()]


def list_folders(path: PathLike, remember: bool = False) -> dict[Path, Listed]:
    """The items that `open_dataset` would open, with its refusals."""
    folders = item_folders(path)
    known = {} if Path(path) in folders else {listed.folder: listed for listed in list_items(path, remember)}
    listing = {folder: listed for folder in folders if (listed := known.get(folder.name) or _list(folder))}
    if len({listed.key for listed in listing.values() if listed.state != "unreadable"}) < len(listing):
        open_dataset(path)
    return listing


def finished_keys(path: PathLike) -> dict[Path, str]:
    """The folders and keys of `finished_items`, which is left to open them only if it may have to refuse one."""
    folders, keys = item_folders(path), {}
    with suppress(msgspec.DecodeError, RecursionError):
        for folder in folders:
            name, record = own_name(folder), folder / RECORD
            head = (
                msgspec.json.decode(record.read_bytes(), type=_Head) if record.is_file() else _Head(code=as_code(name))
            )
            if head.complete and head.format <= FORMAT:
                keys[folder] = parse_code(head.code) if head.code else name
    return keys if len(set(keys.values())) == len(folders) else {item.folder: item.key for item in finished_items(path)}


def _stamp(folder: Path) -> list[int] | None:
    for path in (f"{folder}/{RECORD}", f"{folder}/."):
        with suppress(OSError):
            state = os.stat(path)  # noqa: PTH116
            return [state.st_ino, state.st_size, state.st_mtime_ns]
    return None


def _list(folder: Path) -> Listed | None:
    try:
        if not (folder / RECORD).is_file():
            item = open_item(folder)
            bare = Listed(item.key, item.name, folder.name, "complete", item.record.code, len(item.views))
            return bare if item.views else None
        record = read_json(folder / RECORD, _Record)
        code, views = record.code and parse_code(record.code), record.views
        pictured = (view for view in views if view.picture and view.stance == 1)
        best = max(pictured, key=lambda view: (view.level or 0, not view.flags), default=None)
        picture = msgspec.convert(best.picture.color, InsideItem) if best and best.picture else None
    except (MinimarketError, OSError, msgspec.ValidationError):
        return Listed(as_code(folder.name) or folder.name, folder.name, folder.name, "unreadable", as_code(folder.name))
    key, flagged, sizes = (
        code or own_name(folder),
        sum(bool(view.flags) for view in views),
        [view.points for view in views],
    )
    return Listed(
        key=key,
        name=record.name or key,
        folder=folder.name,
        state="unfinished" if not record.complete else "flagged" if flagged else "complete",
        code=code,
        views=len(views),
        flagged=flagged,
        poses=len({view.stance for view in views}) or 1,
        points=None if None in sizes else sum(filter(None, sizes)),
        cameras=len({view.camera for view in views} - {None}) or None,
        steps=len({view.step for view in views} - {None}) or None,
        levels=len({view.level for view in views} - {None}) or None,
        simulated=record.simulated,
        picture=picture,
    )
