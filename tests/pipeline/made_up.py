"""Small datasets, scenes and files in the paper's authors' formats, made without the simulator."""

import h5py
import numpy as np

from minimarket.core.camera import Pinhole, look_at, moved
from minimarket.core.cloud import Cloud
from minimarket.core.files import checksum
from minimarket.core.frame import Frame
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import Scene
from minimarket.dataset.item import Item
from minimarket.dataset.schema import ItemRecord, View, as_matrix

RED, GREEN, BLUE = "5410126116953", "5034660021445", "0036000291452"
COLORS = {RED: (210, 30, 30), GREEN: (30, 200, 40), BLUE: (30, 40, 210)}
NAMES = {RED: "Red jar", GREEN: "Green jar", BLUE: "Blue jar"}
TINY = {
    "model": "pointnet2",
    "precision": "float32",  # Left to itself, it would follow the processor, and so would the figures.
    "deterministic": True,
    "batch_size": 4,
    "optimizer": {"rate": 0.004},
    "schedule": {"name": "cosine"},
    "samples": {"points": 256, "aliens": 2, "per_epoch": 40},
    "network": {"centres": [32, 12, 6, 3], "radii": [0.015, 0.03, 0.06, 0.1], "members": 6, "scored_points": 64},
}
SMALL_SCENES = {"points": 128, "voxel": 0.014, "crops_per_scene": 1000, "views": 4, "distractors": 8}


def jar_side(rng, count, color, turn=0.0):
    """Half of a jar that stands off the table's centre, in the table's frame."""
    angle = turn + rng.uniform(-1.2, 1.2, count)
    points = np.stack([0.03 * np.cos(angle) + 0.02, 0.03 * np.sin(angle), rng.uniform(0.001, 0.06, count)], axis=1)
    colors = (color + rng.integers(-20, 20, (count, 3))).astype(np.uint8)
    return Cloud(points.astype(np.float32), colors)


def write_item(folder, code, steps=5, levels=2, points=600, bare=False):
    rng, views = np.random.default_rng(int(code)), []
    for step in range(steps):
        turn = 2 * np.pi * step / steps
        pose = look_at(np.array([0.4 * np.cos(turn), 0.4 * np.sin(turn), 0.2]), np.zeros(3))
        side = jar_side(rng, points, COLORS[code], turn)
        for level in range(levels):
            seen = moved(side.points, np.linalg.inv(pose)) + rng.normal(0, 1e-4, (points, 3)).astype(np.float32)
            write_pcd(file := folder / f"{step:03}-{level}.pcd", Cloud(seen, side.colors))
            views.append(View(file.name, "top", step, level, as_matrix(pose), checksum(file.read_bytes()), points))
    if not bare:
        Item(folder, ItemRecord(code=code, name=NAMES[code], simulated=True, views=views)).save()
    return folder


def write_dataset(folder, **options):
    for code in COLORS:
        write_item(folder / code, code, **options)
    return folder


def write_authors_chunks(path, code, count=12, size=64, real=50):
    rng = np.random.default_rng(int(code))
    points, colors = np.zeros((2, count, size, 3))
    for row in range(count):
        side = jar_side(rng, real, COLORS[code], row)
        points[row, :real], colors[row, :real] = side.points, side.colors / 255
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["point_clouds"], file["color_clouds"] = points, colors


def squares(*codes, name="shelf"):
    """A labelled frame with a 20-pixel square for each code, and no depth behind them."""
    color, depth, labels = np.zeros((40, 160, 3), np.uint8), np.zeros((40, 160), np.float32), np.zeros((40, 160), int)
    for label, code in enumerate(codes, 1):
        window = np.s_[10:30, 50 * label - 40 : 50 * label - 20]
        color[window], depth[window], labels[window] = COLORS[code], 0.5, label
    frame = Frame(color, depth, Pinhole(160, 40, 200, 200, 80, 20))
    return Scene(name, frame, labels.ravel(), dict(enumerate(codes, 1)))


def write_authors_samples(folder):
    """Five views, each used four times. Padding moves with its object and takes its label; the rest is alien."""
    rng = np.random.default_rng(0)
    sizes = [64, 63, 50, 41, 30] * 4
    views = {size: jar_side(rng, size, COLORS[RED]) for size in sizes[:5]}
    points, colors, labels = np.zeros((20, 192, 3)), np.zeros((20, 192, 3)), np.zeros((20, 192, 2))
    for row, size in enumerate(sizes):
        for start, side in ((0, views[size]), (64, jar_side(rng, 40, COLORS[GREEN]))):
            own = np.s_[row, start : start + len(side)]
            points[own], colors[own] = side.points * (1, 1, len(side) / 40) + (0, 0, 0.4), side.colors / 255
            colors[row, start + 5] = 0  # Real print can be black.
            pose = look_at(rng.uniform(-0.25, 0.25, 3), np.zeros(3))
            points[row, start : start + 64] = moved(points[row, start : start + 64], pose)
    labels[:, :64, 0] = labels[:, 64:, 1] = 1
    with h5py.File(path := folder / "tea_80_bags_1200_2048_segmentation_20480_4800", "w") as file:
        file["seg_points"], file["seg_colors"], file["seg_labels"] = points, colors, labels
    return path, sizes
