"""The dataset, as the pages know it."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from minimarket.console.replies import readable
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, read_json
from minimarket.dataset.folders import refuse_non_dataset
from minimarket.dataset.index import Listed, list_items
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import RECORD, InsideItem, View


class Shelf:
    def __init__(self, dataset: Path) -> None:
        refuse_non_dataset(dataset)
        self.path = dataset
        self.revision = time.time_ns() // 1_000_000
        """Goes up when the console changes the dataset, which tells the pages to read it again."""
        self._listed: dict[str, Listed] = {}

    def read(self) -> dict[str, Listed]:
        """The items by folder, which is how the pages name them. They can open these folders and no others."""
        self._listed = {readable(item.folder): item for item in list_items(self.path, remember=True)}
        return self._listed

    def names(self) -> dict[str, str]:
        return {readable(item.key): readable(item.name) for item in self.read().values()}

    def with_code(self, code: str) -> Listed | None:
        return next((item for item in self.read().values() if item.code == code), None)

    def listed(self, folder: str) -> Listed:
        if (item := self._listed.get(folder) or self.read().get(folder)) and (self.path / item.folder).is_dir():
            return item
        raise MinimarketError(f"{folder}: is not in the dataset. It may have been removed.")

    def open(self, folder: str) -> Item:
        path = self.path / self.listed(folder).folder
        return _opened(path, stamp(path))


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


def stamp(folder: Path) -> tuple[int, int]:
    """Changes when the item does."""
    state = (folder / RECORD if (folder / RECORD).is_file() else folder).stat()
    return state.st_ino, state.st_mtime_ns


def caption(view: View) -> str:
    if view.camera is None or view.step is None:
        return readable(view.file)
    light = "" if view.level is None else f", light {view.level:.0%}"
    return f"{view.camera}, step {view.step}{light}" + (f", pose {view.stance}" if view.stance > 1 else "")


@lru_cache(maxsize=4)
def _opened(folder: Path, changed: tuple[int, int]) -> Item:
    return open_item(folder)
