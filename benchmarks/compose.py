"""`compose`, start-up included, against h5py doing nothing but write arrays of the same shapes and types.

python -m benchmarks.compose DATASET
"""

import sys
import tempfile
import time
from pathlib import Path

import h5py

import minimarket
from benchmarks.chunk import POINTS, REPEATS, seconds

SAMPLES = 4000
BLOCK = 16


def write_only(composed: Path, out: Path) -> float:
    with h5py.File(composed) as file:
        blocks = {key: file[key][:BLOCK] for key in ("seg_points", "seg_colors", "seg_labels")}
    composed.unlink()
    start = time.perf_counter()
    with h5py.File(out, "w") as file:
        for key, block in blocks.items():
            array = file.create_dataset(key, (SAMPLES, *block.shape[1:]), block.dtype)
            for first in range(0, SAMPLES, BLOCK):
                array[first : first + BLOCK] = block
    return time.perf_counter() - start


def main(dataset: Path) -> None:
    ours, floor = [], []
    with tempfile.TemporaryDirectory() as scratch:
        chunks, out = Path(scratch) / "chunks", Path(scratch) / "samples.h5"
        target = minimarket.chunk(dataset, chunks, points=POINTS, samples=1200)[0].item
        for _ in range(REPEATS):
            ours.append(
                seconds("-m", "minimarket", "compose", chunks, "--target", target, "--samples", SAMPLES, "--out", out)
            )
            size = out.stat().st_size
            floor.append(write_only(out, out))
            out.unlink()
    print(f"{SAMPLES:,} samples of {10 * POINTS:,} points, {size / 1e9:.1f} GB, best of {REPEATS}")
    print(f"compose {min(ours):.2f} s, h5py alone {min(floor):.2f} s: {min(ours) / min(floor):.1f} times as long")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
