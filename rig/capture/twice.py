"""Finding one product that was captured under two codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.dataset import Item
from minimarket.rig.capture.matching import likely_turns
from minimarket.rig.geometry import spin

_VIEWS = 32
_SAME_SIZE = 0.004
_SAME_COLORS = 0.8
_SAME_SHAPE = 0.7
_CELL, _NEIGHBOURS, _DIFFERENT = 0.002, 8, 24
_STRANGE_SHARE = 0.012
"""The paper's two jars have three times this share, and one jar captured twice has a quarter of it."""


@dataclass(frozen=True)
class _Outside:
    """What does not change when an item is turned."""

    size: np.ndarray
    colors: np.ndarray


def look_alikes(items: Sequence[Item]) -> list[tuple[Item, Item]]:
    """Pairs with one shape and one print. Only items whose views have poses, and that stood the same way up."""
    known = [(item, _outside(cloud)) for item in items if (cloud := _fused(item, _VIEWS // 2))]
    sizes = np.array([outside.size for _, outside in known])
    pairs = []
    for index, (item, outside) in enumerate(known):
        for earlier in np.flatnonzero(np.abs(sizes[:index] - outside.size).max(axis=1) < _SAME_SIZE):
            other, theirs = known[earlier]
            if (
                np.minimum(outside.colors, theirs.colors).sum() > _SAME_COLORS
                and strangeness(other, item) < _STRANGE_SHARE
            ):
                pairs.append((other, item))
                break
    return pairs


def strangeness(first: Item, second: Item) -> float:
    """The share of one item's points that have another colour on the other, at the best turn."""
    one, other = _fused(first, _VIEWS), _fused(second, _VIEWS)
    if one is None or other is None:
        return 1.0
    if len(one) > len(other):
        one, other = other, one
    turns = likely_turns([one], [other])
    (points, colors), (places, shades) = _surface(one), _surface(other)
    tree, shares = KDTree(places), []
    for turn in turns:
        distances, near = tree.query(moved(points, spin(turn)), k=_NEIGHBOURS)
        seen = distances[:, 0] < 2 * _CELL
        differences = np.abs(shades[near[seen].clip(max=len(shades) - 1)] - colors[seen, None]).max(axis=2).min(axis=1)
        shares.append(np.mean(differences > _DIFFERENT) if seen.mean() > _SAME_SHAPE else 1)
    return float(min(shares, default=1))


def _surface(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points with the mean colour around each, so that neither noise nor the camera's distance counts."""
    cells = np.floor(cloud.points / _CELL).astype(np.int64) @ (1, 2**20, 2**40)
    _, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(which, column) for column in (*cloud.points.T, *np.asarray(cloud.colors).T)])
    points = (sums[:, :3] / counts[:, None]).astype(np.float32)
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
    sample = points[:: max(1, len(points) // 20_000), :2]
    angles = np.radians(np.arange(0, 360, 15))
    directions = np.array([np.cos(angles), np.sin(angles)])
    reaches = np.quantile(sample @ directions, 0.995, axis=0)
    points[:, :2] -= 2 * (directions * reaches).mean(axis=1)  # The Steiner point, which moves and turns with the item.
    return Cloud(points, np.concatenate(colors))


def _outside(cloud: Cloud) -> _Outside:
    sample = cloud.select(np.arange(0, len(cloud), max(1, len(cloud) // 10_000)))
    size = np.quantile([np.hypot(*sample.points[:, :2].T), sample.points[:, 2]], 0.995, axis=1)
    counts = np.histogramdd(np.asarray(sample.colors), 3, [(0, 256)] * 3)[0].ravel()
    return _Outside(size, counts / counts.sum())
