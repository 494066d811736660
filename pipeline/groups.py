"""Groups of views that are near copies of each other, which training and validation must not share."""

import numpy as np

BY_STEP = "turntable step"
BY_GEOMETRY = "geometry"
VALIDATION_SHARE = 0.2

_NEIGHBOURS = 12


def outline(points: np.ndarray) -> np.ndarray:
    """Nine lengths that say where a cloud is and how it is spread: its mean, and the root of its covariance."""
    if not len(points):
        return np.zeros(9)
    centred = np.array(points.T, np.float64, order="C")
    mean = centred.mean(axis=1)
    centred -= mean[:, None]
    variances, axes = np.linalg.eigh(np.einsum("in,jn->ij", centred, centred) / len(points))
    return np.append(mean, (axes * np.sqrt(variances.clip(0)) @ axes.T)[np.triu_indices(3)])


def group_alike(outlines: np.ndarray, within: float = 0.004, at_least: float = 0.001) -> np.ndarray:
    """A group number for each row. Rows within a distance share one, as do chains of them.

    The distance shrinks while one group holds over a quarter of the rows, as the views of a round jar may.
    """
    from pykdtree.kdtree import KDTree

    count = len(outlines)
    distances, near = (part.reshape(count, -1) for part in KDTree(outlines).query(outlines, min(_NEIGHBOURS, count)))
    while True:
        rows, columns = np.nonzero(distances <= within)
        groups = components(count, rows, near[rows, columns])
        if within <= at_least or np.bincount(groups).max() <= count / 4:
            return groups
        within = max(0.7 * within, at_least)


def components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Number the connected parts of a graph from 0, in the order of their first nodes.

    SciPy can too, but importing it would double the start of `chunk`.
    """
    roots = np.arange(count)
    while (apart := roots[starts] != roots[ends]).any():
        starts, ends = roots[starts[apart]], roots[ends[apart]]
        roots[np.maximum(starts, ends)] = np.minimum(starts, ends)
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]


def held_out(groups: np.ndarray, seed: int) -> np.ndarray:
    """Which rows are for validation: about a fifth of the groups, and never the only one."""
    distinct = np.unique(groups)
    count = min(max(1, round(VALIDATION_SHARE * len(distinct))), len(distinct) - 1)
    return np.isin(groups, np.random.default_rng(seed).permutation(distinct)[:count])
