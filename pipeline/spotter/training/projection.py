"""Fit the projection on pairs of renderings.

It is fitted on made-up products, so it knows no item, and adding an item changes no other.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from minimarket.core.camera import moved
from minimarket.pipeline.spotter.embed import extract
from minimarket.pipeline.spotter.projection import Projection, fit_summaries, fit_tokens
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.spotter.surface import Surface
from minimarket.pipeline.spotter.training.augment import augmented
from minimarket.pipeline.spotter.training.templates import shoot
from minimarket.pipeline.synth.seeded import make

_VIEWPOINT_CHANGE = 0.15
"""Radians about each axis: how far a copy may be from the nearest template."""

Source = Callable[[np.random.Generator], tuple[Surface, np.ndarray]]
"""Draws a surface, and a rotation at which it can be seen."""
Pair = tuple[np.ndarray, np.ndarray]


def feature_pairs(
    source: Source, count: int, backbone: Network, patches: tuple[int, int], seed: tuple[int, ...]
) -> list[Pair]:
    """Each is 2×C summaries and 2×N×C tokens, of a clean rendering and of a nearby augmented one."""

    def one(rng: np.random.Generator, _: int) -> Pair | None:
        surface, rotation = source(rng)
        nearby = Rotation.from_rotvec(rng.normal(0, _VIEWPOINT_CHANGE, 3)).as_matrix() @ rotation
        clean, other = (
            shoot(surface, rotation, patches),
            shoot(surface, nearby, patches, rng if rng.random() < 0.3 else None),
        )
        if not clean or not other:
            return None
        a, b = extract(clean.region, backbone, patches), extract(augmented(rng, other.region), backbone, patches)
        here, there = moved(a.points, np.linalg.inv(clean.pose)), moved(b.points, np.linalg.inv(other.pose))
        which = rng.permutation(len(there))[:8]
        nearest = np.linalg.norm(here[:, None] - there[which], axis=2).argmin(axis=0)
        return np.array([a.summary, b.summary]), np.array([a.tokens[nearest], b.tokens[which]])

    return list(filter(None, make(one, count, seed)))


def fit_projection(pairs: Sequence[Pair]) -> Projection:
    summaries, tokens = np.stack([own for own, _ in pairs], axis=1), np.concatenate([own for _, own in pairs], axis=1)
    maps = Projection(fit_summaries(summaries), fit_tokens(tokens), np.empty(0))
    return replace(maps, distractors=maps.embedding(summaries[0]))
