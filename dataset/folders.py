"""Which folders of a dataset are items."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import (
    PathLike,
    own_name,
    visible_folders,
    visible_names,
)
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.dataset.schema import RECORD

SCENES = re.compile(r"(?<![a-z])(scenes|inference|^scene|scene(?=[^a-z]*$))(?![a-z])", re.IGNORECASE)
"""In the name of a folder whose clouds are scenes, and not in an item's such as `winter scene mug`."""

_NOT_BARE = frozenset({RECORD, "scene.json", "export.json"})
_RESULT = re.compile(rb'\{\s*"format": *[0-9]+,\s*"scene":')


def is_item(folder: Path) -> bool:
    return folder.is_dir() and ((folder / RECORD).is_file() or bool(bare_views(folder)))


def are_results(names: Sequence[str], content: Callable[[str], bytes]) -> bool:
    """Whether the files of a folder are those that `segment` writes."""
    record = next((name for name in names if name.endswith(".json") and f"{name[:-5]}.pcd" in names), None)
    return bool(record and _RESULT.match(content(record)))


def bare_views(folder: Path) -> list[str]:
    """A folder's clouds, unless they are scenes or results, which people keep among their items."""
    names = visible_names(folder)
    if SCENES.search(own_name(folder)) or are_results(names, lambda name: (folder / name).read_bytes()):
        return []
    return [name for name in names if name.lower().endswith(CLOUD_SUFFIXES)]


def _buried_views(folder: Path, depth: int = 4) -> Path | None:
    """The first folder of bare views at or below this one."""
    if not depth or SCENES.search(folder.name) or any((folder / name).is_file() for name in _NOT_BARE):
        return None
    if bare_views(folder):
        return folder
    return next(filter(None, (_buried_views(inner, depth - 1) for inner in visible_folders(folder))), None)


def refuse_non_dataset(path: Path) -> None:
    """For a folder that items are to join, and that need not exist yet."""
    if path.is_file() or (path / RECORD).is_file():
        raise MinimarketError(f"{path}: is a file or one item's folder. Give --dataset the folder for all items.")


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
