"""Keeping a chunk folder free of the items that have left their dataset, which would go on being aliens."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum, visible
from minimarket.core.replace import REMOVED, set_aside
from minimarket.dataset.index import Listed, list_removed
from minimarket.dataset.item import open_item
from minimarket.pipeline.hdf5 import open_hdf5


def dataset_id(dataset: Path) -> str:
    """What a chunk file records of where it came from. The path itself is nobody else's business."""
    return checksum(os.fsencode(dataset.resolve()))[:16]


def clear_stale_chunks(out: Path, listing: Mapping[Path, Listed], whole_dataset: Path | None) -> None:
    """Clear the files of former codes, and those of the items that `whole_dataset` no longer has.

    A folder may hold the chunks of several datasets, and those of the others stay. A file whose views are gone may be
    all that is left of them, so it goes into `.removed`.
    """
    keys = {listed.key for listed in listing.values()}
    if not (
        others := {file.stem: file for file in visible(out, ".h5") if file.stem not in keys} if out.is_dir() else {}
    ):
        return
    # Only an item that is new to the folder can have been in it under another key.
    items = [open_item(folder) for folder, listed in listing.items() if not (out / f"{listed.key}.h5").exists()]
    former = {key for item in items for key in item.record.former_codes}
    fingerprints = {item.fingerprint() for item in items}
    for ticket, listed in list_removed(whole_dataset) if whole_dataset else ():
        if whole_dataset and listed.key in others:
            with suppress(MinimarketError):
                fingerprints.add(open_item(whole_dataset / REMOVED / ticket / listed.folder).fingerprint())
    for key, file in others.items():
        views, origin = source_of(file)
        if views and (key in former or views in fingerprints):
            file.unlink()
        elif whole_dataset and origin == dataset_id(whole_dataset):
            set_aside(file)


def source_of(path: Path) -> tuple[str, str]:
    """The fingerprint of the views that `chunk` made a file from, and their `dataset_id`. Empty for any other file."""
    with suppress(MinimarketError), open_hdf5(path) as file:
        return str(file.attrs.get("views", "")), str(file.attrs.get("dataset", ""))
    return "", ""
