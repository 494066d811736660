"""Registering two coloured clouds of an item that differ by a turn about z."""

from collections.abc import Sequence

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved, spin
from minimarket.core.cloud import Cloud

_MATCH = 2.0
_NEAR, _ALIKE = 0.003, 24.0
"""A distance and a difference in colour that count the same when points are matched."""
_APART = 15


def likely_turns(saved: Sequence[Cloud], seen: Sequence[Cloud]) -> list[float]:
    """Angles by which the `saved` points could be turned about z to lie on the `seen` ones, the best first."""
    old, new = _features(saved, 6000), _features(seen, 150_000)
    if min(len(old), len(new)) < 30:
        return []
    tree = KDTree(new)

    def fit(angles: np.ndarray, points: np.ndarray) -> np.ndarray:
        # Each point's turns come one after another, so that a search takes nearly the path of the one before it.
        turned = np.repeat(points[:, None], len(angles), axis=1)
        for at, angle in enumerate(angles):
            turned[:, at, :3] = moved(points[:, :3], spin(angle))
        distances = tree.query(turned.reshape(-1, 6), distance_upper_bound=_MATCH)[0].reshape(len(points), -1).T.copy()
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


def _features(clouds: Sequence[Cloud], most: int) -> np.ndarray:
    """At most `most` points in random order, as place and colour. Two within _MATCH of each other are the same spot."""
    rows = [
        np.hstack([cloud.points / _NEAR, np.divide(cloud.colors, _ALIKE)])
        for cloud in clouds
        if cloud.colors is not None
    ]
    table = np.concatenate([np.empty((0, 6)), *rows], dtype=np.float32)
    return table[np.random.default_rng(0).choice(len(table), min(most, len(table)), replace=False)]
