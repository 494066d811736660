"""An item's views as chunks, a lot of views at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.processes import in_processes
from minimarket.dataset.item import Item
from minimarket.dataset.schema import USUAL_VIEW, View
from minimarket.pipeline.density import thinned
from minimarket.pipeline.groups import outline

_LOT_POINTS = 262_144
_MOST_WORKERS = 4
"""More would only wait for the one process that writes."""


@dataclass(frozen=True)
class Cut:
    points: int
    samples: int | None
    voxel: float | None
    seed: int | None


@dataclass
class Lot:
    counts: np.ndarray
    """How many chunks each of its views gives."""
    outlines: np.ndarray
    """Of each view, unless they are grouped by step."""
    rows: np.ndarray
    """2×N×P×3: the chunks' points and their colours. It is good only until the next lot is asked for."""


def sorted_view(item: Item, view: View, voxel: float | None) -> Cloud:
    """A view in the table's frame, if its pose is known, with its points in order of z."""
    cloud = item.read(view)
    if not len(cloud):
        return Cloud(cloud.points, np.empty((0, 3), np.uint8))
    if cloud.colors is None:
        raise MinimarketError(f"{item.folder / view.file}: has no colours. Export it with an rgb field.")
    if view.pose is not None:
        cloud = Cloud(moved(cloud.points, np.array(view.pose)), cloud.colors)
    if voxel:
        cloud, _ = thinned(cloud, voxel)
    # Sorting (z, index) words is stable, and several times as fast as argsort.
    bits = cloud.points[:, 2].view(np.int32).copy()
    words = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    words <<= 32
    words |= np.arange(len(words))
    words.sort()
    words &= 0xFFFFFFFF
    return cloud.select(words)


def has_steps(item: Item) -> bool:
    return all(view.step is not None for view in item.views)


def lots(item: Item, cut: Cut, workers: int) -> Iterator[Lot]:
    """All of the item's views in order. The lots are the same for any number of `workers`."""
    largest, views = max([1, *(view.points or USUAL_VIEW for view in item.views)]), range(len(item.views))
    step = max(1, _LOT_POINTS // (-(-largest // cut.points) * cut.points))
    parts, trays = [views[first : first + step] for first in views[::step]], []
    if (workers := min(workers, len(parts) // 2, _MOST_WORKERS)) > 1:
        from multiprocessing.sharedctypes import RawArray

        # Sending the chunks back through a pipe would take as long as the other processes save.
        trays = [RawArray("f", 6 * _LOT_POINTS) for _ in range(workers + 2)]
    jobs = [(part, at % max(len(trays), 1)) for at, part in enumerate(parts)]
    work = partial(_cut_lot, item, cut, _draw(item, cut), has_steps(item), trays)
    answers = in_processes(work, jobs, workers, ahead=len(trays) - 1)
    for (_, tray), (counts, outlines, rows) in zip(jobs, answers, strict=True):
        yield Lot(counts, outlines, _laid_on(trays[tray], counts.sum(), cut.points) if rows is None else rows)


def _cut_lot(
    item: Item, cut: Cut, kept: list[np.ndarray] | None, by_step: bool, trays: list[Any], views: range, tray: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows are None if they were left on the tray."""
    size, clouds = cut.points, []
    counts, outlines = np.zeros(len(views), np.int64), np.zeros((len(views), 9))
    for at, index in enumerate(views):
        if kept is None or len(kept[index]):
            cloud = sorted_view(item, item.views[index], cut.voxel)
            if not by_step:
                outlines[at] = outline(cloud.points)
            if kept is not None:
                cloud = cloud.select(np.isin(np.arange(len(cloud)) // size, kept[index]))
            counts[at] = -(-len(cloud) // size)
            clouds.append(cloud)
    fits = bool(trays) and counts.sum() * size <= _LOT_POINTS
    rows = _laid_on(trays[tray], counts.sum(), size) if fits else np.empty((2, counts.sum(), size, 3), np.float32)
    (points, colors), start = rows.reshape(2, -1, 3), 0
    for cloud in clouds:
        assert cloud.colors is not None
        end = start + len(cloud)
        points[start:end] = cloud.points
        np.divide(cloud.colors, np.float32(255), out=colors[start:end])
        start = end + -end % size
        points[end:start] = colors[end:start] = 0
    return counts, outlines, None if fits else rows


def _laid_on(tray: Any, chunks: int, size: int) -> np.ndarray:
    return np.frombuffer(tray, np.float32, 6 * chunks * size).reshape(2, chunks, size, 3)


def _draw(item: Item, cut: Cut) -> list[np.ndarray] | None:
    """Which chunks of each view to keep. No view gives two more than another that has some left."""
    if cut.samples is None:
        return None
    sizes = [
        len(sorted_view(item, view, cut.voxel)) if cut.voxel or view.points is None else view.points
        for view in item.views
    ]
    counts = -(-np.array(sizes, np.int64) // cut.points)
    if counts.sum() <= cut.samples:
        return None
    rng, quotas = np.random.default_rng(cut.seed), np.zeros_like(counts)
    while (left := cut.samples - quotas.sum()) >= len(spare := np.flatnonzero(quotas < counts)):
        quotas[spare] += 1
    if left:  # A fixed stride could fall on one camera every time.
        quotas[[rng.choice(stretch) for stretch in np.array_split(spare, left)]] += 1
    return [rng.choice(count, quota, replace=False) for count, quota in zip(counts, quotas, strict=True)]
