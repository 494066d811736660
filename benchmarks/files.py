"""`info` on a cloud against reading it with Open3D, start-up included; and the time to write a frame's result.

python -m benchmarks.files
"""

import tempfile
import timeit
from pathlib import Path

from benchmarks.chunk import REPEATS, seconds
from minimarket.pipeline.result import Result, make_things, write_result
from minimarket.rig.sim.products import catalogue
from minimarket.rig.sim.scenes import make_scene

_OPEN3D = "import sys, open3d; print(open3d.io.read_point_cloud(sys.argv[1], remove_nan_points=True).get_center())"


def main() -> None:
    scene = make_scene([product.code for product in catalogue(7)])
    found = {label: (code, 1.0) for label, code in scene.items.items()}
    with tempfile.TemporaryDirectory() as scratch:

        def write() -> None:
            write_result(Path(scratch), Result(scene, scene.labels, make_things(scene.cloud, scene.labels, found, {})))

        print(f"A 640×480 result, measured and written: {1000 * min(timeit.repeat(write, number=1, repeat=10)):.0f} ms")
        cloud = Path(scratch) / f"{scene.name}.pcd"
        ours = min(seconds("-m", "minimarket", "info", cloud, "--json") for _ in range(REPEATS))
        theirs = min(seconds("-c", _OPEN3D, cloud) for _ in range(REPEATS))
    print(f"info on its cloud {ours:.2f} s, Open3D {theirs:.2f} s: {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
