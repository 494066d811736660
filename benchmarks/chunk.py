"""`chunk` against a plain Open3D, NumPy and h5py loop over the same views, start-up included.

python -m benchmarks.chunk DATASET
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POINTS = 2048
REPEATS = 3


def plain_loop(dataset: Path, out: Path) -> None:
    import h5py
    import numpy as np
    import open3d

    out.mkdir()
    for record in sorted(dataset.glob("*/item.json")):
        points, colors = [], []
        for view in json.loads(record.read_text())["views"]:
            cloud = open3d.io.read_point_cloud(str(record.parent / view["file"])).transform(view["pose"])
            order = np.argsort(np.asarray(cloud.points)[:, 2])
            for kept, values in ((points, cloud.points), (colors, cloud.colors)):
                padded = np.pad(np.asarray(values)[order], ((0, -len(order) % POINTS), (0, 0)))
                kept.append(padded.reshape(-1, POINTS, 3).astype(np.float32))
        with h5py.File(out / f"{record.parent.name}.h5", "w") as file:
            file["point_clouds"], file["color_clouds"] = np.concatenate(points), np.concatenate(colors)


def seconds(*words: object) -> float:
    """How long a new Python process takes with these arguments."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - start


def main(dataset: Path) -> None:
    ours, plain = [], []
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "chunks"
        for _ in range(REPEATS):
            ours.append(seconds("-m", "minimarket", "chunk", dataset, "--points", POINTS, "--out", out))
            shutil.rmtree(out)
            plain.append(seconds("-m", "benchmarks.chunk", dataset, out))
            shutil.rmtree(out)
    views = [view for record in dataset.glob("*/item.json") for view in json.loads(record.read_text())["views"]]
    print(f"{len(views):,} views of {sum(view['points'] for view in views) // len(views):,} points, best of {REPEATS}")
    print(f"chunk {min(ours):.2f} s, plain loop {min(plain):.2f} s: {min(plain) / min(ours):.1f} times as fast")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        plain_loop(*map(Path, sys.argv[1:]))
    else:
        main(Path(sys.argv[1]))
