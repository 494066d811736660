"""Gathering points by the cube of a grid that they lie in."""

from collections.abc import Iterable

import numpy as np

_REACH = 2**20
"""Cubes to each side of the origin. A point further out joins the outermost."""
_CUBES_A_POINT = 16
"""Up to so many in the points' bounding box, a table of all the cubes is quicker than sorting."""


def voxel_of_each(points: np.ndarray, side: float) -> np.ndarray:
    """For each of N×3 finite points, its cube. The occupied ones are numbered from 0, in order of x, y and z."""
    keys = np.zeros(len(points), np.int64)
    if not len(points):
        return keys
    for axis in points.T:
        cells = np.floor(axis / side).clip(-_REACH, _REACH - 1).astype(np.int32)
        cells -= cells.min()
        keys *= int(cells.max()) + 1
        keys += cells
    if (cubes := int(keys.max()) + 1) <= _CUBES_A_POINT * len(points):
        occupied, numbers = np.zeros(cubes, bool), np.empty(cubes, np.int32)
        occupied[keys] = True
        used = np.flatnonzero(occupied)
        numbers[used] = np.arange(len(used))
        return numbers.take(keys).astype(np.int64)
    bits = len(points).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return np.unique(keys, return_inverse=True)[1]
    # Sorting keys that carry their point's number is several times as fast as argsort.
    keys <<= bits
    keys |= np.arange(len(points))
    keys.sort()
    order = keys & (2**bits - 1)
    keys >>= bits
    keys[1:], keys[0] = keys[1:] != keys[:-1], 0
    owner = np.empty_like(keys)
    owner[order] = np.cumsum(keys, out=keys)
    return owner


def sums_by(owner: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """C×V: each of C columns, added up cube by cube."""
    return np.array([np.bincount(owner, column) for column in columns])
