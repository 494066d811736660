"""The dataset on disk: a folder for each item, with a `.pcd` for each view and, if we recorded it, `item.json`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal.isal_zlib import crc32
from msgspec.structs import replace

from minimarket.core.cloud import Cloud
from minimarket.core.code import as_code, parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import (
    PathLike,
    checksum,
    composed,
    own_name,
    read_json,
    visible,
    write_bytes,
)
from minimarket.core.formats import read_cloud, read_view
from minimarket.core.pcd import read_as_written
from minimarket.dataset.folders import bare_views, item_folders
from minimarket.dataset.schema import INSIDE, RECORD, ItemRecord, View, encode_record


@dataclass(frozen=True)
class Item:
    folder: Path
    record: ItemRecord

    @property
    def key(self) -> str:
        """What files and results call the item: its code, or its folder's name if it has none."""
        return self.record.code or own_name(self.folder)

    @property
    def name(self) -> str:
        return self.record.name or self.key

    @property
    def views(self) -> list[View]:
        return self.record.views

    @property
    def stances(self) -> list[int]:
        return sorted({view.stance for view in self.views}) or [1]

    @property
    def recordable(self) -> bool:
        """Whether a record may list these views. It allows no `:` or `\\` in a file's name, as a bare folder does."""
        return all(re.search(INSIDE, view.file) for view in self.views)

    def brightest(self, stance: int = 1) -> list[View]:
        """The views of one stance that can be placed on the table, at its highest light level."""
        placed = [view for view in self.views if view.pose and view.stance == stance]
        top = max((view.level or 0 for view in placed), default=0)
        return [view for view in placed if (view.level or 0) == top]

    def content(self, file: str) -> bytes:
        with open(f"{self.folder}/{file}", "rb", buffering=0) as opened:  # noqa: PTH123 (pathlib takes twice as long)
            return opened.readall()

    def read(self, view: View) -> Cloud:
        """A view's real points, as float32 metres in the view's own frame."""
        path, cloud = f"{self.folder}{os.sep}{view.file}", None
        if not os.path.isfile(path):  # noqa: PTH113
            raise MinimarketError(
                f"{path}: is listed in {RECORD} but is missing. Run `minimarket check` for the repair."
            )
        # Our own views need no look at their units, unless another program has since saved one in millimetres.
        if view.checksum:
            cloud = ((view.points and read_as_written(path, view.points)) or read_cloud(path)).without_holes()
        if cloud is None or np.abs(cloud.points[:1]).max(initial=0) > 10:
            cloud = read_view(Path(path))
        return Cloud(cloud.points.astype(np.float32, copy=False), cloud.colors)

    def fingerprint(self) -> str:
        """Changes when the views do, and not when the folder is copied. Of those with a checksum, it reads a few."""
        clouds = map(self.read, self.views[:: len(self.views) // 16 + 1])
        spread = [array.tobytes() for cloud in clouds for array in (cloud.points, cloud.colors) if array is not None]
        sums = [(view.file, view.checksum or crc32(self.content(view.file))) for view in self.views]
        return checksum(b"".join([*spread, repr(sums).encode()]))

    def save(self) -> None:
        write_bytes(self.folder / RECORD, encode_record(self.record))


def open_item(folder: Path) -> Item:
    if (folder / RECORD).is_file():
        record = read_json(folder / RECORD, ItemRecord)
        try:
            record.code = record.code and parse_code(record.code)
        except MinimarketError as error:
            raise MinimarketError(f"{folder / RECORD}: {error}") from None
        if not all(view.file.isascii() for view in record.views):  # A copy by way of a Mac respells their accents.
            spelt = {composed(file.name): file.name for file in visible(folder)}
            record.views = [replace(view, file=spelt.get(composed(view.file), view.file)) for view in record.views]
        return Item(folder, record)
    name = own_name(folder)
    views = [View(file) for file in bare_views(folder)]
    return Item(folder, ItemRecord(code=as_code(name), name=name, views=views))


def open_dataset(path: PathLike) -> list[Item]:
    """A dataset's items by folder name, unfinished ones too. One item's folder is a dataset of one."""
    items: dict[str, Item] = {}
    for item in map(open_item, item_folders(path)):
        if (other := items.setdefault(item.key, item)) is not item:
            raise MinimarketError(f"{other.folder} and {item.folder} are both item {item.key}. Move one away.")
    return list(items.values())


def finished_items(path: PathLike) -> list[Item]:
    """The items to learn from. An unfinished capture is refused, since it shows only some sides of its item."""
    items = open_dataset(path)
    if unfinished := [item for item in items if not item.record.complete]:
        raise MinimarketError(
            f"{path}: the capture of {', '.join(item.key for item in unfinished)} is unfinished. "
            "Run `minimarket capture` again to finish it, or move its folder out of the dataset."
        )
    return items
