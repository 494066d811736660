"""What a user would write instead, with Open3D, NumPy, h5py and the standard library.

python -m benchmarks.table.peers NAME SOURCE OUT
"""

import json
import os
import shutil
import sys
from pathlib import Path

POINTS = 2048


def info(cloud: Path, out: Path) -> None:
    import open3d

    print(open3d.io.read_point_cloud(str(cloud), remove_nan_points=True).get_center())


def chunk(dataset: Path, out: Path) -> None:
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


def write(samples: Path, out: Path) -> None:
    """Less than `compose` does: it only writes arrays of the same shapes. `samples` is a number."""
    import h5py
    import numpy as np

    out.mkdir()
    with h5py.File(out / "samples.h5", "w") as file:
        for name, width in (("points", 3), ("colors", 3), ("labels", 2)):
            block = np.ones((16, 10 * POINTS, width), np.float32)
            array = file.create_dataset(name, (int(samples.name), *block.shape[1:]), block.dtype)
            for first in range(0, len(array), len(block)):
                array[first : first + len(block)] = block


def convert(source: Path, out: Path) -> None:
    import open3d

    for file in sorted(source.glob("*/*.pcd")):
        (out / file.parent.name).mkdir(parents=True, exist_ok=True)
        open3d.io.write_point_cloud(str(out / file.relative_to(source)), open3d.io.read_point_cloud(str(file)))


def pack(dataset: Path, out: Path) -> None:
    shutil.make_archive(str(out / "archive"), "zip", dataset)


def unpack(archive: Path, out: Path) -> None:
    shutil.unpack_archive(archive, out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
    os.sync()  # Our commands end only once their files are on the disk.
