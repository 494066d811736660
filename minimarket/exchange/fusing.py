"""An item's views as one cloud."""

import numpy as np

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.dataset import Item, View
from minimarket.core.errors import MinimarketError

_GREY = 170
_POINTS_AT_ONCE = 2_000_000


def fused_cloud(item: Item, *, pose: int = 1, voxel: float = 0.001, most_views: int | None = None) -> Cloud:
    """The brightest views of one of the item's poses in the table's frame, with a point for each `voxel` cube.

    `most_views` uses only so many, from all round the item: 48 are enough for a preview.
    """
    return fused_with_sides(item, pose, voxel, most_views)[0]


def fused_with_sides(item: Item, pose: int, voxel: float, most_views: int | None) -> tuple[Cloud, np.ndarray]:
    """Also, for each point, the mean direction to the cameras that saw it, which says which side is outside."""
    if not 1e-4 <= voxel <= 0.05:
        raise MinimarketError(f"--voxel is {voxel:g}. Give metres, from 0.0001 to 0.05: 0.001 for 1 mm.")
    sums, waiting = np.empty((0, 10)), []
    for view in _chosen(item, pose, most_views):
        cloud, placed = item.read(view), np.array(view.pose)
        rows = np.ones((len(cloud), 10), np.float32)
        rows[:, :3] = moved(cloud.points, placed)
        rows[:, 3:6] = _GREY if cloud.colors is None else cloud.colors
        rows[:, 6:9] = placed[:3, 3] - rows[:, :3]
        waiting.append(rows)
        if sum(map(len, waiting)) > _POINTS_AT_ONCE:
            sums, waiting = _summed(np.concatenate([sums, *waiting]), voxel), []
    sums = _summed(np.concatenate([sums, *waiting]), voxel)
    if not len(sums):
        raise MinimarketError(f"{item.folder}: its views have no points. Capture it again.")
    means = sums[:, :9] / sums[:, 9:]
    return Cloud(means[:, :3].astype(np.float32), np.rint(means[:, 3:6]).astype(np.uint8)), means[:, 6:]


def _chosen(item: Item, pose: int, most: int | None) -> list[View]:
    if pose not in item.stances:
        raise MinimarketError(f"{item.folder}: has no pose {pose}. Choose {' or '.join(map(str, item.stances))}.")
    if not (views := item.brightest(pose)):
        raise MinimarketError(
            f"{item.folder}: its views do not say where their cameras stood, so they cannot be fused. "
            "Open them one by one, or capture the item."
        )
    return [views[index] for index in np.random.default_rng(0).permutation(len(views))[:most]]


def _summed(rows: np.ndarray, voxel: float) -> np.ndarray:
    """Rows that end in their weight, added up cube by cube."""
    cells = np.floor(rows[:, :3] / (rows[:, 9:] * voxel)).astype(np.int64) @ (2**42, 2**21, 1)
    owner = np.unique(cells, return_inverse=True)[1]
    return np.column_stack([np.bincount(owner, column) for column in rows.T])
