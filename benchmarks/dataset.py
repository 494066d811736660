"""Listing a dataset of the paper's size, and adding one item to its chunks, start-up included.

python -m benchmarks.dataset ITEM [COUNT]

ITEM is a captured item's folder. The other COUNT - 1 items have its record and hard links to its views. So that
their chunks take little room, they all link to its smallest view, cut to 64 points.
"""

import sys
import tempfile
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


def make_dataset(folder: Path, model: Item, count: int) -> None:
    tiny = model.read(max(model.views, key=lambda view: view.points or 0)).select(np.arange(POINTS))
    for number in range(count):
        item = Item(folder / (code := with_check_digit(f"20{number:010d}")), replace(model.record, code=code))
        write_pcd(first := item.folder / model.views[0].file, tiny)
        for view in model.views[1:]:
            (item.folder / view.file).hardlink_to(first)
        item.save()


def main(item: Path, count: int) -> None:
    model = open_item(item)
    with tempfile.TemporaryDirectory() as scratch:
        dataset, chunks, alone = (Path(scratch, name) for name in ("dataset", "chunks", "alone"))
        make_dataset(dataset, model, count - 1)
        minimarket.chunk(dataset, chunks, points=POINTS, samples=1)
        (dataset / model.key).symlink_to(item.resolve())
        print("Ready.", file=sys.stderr)

        def chunking(source: Path, out: Path) -> float:
            (out / f"{model.key}.h5").unlink(missing_ok=True)
            return seconds("-m", "minimarket", "chunk", source, "--points", POINTS, "--out", out)

        listing = min(seconds("-m", "minimarket", "info", dataset) for _ in range(REPEATS))
        print(f"{count} items, {count * len(model.views):,} views, best of {REPEATS}. info: {listing:.2f} s")
        for name in ("first", "remembered"):
            start = time.perf_counter()
            minimarket.list_items(dataset, remember=True)
            print(f"list_items, {name}: {1000 * (time.perf_counter() - start):.1f} ms")
        one, added = np.min([(chunking(item, alone), chunking(dataset, chunks)) for _ in range(REPEATS)], axis=0)
        print(f"chunk one item alone: {one:.2f} s. Added to the others: {added:.2f} s, {added / one:.2f} times that")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 80)
