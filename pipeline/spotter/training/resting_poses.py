"""Register the surface of one resting pose to that of another, so that the item has one frame and an underside."""

import numpy as np
from pykdtree.kdtree import KDTree
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from minimarket.core.camera import moved
from minimarket.pipeline.spotter.pose import tone
from minimarket.pipeline.spotter.surface import Surface
from minimarket.pipeline.spotter.training.shape import shape_of

_PROBES = 1500
_GAP = 0.003
"""Metres between two reconstructions of one surface, at which they count half."""
_TONE = 0.15
"""Likewise for their colours."""
_LEAST_AGREEMENT = 0.55
_LEAST_OVERLAP = 0.25
"""The share of what one pose shows that the other must show too."""


def register(moving: Surface, fixed: Surface) -> np.ndarray | None:
    """The 4×4 from `moving`'s frame to `fixed`'s, or None if they do not agree well enough to be fused."""
    seen = np.flatnonzero(moving.colors[:, 3])
    seen = np.random.default_rng(0).permutation(seen)[:_PROBES]
    points, tones, tree = moving.points[seen], tone(moving.colors[seen, :3]), KDTree(fixed.points)
    fixed_tones, here, there = tone(fixed.colors[:, :3]), shape_of(moving), shape_of(fixed)
    centre = there.frame[:3, 3]

    def nudged(step: np.ndarray, motion: np.ndarray) -> np.ndarray:
        change = np.eye(4)
        change[:3, :3] = Rotation.from_rotvec(step[:3]).as_matrix()
        change[:3, 3] = centre - change[:3, :3] @ centre + step[3:]
        return change @ motion

    def icp(motion: np.ndarray) -> np.ndarray:
        for scale in np.geomspace(8 * _GAP, _GAP, 12):
            placed = moved(points[:400], motion)
            nearest = tree.query(placed, eps=0.5)[1]
            normals = fixed.normals[nearest]
            gaps = np.einsum("ni,ni->n", fixed.points[nearest] - placed, normals)
            weights = 1 / (1 + (gaps / scale) ** 2)
            rows = np.column_stack([np.cross(placed - centre, normals), normals]) * weights[:, None]
            motion = nudged(np.linalg.solve(rows.T @ rows + 1e-3 * np.eye(6), rows.T @ (gaps * weights)), motion)
        return motion

    def agreement(motion: np.ndarray) -> float:
        gaps, nearest = tree.query(moved(points, motion), eps=0.5)
        if (both := fixed.colors[nearest, 3] > 0).mean() < _LEAST_OVERLAP:
            return 0.0
        changes = (tones - fixed_tones[nearest])[both]
        changes = np.square(changes - np.median(changes)).mean(axis=1)
        return float(np.mean(1 / (1 + (gaps / _GAP) ** 2)) * np.mean(1 / (1 + changes / _TONE**2)))

    starts = np.tile(np.eye(4), (24, 1, 1))
    starts[:, :3, :3] = Rotation.create_group("O").as_matrix()
    fitted = sorted((icp(there.frame @ start @ np.linalg.inv(here.frame)) for start in starts), key=agreement)
    best = max((symmetry @ motion for motion in fitted[-2:] for symmetry in there.symmetries), key=agreement)
    best, simplex = icp(best), np.vstack([np.zeros(6), np.diag([0.05] * 3 + [0.001] * 3)])
    options = {"initial_simplex": simplex, "maxfev": 250}
    polished = minimize(lambda step: -agreement(nudged(step, best)), simplex[0], method="Nelder-Mead", options=options)
    return nudged(polished.x, best) if -polished.fun >= _LEAST_AGREEMENT else None
