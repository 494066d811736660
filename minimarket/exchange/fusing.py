"""An item's views as one cloud."""

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.dataset import Item, View
from minimarket.core.errors import MinimarketError
from minimarket.core.voxels import sums_by, voxel_of_each

_GREY = 170
_POINTS_AT_ONCE = 500_000


def fused_cloud(item: Item, *, pose: int = 1, voxel: float = 0.001, most_views: int | None = None) -> Cloud:
    """The brightest views of one of the item's poses in the table's frame, with a point for each `voxel` cube.

    `most_views` uses only so many, from all round the item: 48 are enough for a preview.
    """
    return fused_with_sides(item, pose, voxel, most_views)[0]


def fused_with_sides(item: Item, pose: int, voxel: float, most_views: int | None) -> tuple[Cloud, np.ndarray]:
    """Also, for each point, the mean direction to the cameras that saw it, which says which side is outside."""
    if not 1e-4 <= voxel <= 0.05:
        raise MinimarketError(f"--voxel is {voxel:g}. Give metres, from 0.0001 to 0.05: 0.001 for 1 mm.")
    sums, waiting, count = np.empty((10, 0)), [], 0
    for view in _chosen(item, pose, most_views):
        cloud, placed = item.read(view), np.array(view.pose, np.float32)
        columns = np.empty((10, len(cloud)), np.float32)
        columns[6:9] = -placed[:3, :3] @ cloud.points.T
        columns[:3] = placed[:3, 3:] - columns[6:9]
        columns[3:6], columns[9] = _GREY if cloud.colors is None else cloud.colors.T, 1
        waiting.append(columns)
        if (count := count + len(cloud)) > max(_POINTS_AT_ONCE, 4 * sums.shape[1]):
            sums, waiting, count = _summed([sums, *waiting], voxel), [], 0
    sums = _summed([sums, *waiting], voxel)
    if not sums.size:
        raise MinimarketError(f"{item.folder}: its views have no points. Capture it again.")
    means = np.ascontiguousarray((sums[:9] / sums[9]).T)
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


def _summed(parts: list[np.ndarray], voxel: float) -> np.ndarray:
    """10×N parts, whose last row is each point's weight, added up cube by cube."""
    places = np.concatenate([part[:3] / part[9] for part in parts], axis=1, dtype=np.float32)
    columns = (np.concatenate([part[row] for part in parts]) for row in range(10))
    return sums_by(voxel_of_each(places.T, voxel), columns)
