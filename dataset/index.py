"""A line for each item of a dataset, without building its thousands of views."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from minimarket.core.code import as_code, parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, own_name, read_json, stamp, visible_names, write_bytes
from minimarket.core.replace import settle_all, shelves
from minimarket.dataset.folders import is_item, item_folders
from minimarket.dataset.item import ChangedMeanwhile, finished_items, open_dataset, open_item
from minimarket.dataset.schema import RECORD, tidy_name
from minimarket.dataset.tally import Tally, tally, without_views

T = TypeVar("T")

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

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "flagged")


class _View(msgspec.Struct, gc=False):
    camera: str | None = None
    step: int | None = None
    level: float | None = None
    stance: int = 1
    points: int | None = None
    flags: tuple[str, ...] = ()


class _Record(msgspec.Struct):
    format: int = FORMAT
    code: str | None = None
    complete: bool = True
    name: str = ""
    simulated: bool | None = None
    views: list[_View] = []


class _Memory(msgspec.Struct, Generic[T]):
    format: int = FORMAT
    items: dict[str, tuple[list[int], T]] = {}


def list_items(dataset: PathLike, remember: bool = False) -> list[Listed]:
    """A dataset's items by folder name; none if there is no such folder yet.

    With `remember`, a hidden file in the dataset keeps the lines, and later calls read only the items that changed.
    """
    if not (dataset := Path(dataset)).exists():
        return []
    settle_all(dataset)
    stamps = {name: stamp(f"{dataset}/{name}/{RECORD}", f"{dataset}/{name}/.") for name in visible_names(dataset)}
    stamps |= {name: [0] for name, state in stamps.items() if not state and is_item(dataset / name)}  # A broken link.
    lines = remembered(dataset / _MEMORY, stamps, Listed, _list, remember)
    # Others read a line's folder, and the hidden file may have come from anywhere.
    return [line for name, known in lines.items() if (line := known if known.folder == name else _list(dataset / name))]


def list_removed(dataset: PathLike) -> list[tuple[str, Listed]]:
    """The items that were taken out of a dataset, the latest first, each with the name of its removal."""
    return [(shelf.name, listed) for shelf in shelves(Path(dataset)) for listed in list_items(shelf)]


def remembered(
    memory: Path, stamps: dict[str, list[int]], kind: type[T], read: Callable[[Path], T | None], keep: bool
) -> dict[str, T]:
    """What `read` says of each entry beside the file `memory`, which answers while an entry keeps its stamp."""
    before, now = {}, {}
    with suppress(MinimarketError, OSError):
        before = read_json(memory, _Memory[kind]).items  # type: ignore[valid-type]
    for name, state in stamps.items():
        known = before.get(name)
        if state and (line := known[1] if known and known[0] == state else read(memory.with_name(name))):
            now[name] = state, line
    if keep and now != before:
        with suppress(OSError, UnicodeError, TypeError):  # A folder that cannot be written to is only slower.
            write_bytes(memory, msgspec.json.encode(_Memory(items=now)), lasting=False)
    return {name: line for name, (_, line) in now.items()}


def list_folders(path: PathLike, remember: bool = False) -> dict[Path, Listed]:
    """The items that `open_dataset` would open, with its refusals."""
    folders = item_folders(path)
    known = {} if Path(path) in folders else {listed.folder: listed for listed in list_items(path, remember)}
    listing = {folder: listed for folder in folders if (listed := known.get(folder.name) or _list(folder))}
    if len({listed.key for listed in listing.values() if listed.state != "unreadable"}) < len(listing):
        open_dataset(path)
    return listing


def finished_listing(path: PathLike) -> dict[Path, Listed]:
    """The items of `finished_items`, which is left to open them only if it has to refuse one."""
    listing = list_folders(path)
    if not all(listed.finished for listed in listing.values()):
        finished_items(path)
    return listing


def _list(folder: Path) -> Listed | None:
    try:
        if not (folder / RECORD).is_file():
            item = open_item(folder)
            bare = Listed(item.key, item.name, folder.name, "complete", item.record.code, len(item.views))
            return bare if item.views else None
        record, counts = _tallied(folder / RECORD)
        code = record.code and parse_code(record.code)
    except (ChangedMeanwhile, FileNotFoundError):
        return None
    except (MinimarketError, OSError):
        return Listed(as_code(folder.name) or folder.name, folder.name, folder.name, "unreadable", as_code(folder.name))
    return Listed(
        key=(key := code or own_name(folder)),
        name=tidy_name(record.name or key),
        folder=folder.name,
        state="unfinished" if not record.complete else "flagged" if counts.flagged else "complete",
        code=code,
        simulated=record.simulated,
        **msgspec.structs.asdict(counts),
    )


def _tallied(path: Path) -> tuple[_Record, Tally]:
    if short := without_views(path.read_bytes()):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if (record := msgspec.json.decode(short[0], type=_Record)).format == FORMAT:
                return record, short[1]
    record = read_json(path, _Record)
    return record, tally(record.views)
