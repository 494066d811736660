"""Finding one product that was captured under two codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.dataset import Item
from minimarket.rig.capture.matching import MATCH, features, likely_turns
from minimarket.rig.geometry import spin

_VIEWS = 32
_SAME_SIZE = 0.004
_SAME_COLORS = 0.8
_STRANGE_SHARE = 0.004
"""Flavours that differ only in a word and a small picture leave a few times this share of points unmatched."""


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
    """The share of one item's points that have none of their place and colour in the other, at the best turn."""
    one, other = _fused(first, _VIEWS), _fused(second, _VIEWS)
    if one is None or other is None:
        return 1.0
    if len(one) > len(other):
        one, other = other, one
    tree, shares = KDTree(features([other], len(other))), []
    for turn in likely_turns([one], [other]):
        turned = features([Cloud(moved(one.points, spin(turn)), one.colors)], 20_000)
        shares.append(np.isinf(tree.query(turned, distance_upper_bound=MATCH)[0]).mean())
    return float(min(shares, default=1))


def _fused(item: Item, most: int) -> Cloud | None:
    """Some of the brightest views together, centred on the axis."""
    top = max((view.level or 0 for view in item.views), default=0)
    views = [view for view in item.views if view.pose and (view.level or 0) == top]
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
