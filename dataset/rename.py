"""Giving an item another name or code, without touching its views."""

import os
from contextlib import ExitStack
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.locks import item_lock
from minimarket.core.replace import staging
from minimarket.core.scanned import typed_code
from minimarket.dataset.index import Listed, list_items
from minimarket.dataset.item import open_item
from minimarket.dataset.remove import find_item
from minimarket.dataset.schema import tidy_name


def rename_item(dataset: PathLike, item: str, *, name: str | None = None, code: str | None = None) -> Listed:
    """Change the name or the code of the item with this code, name or folder name. A new code moves its folder."""
    name = tidy_name(name)
    if not name and code is None:
        raise MinimarketError("There is nothing to change. Give --name, --code or both.")
    dataset, listed = Path(dataset), find_item(dataset, item)
    code = None if code is None else typed_code(code)
    folder, home = dataset / listed.folder, dataset / (code or listed.folder)
    with ExitStack() as held:
        for key in {listed.key, code or listed.key}:
            held.enter_context(item_lock(dataset, key))
        others = [other.key for other in list_items(dataset) if other.folder != listed.folder]
        if code in others or (home != folder and os.path.lexists(home)):
            raise MinimarketError(f"{dataset}: already has an item {code}. Remove that one first, or check the code.")
        opened = open_item(folder)
        opened.record.name, opened.record.code = name or opened.record.name, code or opened.record.code
        if code:
            opened.record.was_known_as(listed.key)
        if not opened.recordable:
            raise MinimarketError(f"{folder}: has views with : or \\ in their names. Rename those files first.")
        # The record says what an item is, so a stop between these two lines leaves only a folder with its old name.
        opened.save()
        folder.rename(home)
        if os.path.lexists(staging(folder)) and not os.path.lexists(staging(home)):  # A stopped `capture --overwrite`.
            staging(folder).rename(staging(home))
    return find_item(dataset, home.name)
