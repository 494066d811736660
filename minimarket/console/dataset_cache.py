"""The dataset, as the pages know it."""

import time
from functools import lru_cache
from pathlib import Path

from minimarket.console.store import new_number
from minimarket.console.wording import readable
from minimarket.core.errors import MinimarketError
from minimarket.core.replace import REMOVED
from minimarket.dataset.folders import refuse_non_dataset
from minimarket.dataset.index import Listed, list_items, stamp
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import RECORD, View

_FRESH_SECONDS = 1.0


class DatasetCache:
    def __init__(self, path: Path) -> None:
        refuse_non_dataset(path)
        self.path = path
        self.revision = new_number()
        """Changes when the dataset does, by whatever program, which tells the pages to read it again."""
        self._listed: dict[str, Listed] = {}
        self._seen: object = None
        self._read_at = 0.0

    def read(self) -> dict[str, Listed]:
        """The items by folder, which is how the pages name them. They can open these folders and no others."""
        listed = {readable(item.folder): item for item in list_items(self.path, remember=True)}
        seen = listed, stamp(f"{self.path}/{REMOVED}")
        if seen != self._seen:
            self.revision = new_number()
        self._listed, self._seen, self._read_at = listed, seen, time.monotonic()
        return listed

    def recent(self) -> dict[str, Listed]:
        """As `read`, for what is asked several times a second."""
        return self._listed if time.monotonic() - self._read_at < _FRESH_SECONDS else self.read()

    def changed(self) -> None:
        self.revision, self._read_at = new_number(), 0.0

    def names(self) -> dict[str, str]:
        return {readable(item.key): readable(item.name) for item in self.read().values()}

    def with_code(self, code: str) -> Listed | None:
        return next((item for item in self.read().values() if item.code == code), None)

    def listed(self, folder: str) -> Listed:
        if (item := self._listed.get(folder) or self.read().get(folder)) and (self.path / item.folder).is_dir():
            return item
        raise MinimarketError(f"{folder}: is not in the dataset. It may have been removed.")

    def folder(self, folder: str) -> Path:
        return self.path / self.listed(folder).folder

    def open(self, folder: str) -> Item:
        return _opened(path := self.folder(folder), item_stamp(path))


def item_stamp(folder: Path) -> tuple[int, ...]:
    """Changes when the item's record does."""
    return tuple(stamp(f"{folder}/{RECORD}", f"{folder}/."))


def caption(view: View) -> str:
    if view.camera is None or view.step is None:
        return readable(view.file)
    light = "" if view.level is None else f", light {view.level:.0%}"
    return f"{view.camera}, step {view.step}{light}" + (f", pose {view.stance}" if view.stance > 1 else "")


@lru_cache(maxsize=4)
def _opened(folder: Path, changed: tuple[int, ...]) -> Item:
    return open_item(folder)
