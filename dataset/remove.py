"""Taking an item out of a dataset, into a hidden folder from which it can be put back; or its bad views alone."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.locks import item_lock
from minimarket.core.replace import REMOVED, previous, set_aside, take_back
from minimarket.dataset.index import Listed, list_items, list_removed
from minimarket.dataset.item import finished_items, open_item
from minimarket.dataset.lookup import choose_item
from minimarket.dataset.retired import retire
from minimarket.dataset.schema import RECORD, View, stance_folder
from minimarket.dataset.verify import damage


@dataclass(frozen=True)
class Removed:
    item: Listed
    ticket: str
    """Names this removal to `restore_item`: the time, in UTC."""


def find_item(dataset: PathLike, wanted: str) -> Listed:
    """The item with this code, name or folder name."""
    if not (items := list_items(dataset, remember=True)):
        raise MinimarketError(f"{dataset}: holds no items. Give a dataset: a folder with a folder for each item.")
    key = next((item.key for item in items if item.folder == wanted), None)
    key = key or choose_item(wanted, {item.key: item.name for item in items}, dataset)
    return max((item for item in items if item.key == key), key=lambda item: item.folder == wanted)


def remove_item(dataset: PathLike, item: str) -> Removed:
    """Move the item with this code or name into `DATASET/.removed`. Nothing is deleted."""
    listed = find_item(dataset, item)
    with item_lock(Path(dataset), listed.key):
        retire(Path(dataset), listed)
        return Removed(listed, set_aside(Path(dataset) / listed.folder))


def remove_damaged_views(dataset: PathLike, item: str) -> list[View]:
    """Do without an item's missing and damaged views, up to a tenth of them, and return those. No file is deleted."""
    listed = find_item(dataset, item)
    with item_lock(Path(dataset), listed.key):
        (opened,) = finished_items(Path(dataset) / listed.folder)
        if not (opened.folder / RECORD).is_file():
            raise MinimarketError(
                f"{opened.folder}: has no {RECORD}, so every cloud in it counts. Delete the bad ones."
            )
        record, bad = opened.record, [view for view in opened.views if damage(opened, view)]
        if 10 * len(bad + record.dropped) > len(record.views + record.dropped):
            raise MinimarketError(
                f"{opened.folder}: would lack {len(bad + record.dropped):,} views, which is over a tenth. "
                "Restore them from a copy, or capture the item again."
            )
        if bad:
            record.views, record.dropped = [view for view in record.views if view not in bad], record.dropped + bad
            opened.save()
        return bad


def removed_items(dataset: PathLike) -> list[Removed]:
    """What can be restored, the latest first."""
    return [Removed(listed, ticket) for ticket, listed in list_removed(dataset)]


def restore_item(dataset: PathLike, item: str | None = None, *, swap: bool = False) -> Listed:
    """Undo a removal, named by its ticket or by the item's code or name. Left out, the latest.

    With `swap`, an item that has taken its place is removed, and so can be restored in its turn.
    """
    dataset = Path(dataset)
    if not (removals := removed_items(dataset)):
        raise MinimarketError(f"{dataset}: has no removed items, so there is nothing to restore.")
    # The steps of a capture that had to start again are kept too, but are seldom what is wanted back.
    present = {listed.key for listed in list_items(dataset)}
    removals.sort(key=lambda removal: not removal.item.finished and removal.item.key in present)
    removal = next((removal for removal in removals if item in (None, removal.ticket)), None)
    if removal is None:
        key = choose_item(str(item), {each.item.key: each.item.name for each in removals}, dataset / REMOVED)
        removal = next(each for each in removals if each.item.key == key)
    listed, shelf = removal.item, dataset / REMOVED / removal.ticket
    with item_lock(dataset, listed.key):
        others = [other for other in list_items(dataset) if listed.key == other.key or listed.folder == other.folder]
        if others and not swap:
            raise MinimarketError(
                f"{dataset}: has an item {others[0].key} again. "
                "To exchange the two, run `minimarket restore` with --swap."
            )
        if (dataset / listed.folder).exists() and all(other.folder != listed.folder for other in others):
            raise MinimarketError(f"{dataset / listed.folder}: is in the item's way. Move it elsewhere.")
        take_back(shelf / listed.folder, dataset / listed.folder)
        for other in others:
            if other.folder != listed.folder:
                set_aside(dataset / other.folder)
    return listed


def restore_pose(dataset: PathLike, item: str, pose: int) -> Listed:
    """Exchange one resting pose of an item for the one that `capture --pose --overwrite` replaced."""
    listed = find_item(dataset, item)
    with item_lock(Path(dataset), listed.key):
        opened = open_item(Path(dataset) / listed.folder)
        home = stance_folder(opened.folder, pose)
        earlier = previous(home, lambda shelved: open_item(shelved).record.complete)
        take_back(earlier, home, partial(opened.join, pose))
    return find_item(dataset, listed.folder)
