"""The dataset on disk: a folder for each item, with a `.pcd` for each view and, if we recorded it, `item.json`."""

import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from isal.isal_zlib import crc32
from msgspec.structs import replace

from minimarket.core.camera import Pinhole
from minimarket.core.cloud import Cloud
from minimarket.core.code import as_code, parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import (
    FORMAT,
    PathLike,
    checksum,
    composed,
    own_name,
    read_json,
    visible,
    visible_folders,
    visible_names,
    write_bytes,
)
from minimarket.core.formats import CLOUD_SUFFIXES, read_cloud, read_view
from minimarket.core.pcd import read_as_written
from minimarket.core.tally import with_views

RECORD = "item.json"
REMOVED = ".removed"
SHEET = "pictures/contact-sheet.png"
MAX_STANCES = 24
USUAL_VIEW = 16_384
"""Points, for sharing out work among views whose size is not recorded."""

SCENES = re.compile(r"(?<![a-z])(scenes|inference|^scene|scene(?=[^a-z]*$))(?![a-z])", re.IGNORECASE)
"""In the name of a folder whose clouds are scenes, and not in an item's such as `winter scene mug`."""

_NOT_BARE = frozenset({RECORD, "scene.json", "export.json"})
_RESULT = re.compile(rb'\{\s*"format": *[0-9]+,\s*"scene":')
_INSIDE = r"^(?:[^/\\:.][^/\\:]*+/){0,2}[^/\\:.][^/\\:]*+$"
InsideItem = Annotated[str, msgspec.Meta(pattern=_INSIDE)]
_Row = tuple[float, float, float, float]
Matrix = tuple[_Row, _Row, _Row, _Row]


def as_matrix(pose: np.ndarray) -> Matrix:
    return msgspec.convert(pose.round(7).tolist(), Matrix)


class Picture(msgspec.Struct, frozen=True, gc=False):
    """The part of the colour picture that shows the item, which matters where it gives little depth."""

    color: InsideItem
    mask: InsideItem
    """Non-zero on the item, with or without depth."""
    camera: Pinhole
    from_view: Matrix
    """From the view's frame to this camera's."""
    checksums: tuple[str, str] | None = None
    """SHA-256 of the colour file and of the mask's."""


