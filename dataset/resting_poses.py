"""More poses of one item. Each is captured as an item of its own in a subfolder, then listed in the item's record.

So a kill leaves the item as it was, and only the last write, which is whole or not at all, adds the views.
"""

from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.dataset.folders import is_item
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import ItemRecord


def next_stance(item: Path) -> int:
    return open_item(item).stances[-1] + 1


def refuse_another_stance(folder: Path, record: ItemRecord) -> None:
    if not is_item(folder) or not (first := open_item(folder).record).complete:
        raise MinimarketError(f"{folder}: has no finished capture to add a pose to. Capture it without --pose first.")
    if bool(first.simulated) != bool(record.simulated):
        kind = "simulated" if first.simulated else "real"
        raise MinimarketError(f"{folder}: its views are {kind}, and this rig is not. Capture into another dataset.")


def join_stance(folder: Path, stance: int) -> Item:
    (item := open_item(folder)).join(stance)
    return item
