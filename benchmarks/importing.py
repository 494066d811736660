"""`import` of ASCII views against a plain Open3D loop that makes them binary, start-up included.

python -m benchmarks.importing ITEM
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.chunk import seconds

ITEMS, VIEWS = 4, 100


def plain_loop(source: Path, out: Path) -> None:
    import open3d

    for file in sorted(source.glob("*/*.pcd")):
        (out / file.parent.name).mkdir(parents=True, exist_ok=True)
        open3d.io.write_point_cloud(str(out / file.relative_to(source)), open3d.io.read_point_cloud(str(file)))


def main(item: Path) -> None:
    import open3d

    with tempfile.TemporaryDirectory() as scratch:
        source, files = Path(scratch, "source"), sorted(item.glob("*.pcd"))
        (first := source / "item0").mkdir(parents=True)
        for file in files[:: len(files) // VIEWS or 1][:VIEWS]:
            open3d.io.write_point_cloud(str(first / file.name), open3d.io.read_point_cloud(str(file)), write_ascii=True)
        for number in range(1, ITEMS):
            (source / f"item{number}").symlink_to(first)
        megabytes = ITEMS * sum(file.stat().st_size for file in first.iterdir()) / 1e6
        ours = seconds("-m", "minimarket", "import", source, "--dataset", Path(scratch, "ours"))
        plain = seconds("-m", "benchmarks.importing", source, Path(scratch, "plain"))
    print(f"{megabytes:.0f} MB: import {ours:.2f} s, plain loop {plain:.2f} s: {plain / ours:.1f} times as fast")


if __name__ == "__main__":
    (plain_loop if len(sys.argv) == 3 else main)(*map(Path, sys.argv[1:]))
