"""Which folders of a dataset are items, and which are passed over."""

import os
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, is_hidden, visible_folders
from minimarket.core.kinds import Kind, kind_of
from minimarket.core.replace import settle, settle_all
from minimarket.dataset.schema import RECORD

_ITEMS = (Kind.ITEM, Kind.VIEWS, Kind.UNRECORDED, Kind.BROKEN_LINK)
"""The last two cannot be opened, but must not vanish from their dataset unnoticed."""


def is_item(folder: Path) -> bool:
    return kind_of(folder) in _ITEMS


def item_folders(path: PathLike) -> list[Path]:
    """The folders of a dataset's items, unread."""
    settle(path := Path(path))
    if not path.is_dir():
        raise MinimarketError(
            f"{path}: is not a folder. Give a dataset: a folder with a folder of views for each item."
        )
    if kind_of(path) in (Kind.ITEM, Kind.UNRECORDED):
        return [path]
    settle_all(path)
    folders = []
    for folder in _subfolders(path):
        if is_item(folder):
            folders.append(folder)
        elif buried := buried_views(folder):
            raise MinimarketError(
                f"{folder}: has clouds only in subfolders, such as {buried.relative_to(folder)}. If they are views, "
                f"gather them with `minimarket import {path} --dataset NEW`. If not, move it out of the dataset."
            )
    if not folders and not is_item(path):
        raise MinimarketError(f"{path}: holds no items. Record one with `minimarket capture CODE --dataset {path}`.")
    return folders or [path]


def skipped_folders(path: PathLike) -> dict[str, str]:
    """The name of each folder of a dataset that is not an item, with what it is."""
    if kind_of(path := Path(path)) is Kind.ITEM:
        return {}
    return {folder.name: kind.value for folder in _subfolders(path) if (kind := kind_of(folder)) not in _ITEMS}


def buried_views(folder: Path, depth: int = 4) -> Path | None:
    """The first folder of bare views at or below this one."""
    if not depth or not folder.is_dir() or (kind := kind_of(folder)) not in (Kind.VIEWS, Kind.OTHER):
        return None
    if kind is Kind.VIEWS:
        return folder
    return next(filter(None, (buried_views(inner, depth - 1) for inner in visible_folders(folder))), None)


def refuse_non_dataset(path: Path) -> None:
    """For a folder that items are to join, and that need not exist yet."""
    if path.is_file() or (path / RECORD).is_file():
        raise MinimarketError(f"{path}: is a file or one item's folder. Give --dataset the folder for all items.")


def _subfolders(path: Path) -> list[Path]:
    """With the links that lead nowhere, as when an item's disk is not mounted."""
    entries = (entry for entry in os.scandir(path) if not is_hidden(entry.name))
    return sorted(Path(entry) for entry in entries if entry.is_dir() or (entry.is_symlink() and not entry.is_file()))
