"""Listing a dataset of the paper's size, and adding one item to its chunks, start-up included.

python -m benchmarks.dataset ITEM SCRATCH

ITEM is a captured item's folder. The first run fills SCRATCH with 79 more, which have its record and, for views, hard
links to one cloud of 64 points, and chunks them. Later runs take the times.
"""

import sys
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import minimarket
from benchmarks.chunk import seconds
from minimarket.core.code import with_check_digit
from minimarket.core.dataset import Item, open_item
from minimarket.core.pcd import write_pcd

POINTS = 64
REPEATS = 3
ITEMS, MANY = 80, 1000


def make_dataset(folder: Path, model: Item, count: int) -> None:
    tiny = model.read(max(model.views, key=lambda view: view.points or 0)).select(np.arange(POINTS))
    for number in range(count):
        item = Item(folder / (code := with_check_digit(f"20{number:010d}")), replace(model.record, code=code))
        write_pcd(first := item.folder / model.views[0].file, tiny)
        for view in model.views[1:]:
            (item.folder / view.file).hardlink_to(first)
        item.save()


def main(item: Path, scratch: Path) -> None:
    model, (dataset, chunks, alone, many) = open_item(item), (scratch / name for name in ("80", "all", "one", "many"))
    if not scratch.exists():
        make_dataset(dataset, model, ITEMS - 1)
        minimarket.chunk(dataset, chunks, points=POINTS)
        (dataset / model.key).symlink_to(item.resolve())
        for number in range(MANY):
            (many / str(number)).mkdir(parents=True)
            (many / str(number) / "item.json").hardlink_to(min(dataset.iterdir()) / "item.json")
        print("Run it again to take the times.")
        return

    def chunking(source: Path, out: Path) -> float:
        (out / f"{model.key}.h5").unlink(missing_ok=True)
        return seconds("-m", "minimarket", "chunk", source, "--points", POINTS, "--out", out)

    listing = min(seconds("-m", "minimarket", "info", dataset) for _ in range(REPEATS))
    print(f"{ITEMS} items, {ITEMS * len(model.views):,} views, best of {REPEATS}. info: {listing:.2f} s")
    one, added = np.min([(chunking(item, alone), chunking(dataset, chunks)) for _ in range(REPEATS)], axis=0)
    print(f"chunk one item alone: {one:.2f} s. Added to the others: {added:.2f} s, {added / one:.2f} times that")
    (many / ".listing.json").unlink(missing_ok=True)
    for name in ("first", "remembered"):
        start = time.perf_counter()
        minimarket.list_items(many, remember=True)
        print(f"list_items on {MANY:,} items, {name}: {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