class View(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Only `file` is known of a view in a bare folder."""

    file: InsideItem
    camera: str | None = None
    step: int | None = None
    level: float | None = None
    pose: Matrix | None = None
    """From the view's frame to the table's, which turns with the item: z up, the origin on the table top."""
    checksum: str | None = None
    """SHA-256 of the file."""
    points: int | None = None
    picture: Picture | None = None
    flags: tuple[str, ...] = ()
    stance: Annotated[int, msgspec.Meta(ge=1, le=MAX_STANCES)] = 1
    """Which way the item was put down, counted from 1. Users call it the item's pose, as in `--pose 2`."""

    @property
    def group(self) -> int | None:
        """Shared by the views taken while the item stood still: a step of one stance."""
        return None if self.step is None else self.step + 10_000 * (self.stance - 1)

    @property
    def files(self) -> list[str]:
        return [self.file, self.picture.color, self.picture.mask] if self.picture else [self.file]


class ItemRecord(msgspec.Struct, kw_only=True):
    """The content of `item.json`."""

    format: int = FORMAT
    code: str | None = None
    name: str = ""
    simulated: bool | None = None
    complete: bool = True
    """False while a capture is unfinished."""
    origin: str | None = None
    """A checksum of the files that `import` converted, by which it knows them again."""
    rig: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    verdict: dict[str, Any] | None = None
    dropped: list[View] = []
    """Views that were missing or damaged, and that the user chose to do without."""
    views: list[View] = []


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
        return all(re.search(_INSIDE, view.file) for view in self.views)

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


def encode_record(record: ItemRecord) -> bytes:
    head = msgspec.structs.asdict(record)
    return with_views(head, head.pop("views"))


def is_item(folder: Path) -> bool:
    return folder.is_dir() and ((folder / RECORD).is_file() or bool(_bare_views(folder)))


def are_results(names: Sequence[str], content: Callable[[str], bytes]) -> bool:
    """Whether the files of a folder are those that `segment` writes."""
    record = next((name for name in names if name.endswith(".json") and f"{name[:-5]}.pcd" in names), None)
    return bool(record and _RESULT.match(content(record)))


def _bare_views(folder: Path) -> list[str]:
    """A folder's clouds, unless they are scenes or results, which people keep among their items."""
    names = visible_names(folder)
    if SCENES.search(own_name(folder)) or are_results(names, lambda name: (folder / name).read_bytes()):
        return []
    return [name for name in names if name.lower().endswith(CLOUD_SUFFIXES)]


def _buried_views(folder: Path, depth: int = 4) -> Path | None:
    """The first folder of bare views at or below this one."""
    if not depth or SCENES.search(folder.name) or any((folder / name).is_file() for name in _NOT_BARE):
        return None
    if _bare_views(folder):
        return folder
    return next(filter(None, (_buried_views(inner, depth - 1) for inner in visible_folders(folder))), None)


def refuse_non_dataset(path: Path) -> None:
    """For a folder that items are to join, and that need not exist yet."""
    if path.is_file() or (path / RECORD).is_file():
        raise MinimarketError(f"{path}: is a file or one item's folder. Give --dataset the folder for all items.")


def tidy_name(typed: str | None) -> str:
    """An item's name on one line, without bytes that are not text."""
    return " ".join((typed or "").encode(errors="replace").decode().split())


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
    views = [View(file) for file in _bare_views(folder)]
    return Item(folder, ItemRecord(code=as_code(name), name=name, views=views))


def item_folders(path: PathLike) -> list[Path]:
    """The folders of a dataset's items, unread."""
    path = Path(path)
    if not path.is_dir():
        raise MinimarketError(
            f"{path}: is not a folder. Give a dataset: a folder with a folder of views for each item."
        )
    if (path / RECORD).is_file():
        return [path]
    folders = []
    for folder in visible_folders(path):
        if is_item(folder):
            folders.append(folder)
        elif buried := _buried_views(folder):
            raise MinimarketError(
                f"{folder}: has clouds only in subfolders, such as {buried.relative_to(folder)}. If they are views, "
                f"gather them with `minimarket import {path} --dataset NEW`. If not, move it out of the dataset."
            )
    if not folders and not is_item(path):
        raise MinimarketError(f"{path}: holds no items. Record one with `minimarket capture CODE --dataset {path}`.")
    return folders or [path]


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


def choose_item(wanted: str, names: Mapping[str, str], where: object) -> str:
    """The key of the item that a user's code or name means. `names` maps the keys in `where` to their names."""
    if not isinstance(wanted, str):
        raise MinimarketError(f"{wanted!r} is not text. Put a code in quotes, since its leading zeros matter.")
    if (key := as_code(wanted) or wanted) in names:
        return key
    matches = [key for key, name in names.items() if _plain(wanted) in (_plain(name), _plain(key))]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise MinimarketError(f"{where}: {' and '.join(matches)} are each named {wanted!r}. Give the code.")
    if wanted.isdecimal():
        parse_code(wanted)
    known = {key if name == key else f"{key} ({name})": (key, name) for key, name in names.items()}

    def likeness(label: str) -> float:
        return max(difflib.SequenceMatcher(None, _plain(wanted), _plain(text)).ratio() for text in known[label])

    nearest = sorted(known, key=likeness, reverse=True)[:5]
    more = f", or one of {len(known) - 5} more" if len(known) > 5 else ""
    raise MinimarketError(f"{where}: has no item {wanted!r}. Choose {', '.join(nearest)}{more}.")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", composed(name)).strip().casefold()
