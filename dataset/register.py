"""Registering two coloured clouds of an item that differ by a turn about z."""

from collections.abc import Sequence

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved, spin
from minimarket.core.cloud import Cloud

_MATCH = 2.0
_NEAR = 0.003
"""Metres."""
_ALIKE = 24.0
"""The difference in colour that counts as much as `_NEAR` when points are matched."""
_APART = 15
_FEWEST_SHARED = 100
_BANDS = 8
_LEAST_CONTRAST = 1.1
"""How much worse a wrong turn must fit than the best."""
_LEAST_ERROR = 0.3
"""Degrees that the scatter does not show, such as those of the calibration."""


def likely_turns(saved: Sequence[Cloud], seen: Sequence[Cloud]) -> list[float]:
    """Angles by which the `saved` points could be turned about z to lie on the `seen` ones, the best first."""
    old, new = _features(saved, 6000), _features(seen, 150_000)
    if min(len(old), len(new)) < 30:
        return []
    tree = KDTree(new)

    def fit(angles: np.ndarray, points: np.ndarray) -> np.ndarray:
        distances = _distances(tree, _turned(points, angles)).T.copy()
        return np.clip(1 - (distances / _MATCH) ** 2, 0, 1).mean(axis=1)

    angles = np.arange(0.0, 360, 2)
    scores = fit(angles, old[:400])
    least = max(0.15, 0.88 * scores.max())
    turns: list[float] = []
    while len(turns) < 3 and scores.max() >= least:
        best = peak = angles[scores.argmax()]
        for span, count in ((3, 1500), (1.5, 6000)):
            offsets = np.linspace(-span, span, 7)
            curve = np.polyfit(offsets, fit(best + offsets, old[:count]), 2)
            best += np.clip(-curve[1] / (2 * curve[0]), -span, span) if curve[0] < 0 else 0
        turns.append(float(best))
        scores[np.abs((angles - peak + 180) % 360 - 180) < _APART] = 0
    return turns


def small_turn(source: Sequence[Cloud], target: Sequence[Cloud], most: float) -> tuple[float, float] | None:
    """The turn about z, of up to `most` degrees, that lays `source` on `target`, and its standard error.

    None where they hardly overlap, or look the same at any turn.
    """
    points, fixed = _features(source, 1500), _features(target, 60_000)
    if min(len(points), len(fixed)) < _FEWEST_SHARED:
        return None
    turned = _turned(points, angles := np.arange(-most - 2, most + 2.5))
    # Where a point's path leaves the other's surface, its misfit would tell where the camera stood, not the item.
    path = np.ascontiguousarray(turned[:, ::2, :3])
    gaps = KDTree(np.ascontiguousarray(fixed[:, :3])).query(path.reshape(-1, 3))[0].reshape(len(path), -1)
    if len(turned := turned[gaps.max(axis=1) < 1]) < _FEWEST_SHARED:
        return None
    misfits = np.minimum(_distances(KDTree(fixed), turned), _MATCH) ** 2
    turn, curve = _lowest(angles, total := misfits.sum(axis=0)), misfits.mean(axis=0)
    if abs(turn) > most or np.median(curve) < _LEAST_CONTRAST * curve.min():
        return None
    # A jackknife over bands of height.
    bands = np.array_split(misfits[np.argsort(turned[:, 0, 2])], _BANDS)
    scatter = np.std([_lowest(angles, total - band.sum(axis=0)) for band in bands]) * np.sqrt(_BANDS - 1)
    return turn, float(np.hypot(scatter, _LEAST_ERROR))


def _lowest(angles: np.ndarray, misfit: np.ndarray) -> float:
    at = int(np.clip(misfit.argmin(), 2, len(angles) - 3))
    bend, slope, _ = np.polyfit(angles[at - 2 : at + 3] - angles[at], misfit[at - 2 : at + 3], 2)
    return float(angles[at] + (np.clip(-slope / (2 * bend), -2, 2) if bend > 0 else 0))


def _turned(points: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Each point's turns come one after another, so that a search takes nearly the path of the one before it."""
    turned = np.repeat(points[:, None], len(angles), axis=1)
    for at, angle in enumerate(angles):
        turned[:, at, :3] = moved(points[:, :3], spin(angle))
    return turned


def _distances(tree: KDTree, turned: np.ndarray) -> np.ndarray:
    return tree.query(turned.reshape(-1, 6), distance_upper_bound=_MATCH)[0].reshape(len(turned), -1)


def _features(clouds: Sequence[Cloud], most: int) -> np.ndarray:
    """At most `most` points in random order, as place and colour. Two within _MATCH of each other are the same spot."""
    rows = [
        np.hstack([cloud.points / _NEAR, np.divide(cloud.colors, _ALIKE)])
        for cloud in clouds
        if cloud.colors is not None
    ]
    table = np.concatenate([np.empty((0, 6)), *rows], dtype=np.float32)
    return table[np.random.default_rng(0).choice(len(table), min(most, len(table)), replace=False)]
