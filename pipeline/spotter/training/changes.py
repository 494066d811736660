"""Which of a run's items a training keeps, replaces and drops, and which it adds."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, checksum, own_name
from minimarket.dataset.item import Item
from minimarket.dataset.lookup import choose_item
from minimarket.dataset.retired import removed_keys, retired_keys
from minimarket.pipeline.spotter.catalogue import Entry
from minimarket.pipeline.spotter.training.recipe import Recipe
from minimarket.pipeline.tensors import read_notes


def plan_changes(
    known: Sequence[Entry], items: Sequence[Item], data: PathLike, forget: Sequence[str], recipe: Recipe, run: Path
) -> tuple[list[Entry], list[tuple[Entry, Item]], dict[str, str], dict[str, list[str]]]:
    """The entries that stay, those to study, the new key of each item that has one, and a report.

    `data` may be one new item's folder, so an item is not forgotten merely for being absent.
    """
    before, sources = {entry.code: entry for entry in known}, {item.key: item.fingerprint() for item in items}
    unwanted = {choose_item(item, {entry.code: entry.name for entry in known}, run) for item in forget}
    if present := sorted(key for key in unwanted if sources.get(key) == before[key].source):
        raise MinimarketError(f"{data}: still has {present[0]}, so it would be learnt again. Remove it there first.")
    from_here = {entry.code for entry in known if entry.dataset in ("", _origin(items[0]))}
    unwanted |= (removed_keys(data) | (retired_keys(data) & from_here)) - sources.keys()
    # An item under a former code, or the same views under another, must not stay as its own rival.
    heirs = {former: item.key for item in items for former in (*item.record.former_codes, sources[item.key])}
    renamed = {
        key: heir
        for key, entry in before.items()
        if key not in sources and (heir := heirs.get(key) or heirs.get(entry.source))
    }
    gone = (unwanted & before.keys()) | renamed.keys()
    absent = [entry for entry in known if entry.code not in gone and entry.code not in sources]
    for entry in absent:
        if not is_sound(run / entry.gallery):
            raise MinimarketError(
                f"{run}: has lost its file of {entry.name} ({entry.code}), and {data} does not have that item. "
                f"Copy the whole run again, train on data that has it, or pass --forget {entry.code}."
            )

    kept, new, effort = [*absent], [], (recipe.views, recipe.examples)
    for item in items:
        old = None if item.key in gone else before.get(item.key)
        now = Entry(item.key, item.name, "", sources[item.key], _origin(item), item.record.simulated, effort)
        if old and old.source != now.source:
            _refuse_another_product(old, now, item, run)
        if old and (old.source, old.effort) == (now.source, effort) and is_sound(run / old.gallery):
            kept.append(replace(old, name=now.name, dataset=now.dataset))
        else:
            old = old or next((before[key] for key, heir in renamed.items() if heir == item.key), None)
            new.append((replace(now, corrections=old.corrections if old else None), item))
    report = {
        "added": [entry.code for entry, _ in new if entry.code not in before],
        "replaced": [entry.code for entry, _ in new if entry.code in before],
        "dropped": sorted(gone - sources.keys()),
        "not_in_the_data": [entry.code for entry in absent],
    }
    return kept, new, renamed, report


def is_sound(gallery: Path) -> bool:
    try:
        read_notes(gallery)
    except MinimarketError:
        return False
    return True


def _origin(item: Item) -> str:
    dataset = item.folder.absolute().parent.resolve()
    return f"{own_name(dataset)} {checksum(bytes(dataset))[:8]}"


def _refuse_another_product(old: Entry, now: Entry, item: Item, run: Path) -> None:
    """Two datasets may use one in-store code for two products, and a simulated item may have a real one's code."""
    elsewhere = old.dataset not in ("", now.dataset)
    if elsewhere and (old.name != now.name or (now.simulated and not old.simulated)):
        kind = "the simulated " if now.simulated and not old.simulated else ""
        raise MinimarketError(
            f"{run}: knows {old.code} as {old.name!r}, from the dataset {old.dataset.rpartition(' ')[0]}, and "
            f"{item.folder} is {kind}{now.name!r}. Give one of them another code with `minimarket rename`, "
            f"or pass --forget {old.code} to replace it."
        )
