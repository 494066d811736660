"""Finding one product that was captured under two codes."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved, spin
from minimarket.core.cloud import Cloud
from minimarket.core.errors import Progress
from minimarket.core.machine import cores
from minimarket.core.voxels import sums_by, voxel_of_each
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.register import likely_turns

_VIEWS = 32
_SAME_SIZE = 0.004
_SAME_COLORS = 0.8
_SAME_SHAPE = 0.7
_CELL = 0.002
"""Metres."""
_NEIGHBOURS = 8
_DIFFERENT = 24
"""Levels of a colour channel."""
_STRANGE_SHARE = 0.012
"""The paper's two jars have three times this share, and one jar captured twice has a quarter of it."""
_SPOTS = 6000
_ASKED = 500
_SAME_SPOT = 1.5
_TRIED = 2
"""How many of an item's likeliest duplicates are registered to it."""
_UNMATCHED_SHARE = 0.1
"""Of spots with no match at any turn. Two captures of one simulated item have at most a quarter of this."""


@dataclass(frozen=True)
class Outside:
    """What does not change when an item is turned."""

    size: np.ndarray
    colors: np.ndarray
    spots: np.ndarray
    """Points in random order, as distance from the axis, height and colour."""


def outside(item: Item) -> Outside | None:
    """None unless its views have poses and colours."""
    if (cloud := _fused(item, _VIEWS // 2)) is None:
        return None
    sample = cloud.select(np.random.default_rng(0).integers(len(cloud), size=_SPOTS))
    place, colors = np.array([np.hypot(*sample.points[:, :2].T), sample.points[:, 2]]), np.asarray(sample.colors)
    counts = np.bincount(colors // 86 @ np.array([9, 3, 1]), minlength=27)
    spots = np.column_stack([place.T / _SAME_SIZE, colors / _DIFFERENT]).astype(np.float32, "C")
    return Outside(_far_end(place), counts / _SPOTS, spots)


def look_alikes(outsides: Mapping[Path, Outside], progress: Progress) -> list[tuple[Path, Path]]:
    """Pairs of folders whose items have one shape and one print, and stood the same way up."""
    folders, known = list(outsides), list(outsides.values())
    sizes, colors = np.array([each.size for each in known]), np.array([each.colors for each in known])

    def twin(index: int) -> Path | None:
        own = known[index]
        alike = np.flatnonzero(np.abs(sizes[:index] - own.size).max(axis=1) < _SAME_SIZE)
        if not len(alike := alike[np.minimum(colors[alike], own.colors).sum(axis=1) > _SAME_COLORS]):
            return None
        # Finding the turn is slow, and a brand's flavours are all of one size, so only the likeliest are tried.
        tree, shares = KDTree(own.spots), {}
        for earlier in alike:
            distances, _ = tree.query(known[earlier].spots[:_ASKED], distance_upper_bound=_SAME_SPOT)
            shares[folders[earlier]] = np.mean(distances >= _SAME_SPOT)
        for other in sorted(shares, key=shares.__getitem__)[:_TRIED]:
            if shares[other] >= _UNMATCHED_SHARE:
                break
            if strangeness(open_item(other), open_item(folders[index])) < _STRANGE_SHARE:
                return other
        return None

    pairs = []
    with ThreadPoolExecutor(min(cores(), 4)) as pool:
        for done, (folder, other) in enumerate(zip(folders, pool.map(twin, range(len(known))), strict=True), 1):
            pairs += [(other, folder)] if other else []
            progress("Comparing items", done, len(folders))
    return pairs


def strangeness(first: Item, second: Item) -> float:
    """The share of one item's points that have another colour on the other, at the best turn."""
    one, other = _fused(first, _VIEWS), _fused(second, _VIEWS)
    if one is None or other is None:
        return 1.0
    if len(one) > len(other):
        one, other = other, one
    (points, colors), (places, shades) = _surface(one), _surface(other)
    turns = likely_turns([Cloud(points, colors)], [Cloud(places, shades)])
    tree, shares = KDTree(places), []
    for turn in turns:
        distances, near = tree.query(moved(points, spin(turn)), k=_NEIGHBOURS)
        seen = distances[:, 0] < 2 * _CELL
        differences = np.abs(shades[near[seen].clip(max=len(shades) - 1)] - colors[seen, None]).max(axis=2).min(axis=1)
        shares.append(np.mean(differences > _DIFFERENT) if seen.mean() > _SAME_SHAPE else 1)
    return float(min(shares, default=1))


def _surface(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points with the mean colour around each, so that neither noise nor the camera's distance counts."""
    which = voxel_of_each(cloud.points, _CELL)
    sums, counts = sums_by(which, (*cloud.points.T, *np.asarray(cloud.colors).T)).T, np.bincount(which)
    points = (sums[:, :3] / counts[:, None]).astype(np.float32, "C")
    near = KDTree(points).query(points, k=_NEIGHBOURS)[1].clip(max=len(points) - 1)
    return points, (sums[:, 3:][near].sum(axis=1) / counts[near].sum(axis=1, keepdims=True)).astype(np.float32)


def _fused(item: Item, most: int) -> Cloud | None:
    """Some of the brightest views together, centred on the axis."""
    views = item.brightest()
    chosen = [views[index] for index in np.random.default_rng(0).permutation(len(views))[:most]]
    clouds = [(item.read(view), np.array(view.pose)) for view in chosen]
    colors = [cloud.colors for cloud, _ in clouds if cloud.colors is not None]
    if len(colors) < len(clouds) or sum(map(len, colors)) < 200:
        return None
    points = np.concatenate([moved(cloud.points, pose) for cloud, pose in clouds])
    sample = points[:: len(points) // 10_000 + 1, :2]
    angles = np.radians(np.arange(0, 360, 15, dtype=np.float32))
    directions = np.array([np.cos(angles), np.sin(angles)])
    reaches = _far_end(directions.T @ sample.T)
    points[:, :2] -= 2 * (directions * reaches).mean(axis=1)  # The Steiner point, which moves and turns with the item.
    return Cloud(points, np.concatenate(colors))


def _far_end(rows: np.ndarray) -> np.ndarray:
    """Each row's largest value, strays apart."""
    return np.partition(rows, at := int(0.995 * rows.shape[1]))[:, at]
