"""Opening items and reading their files, each of which is verified against its checksum as it is read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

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
    stamp,
    visible,
    visible_names,
    write_bytes,
)
from minimarket.core.formats import CLOUD_SUFFIXES, UnknownUnit, read_cloud, read_view, shared_unit
from minimarket.core.kinds import PICTURES, Kind, kind_of
from minimarket.core.pcd import decode_as_written
from minimarket.core.replace import settle
from minimarket.dataset.folders import item_folders
from minimarket.dataset.schema import INSIDE, RECORD, ItemRecord, Picture, View, encode_record, stance_folder, tidy_name


@dataclass(frozen=True)
class Item:
    folder: Path
    record: ItemRecord
    stamp: list[int] | None = field(default=None, compare=False)
    """Of its record when that was read, which tells a damaged file from an item that has since been replaced."""
    _checksums: list[Any] = field(default_factory=lambda: [None, {}], init=False, repr=False, compare=False)

    @property
    def key(self) -> str:
        """What files and results call the item: its code, or its folder's name if it has none."""
        return self.record.code or own_name(self.folder)

    @property
    def name(self) -> str:
        return tidy_name(self.record.name or self.key)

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
        """The bytes of one of its files, which must be those that were recorded."""
        return self._verified(file, self._checksum_of(file))

    def read(self, view: View) -> Cloud:
        """A view's real points, as float32 metres in the view's own frame."""
        if not view.checksum:
            with self._reading(view.file):
                try:
                    return read_view(self.folder / view.file)
                except UnknownUnit:
                    return read_view(self.folder / view.file, unit=self._unit)
        data = self._verified(view.file, view.checksum)
        with self._reading(view.file):
            cloud = (view.points and decode_as_written(data, view.points)) or read_cloud(self.folder / view.file)
        cloud = cloud.without_holes()
        return Cloud(cloud.points.astype(np.float32, copy=False), cloud.colors)

    def color(self, picture: Picture) -> np.ndarray:
        """H×W×3 uint8: a view's colour crop."""
        from minimarket.core.pictures import read_color

        data = self._verified(picture.color, picture.checksums and picture.checksums[0])
        return read_color(self.folder / picture.color, data)

    def mask(self, picture: Picture) -> np.ndarray:
        """H×W uint8, non-zero on the item."""
        from minimarket.core.pictures import read_values

        data = self._verified(picture.mask, picture.checksums and picture.checksums[1])
        return read_values(self.folder / picture.mask, data)

    def fingerprint(self) -> str:
        """Changes when the views do, and not when the folder is copied. Of those with a checksum, it reads a few."""
        clouds = map(self.read, self.views[:: len(self.views) // 16 + 1])
        spread = [array.tobytes() for cloud in clouds for array in (cloud.points, cloud.colors) if array is not None]
        sums = [(view.file, view.checksum or crc32(self.content(view.file))) for view in self.views]
        return checksum(b"".join([*spread, repr(sums).encode()]))

    def save(self) -> None:
        write_bytes(self.folder / RECORD, encode_record(self.record))
        if self.stamp is not None:
            self.stamp[:] = stamp(f"{self.folder}/{RECORD}")

    def join(self, stance: int) -> None:
        """List the views of a finished resting pose, which is a capture in a subfolder, in place of any before."""
        part = open_item(stance_folder(self.folder, stance))
        kept = [view for view in self.views if view.stance != stance]
        added = [_seen_from_item(view, part.folder.name, stance) for view in part.views]
        self.record.views = sorted(kept + added, key=lambda view: view.stance)
        self.record.dropped = [view for view in self.record.dropped if view.stance != stance]
        self.save()

    @cached_property
    def _unit(self) -> float | None:
        return shared_unit([view.file for view in self.views], lambda file: nullcontext(self.folder / file))

    def _checksum_of(self, file: str) -> str | None:
        views, sums = self._checksums
        if views is not self.views:  # A capture's list is replaced at each step.
            sums = {file: digest for view in self.views for file, digest in view.checksums.items()}
            self._checksums[:] = self.views, sums
        return sums.get(file)

    def _verified(self, file: str, expected: str | None) -> bytes:
        with self._reading(file), open(f"{self.folder}/{file}", "rb", buffering=0) as opened:  # noqa: PTH123 (slow)
            data = opened.readall()
        if expected and checksum(data) != expected:
            raise self._fault(file, "damaged")
        return data

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise self._fault(file, "missing") from None

    def _fault(self, file: str, kind: str) -> MinimarketError:
        path = self.folder / RECORD
        if not self.folder.is_dir() or self.stamp not in (None, stamp(str(path))):
            return changed_meanwhile(self.folder)
        cause = "is missing" if kind == "missing" else f"is damaged: it is not the file that {RECORD} lists"
        return BadFile(f"{self.folder / file}: {cause}. Run `minimarket check` on the dataset for the repair.", kind)


class BadFile(MinimarketError):
    """One of an item's files is `missing` or `damaged`."""

    def __init__(self, message: str, kind: str = "damaged") -> None:
        super().__init__(message)
        self.kind = kind


class ChangedMeanwhile(MinimarketError):
    """Nothing is wrong with the item."""


def changed_meanwhile(folder: Path) -> ChangedMeanwhile:
    return ChangedMeanwhile(
        f"{folder}: was removed, renamed or replaced by another command while it was being read. Run this one again."
    )


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Round any reading of an item's folder that does not go through `Item`."""
    try:
        yield
    except FileNotFoundError:
        if folder.is_dir():
            raise
        raise changed_meanwhile(folder) from None


def open_item(folder: Path) -> Item:
    with reading(folder):
        return _open_recorded(folder) if (folder / RECORD).is_file() else _open_bare(folder)


def _open_recorded(folder: Path) -> Item:
    state, record = stamp(f"{folder}/{RECORD}"), read_json(folder / RECORD, ItemRecord)
    try:
        record.code = record.code and parse_code(record.code)
    except MinimarketError as error:
        raise MinimarketError(f"{folder / RECORD}: {error}") from None
    if not all(view.file.isascii() for view in record.views):  # A copy by way of a Mac respells their accents.
        spelt = {composed(file.name): file.name for file in visible(folder)}
        record.views = [replace(view, file=spelt.get(composed(view.file), view.file)) for view in record.views]
    item = Item(folder, record, state)
    for stance in item.stances[1:]:
        if settle(stance_folder(folder, stance), partial(item.join, stance)):
            return _open_recorded(folder)
    return item


def _open_bare(folder: Path) -> Item:
    if (kind := kind_of(folder)) is Kind.BROKEN_LINK:
        raise MinimarketError(
            f"{folder}: is a link to {folder.readlink()}, which is not there. Mount its disk, or delete the link."
        )
    if kind is Kind.UNRECORDED:
        raise MinimarketError(
            f"{folder}: is {kind.value}, and with it its name, its poses and whether it was simulated. "
            f"Restore that file from a copy, or capture the item again with --overwrite. "
            f"To use the clouds alone, delete its folder {PICTURES}."
        )
    name, files = own_name(folder), visible_names(folder, *CLOUD_SUFFIXES)
    views = [View(file) for file in files] if kind is Kind.VIEWS else []
    return Item(folder, ItemRecord(code=as_code(name), name=name, views=views))


def _seen_from_item(view: View, subfolder: str, stance: int) -> View:
    if picture := view.picture:
        picture = replace(picture, color=f"{subfolder}/{picture.color}", mask=f"{subfolder}/{picture.mask}")
    return replace(view, file=f"{subfolder}/{view.file}", picture=picture, stance=stance)


def is_being_changed(item: Item) -> bool:
    """Whether another command holds it, as a capture does from its first view to its last."""
    from minimarket.core.locks import is_held, lock_file

    return is_held(lock_file(item.folder.absolute().parent, item.key))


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
        if busy := [item.key for item in unfinished if is_being_changed(item)]:
            raise MinimarketError(f"{path}: {', '.join(busy)} is being recorded. Run this again once that has ended.")
        raise MinimarketError(
            f"{path}: the capture of {', '.join(item.key for item in unfinished)} is unfinished. "
            "Run `minimarket capture` again to finish it, or move its folder out of the dataset."
        )
    return items
