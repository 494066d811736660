"""An item's views as one cloud."""

from functools import partial

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.machine import cores
from minimarket.core.parallel import in_order
from minimarket.core.voxels import sums_by, voxel_of_each
from minimarket.dataset.item import Item
from minimarket.dataset.schema import USUAL_VIEW, View

_GREY = 170
_POINTS_AT_ONCE = 1_000_000


def fused_cloud(item: Item, *, pose: int = 1, voxel: float = 0.001, most_views: int | None = None) -> Cloud:
    """The brightest views of one of the item's poses in the table's frame, with a point for each `voxel` cube.

    `most_views` uses only so many, from all round the item: 48 are enough for a preview.
    """
    return _fused(item, pose, voxel, most_views, sides=False)[0]


def fused_with_sides(item: Item, pose: int, voxel: float, most_views: int | None) -> tuple[Cloud, np.ndarray]:
    """Also, for each point, the mean direction to the cameras that saw it, which says which side is outside."""
    return _fused(item, pose, voxel, most_views, sides=True)


def _fused(item: Item, pose: int, voxel: float, most_views: int | None, sides: bool) -> tuple[Cloud, np.ndarray]:
    if not 1e-4 <= voxel <= 0.05:
        raise MinimarketError(f"--voxel is {voxel:g}. Give metres, from 0.0001 to 0.05: 0.001 for 1 mm.")
    views = _chosen(item, pose, most_views)
    step = max(1, _POINTS_AT_ONCE * len(views) // sum(view.points or USUAL_VIEW for view in views))
    lots = [views[first : first + step] for first in range(0, len(views), step)]
    parts: list[np.ndarray] = []
    for part in in_order(partial(_lot_sums, item, voxel, sides), lots, min(cores(), 4)):
        parts.append(part)
        if sum(each.size for each in parts) > 4 * parts[0].size:
            parts = [_merged(parts, voxel)]
    sums = _merged(parts, voxel)
    if not sums.size:
        raise MinimarketError(f"{item.folder}: its views have no points. Capture it again.")
    means = np.ascontiguousarray((sums[:-1] / sums[-1]).T)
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


def _lot_sums(item: Item, voxel: float, sides: bool, views: list[View]) -> np.ndarray:
    """A column for each cube: its points' places, colours and perhaps sides added up, and then their number."""
    clouds = [item.read(view) for view in views]
    columns, start = np.empty((9 if sides else 6, sum(map(len, clouds))), np.float32), 0
    for view, cloud in zip(views, clouds, strict=True):
        own, placed = columns[:, start : (start := start + len(cloud))], np.array(view.pose, np.float32)
        turned = placed[:3, :3] @ cloud.points.T
        np.add(turned, placed[:3, 3:], out=own[:3])
        own[3:6] = _GREY if cloud.colors is None else cloud.colors.T
        if sides:
            np.negative(turned, out=own[6:])
    owner = voxel_of_each(columns[:3].T, voxel)
    return np.vstack([sums_by(owner, columns), np.bincount(owner)])


def _merged(parts: list[np.ndarray], voxel: float) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    sums = np.concatenate(parts, axis=1)
    return sums_by(voxel_of_each((sums[:3] / sums[-1]).astype(np.float32).T, voxel), sums)
