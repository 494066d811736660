"""From the segmenter's dense output to instances.

The foreground is cut into the watershed basins of the boundary, which are too many. Neighbouring basins are then merged
where their embeddings agree and the boundary between them is faint.
"""

import numba
import numpy as np

from minimarket.models.spotter.spec import (
    BOUNDARY,
    EMBEDDING,
    FOREGROUND,
    MAX_LOG_PRECISION,
    MIN_LOG_PRECISION,
    PRECISION,
)

_MAX_BASINS = 1500
"""This caps a frame's work."""
_FLAT = -3.0
"""The log-odds of a boundary below which there is none."""
_MIN_RIDGE = 1.0
"""Log-odds. A lower ridge of the boundary parts no basins."""
_MERGE_DISTANCE = 1.15
"""Between the embeddings of two large regions, where a boundary between them is as likely as not."""
_BOUNDARY_WEIGHT = 0.3
"""What each unit of the boundary's log-odds takes off that distance."""
_SMALL_REGION_SLACK = 2.0
"""Over the root of a region's area, this is added to it: a mean of few pixels is uncertain."""


def cluster(dense: np.ndarray) -> np.ndarray:
    """H×W: each pixel's instance, or -1, given the segmenter's C×H×W output. Not every number is used."""
    places = np.flatnonzero(dense[FOREGROUND] > 0)
    basins = _watershed(dense[BOUNDARY], places[np.argsort(dense[BOUNDARY].ravel()[places])])
    return np.append(_merged(*_region_graph(basins, dense)), -1)[basins]


@numba.njit(cache=True, nogil=True, inline="always")
def _root(parents: np.ndarray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@numba.njit(cache=True, nogil=True)
def _watershed(boundary: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Flood the boundary in the order of `places`, and number the basins. Other pixels are -1."""
    rows, columns = boundary.shape
    heights, rank = boundary.ravel()[places], np.full((rows + 2, columns + 2), len(places))
    parents = np.arange(len(places))
    for index, place in enumerate(places):
        row, column = place // columns + 1, place % columns + 1
        rank[row, column] = index
        around = (rank[row - 1, column], rank[row + 1, column], rank[row, column - 1], rank[row, column + 1])
        for other in (min(around), *around):
            if other < index:
                a, b = _root(parents, index), _root(parents, other)
                deep, shallow = min(a, b), max(a, b)
                if heights[index] < max(_FLAT, heights[shallow] + _MIN_RIDGE):
                    parents[shallow] = deep
    basins, count = np.full(rows * columns, -1, np.int32), 0
    for index, place in enumerate(places):
        root = _root(parents, index)
        if root != index:
            basins[place] = basins[places[root]]
        elif count < _MAX_BASINS:
            basins[place], count = count, count + 1
    return basins.reshape(rows, columns)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _region_graph(basins: np.ndarray, dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each basin's C×N mean output and its area, and for each pair their border's length and its sum of boundary."""
    count = basins.max() + 1
    sums, areas = np.zeros((len(dense), count), np.float32), np.zeros(count, np.float32)
    borders, ridges = np.zeros((count, count), np.float32), np.zeros((count, count), np.float32)
    rows, columns = basins.shape
    for row in range(rows):
        for column in range(columns):
            own = basins[row, column]
            if own < 0:
                continue
            areas[own] += 1
            for channel in range(len(dense)):
                sums[channel, own] += dense[channel, row, column]
            for down in range(2):
                y, x = min(row + down, rows - 1), min(column + 1 - down, columns - 1)
                beside = basins[y, x]
                if beside >= 0 and beside != own:
                    borders[own, beside] += 1
                    ridges[own, beside] += max(dense[BOUNDARY, row, column], dense[BOUNDARY, y, x])
    return sums / areas, areas, borders + borders.T, ridges + ridges.T


@numba.njit(cache=True, nogil=True, fastmath=True)
def _merged(means: np.ndarray, areas: np.ndarray, borders: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Merge the pair with the greatest affinity until none is above 0. Return each basin's instance."""
    count = len(areas)
    owners, partners, best = np.arange(count), np.full(count, -1), np.full(count, np.float32(-1))
    while count:
        for region in range(count):
            if partners[region] < 0 and areas[region]:  # It has yet to be sought, or has changed.
                affinities = _affinities(region, means, areas, borders[region], ridges[region])
                partners[region] = affinities.argmax()
                best[region] = affinities[partners[region]]
        small = best.argmax()
        large = partners[small]
        if best[small] <= 0:
            break
        for region in range(count):
            owners[region] = large if owners[region] == small else owners[region]
            borders[large, region] = borders[region, large] = borders[large, region] + borders[small, region]
            ridges[large, region] = ridges[region, large] = ridges[large, region] + ridges[small, region]
            if region == large or partners[region] == small or partners[region] == large or borders[small, region]:
                partners[region] = -1
        total = areas[large] + areas[small]
        for channel in range(len(means)):
            means[channel, large] += (means[channel, small] - means[channel, large]) * areas[small] / total
        areas[large], areas[small], best[small] = total, 0, -1
    return owners


@numba.njit(cache=True, nogil=True, fastmath=True)
def _affinities(own: int, means: np.ndarray, areas: np.ndarray, borders: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """How likely region `own` is to be a part of each larger neighbour: above 0 is more likely than not."""
    affinities = np.full(len(areas), np.float32(-1))
    allowed = _MERGE_DISTANCE + _SMALL_REGION_SLACK / areas[own] ** 0.5
    for other in range(len(areas)):
        if borders[other] and other != own and areas[other] >= areas[own]:
            boundary = _BOUNDARY_WEIGHT * ridges[other] / borders[other]
            affinities[other] = allowed - boundary - _distance(means[:, own], means[:, other])
    return affinities


@numba.njit(cache=True, nogil=True, fastmath=True)
def _distance(part: np.ndarray, whole: np.ndarray) -> float:
    """Between the embeddings of two mean outputs, at the precision of `whole`."""
    precision = np.exp(min(max(whole[PRECISION], MIN_LOG_PRECISION), MAX_LOG_PRECISION))
    total = 0.0
    for channel in range(EMBEDDING, len(part)):
        total += ((part[channel] - whole[channel]) * (precision if channel < EMBEDDING + 2 else 1)) ** 2
    return total**0.5
