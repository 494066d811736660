"""From the segmenter's dense output to instances.

Embeddings tell which pixels belong together across a gap, but they blur where copies touch. Boundaries are sharp
there, but they leak. So the image is cut into watershed basins wherever either says so, and the basins are merged on
the evidence of both.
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
    SEED,
)

_MIN_FOREGROUND = -2.0
"""Log-odds. Pixels a little outside an object are clustered too, since its mask is cut at a finer resolution."""
_MIN_SEED = -0.6
"""Log-odds."""
_BANDWIDTH = 0.8
"""Of the mean shift. At a distance of 1 it is even odds that two embeddings are of one instance."""
_TRIED_WITHIN = 0.6
_MIN_FRESH_SHARE = 0.6
_MAX_CLUSTERS = 250
_MAX_BASINS = 1000
_FLAT = -3.0
"""The log-odds of a boundary below which there is none."""
_MIN_RIDGE = 1.0
"""Log-odds. A lower ridge of the boundary parts no basins."""
_MIN_BASIN = 6
MIN_AREA = 14
"""Pixels of the segmenter's output, of an instance."""
_TOUCHING_BIAS = 0.85
_BOUNDARY_WEIGHT = 0.3
_SMALL_BONUS = 2.0
_DISJOINT_BIAS = 0.7
_NEVER = -9.0


def cluster(dense: np.ndarray) -> np.ndarray:
    """H×W: each pixel's instance, or -1, given the segmenter's C×H×W output. Not every number is used."""
    places = np.flatnonzero(dense[FOREGROUND] > _MIN_FOREGROUND)
    places = places[np.argsort(dense[BOUNDARY].ravel()[places])]
    pixels = dense.reshape(len(dense), -1).take(places, axis=1)
    sure = np.flatnonzero(pixels[FOREGROUND] > 0)[::2]
    modes = _modes(pixels.take(sure[np.argsort(-pixels[SEED, sure])], axis=1))
    basins = _watershed(dense[BOUNDARY], places, _nearest_modes(pixels, modes))
    return np.append(_merged(*_region_graph(basins, dense)), -1)[basins]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _distances(pixels: np.ndarray, mode: np.ndarray) -> np.ndarray:
    """From the embeddings of C×N pixels to that of `mode`, at its precision."""
    squares = np.zeros(pixels.shape[1], np.float32)
    precision = np.float32(np.exp(min(max(mode[PRECISION], MIN_LOG_PRECISION), MAX_LOG_PRECISION)))
    for channel in range(EMBEDDING, len(mode)):
        values, own, scale = pixels[channel], mode[channel], precision if channel < EMBEDDING + 2 else np.float32(1)
        for index in range(len(squares)):
            squares[index] += ((values[index] - own) * scale) ** 2
    return np.sqrt(squares)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _modes(pixels: np.ndarray) -> np.ndarray:
    """Mean shift from each likely seed in turn. The C×N `pixels` come likeliest first."""
    taken, tried = np.zeros(pixels.shape[1], np.bool_), np.zeros(pixels.shape[1], np.bool_)
    modes, count = np.empty((_MAX_CLUSTERS, len(pixels)), np.float32), 0
    for seed in range(pixels.shape[1]):
        if pixels[SEED, seed] < _MIN_SEED or count == len(modes):
            break
        if taken[seed] or tried[seed]:
            continue
        distance = _distances(pixels, pixels[:, seed].copy())
        tried |= distance < _TRIED_WITHIN
        for _ in range(2):
            near = np.flatnonzero(distance < _BANDWIDTH)
            for channel in range(len(pixels)):
                modes[count, channel] = pixels[channel][near].sum() / max(len(near), 1)
            distance = _distances(pixels, modes[count])
        members = distance < 1
        fresh = (members & ~taken).sum()
        if 2 * fresh >= MIN_AREA and fresh > _MIN_FRESH_SHARE * members.sum():
            taken |= members
            count += 1
    return modes[:count]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _nearest_modes(pixels: np.ndarray, modes: np.ndarray) -> np.ndarray:
    nearest, least = np.zeros(pixels.shape[1], np.int32), np.full(pixels.shape[1], np.float32(1e9))
    for number in range(len(modes)):
        distance = _distances(pixels, modes[number])
        for index in range(len(least)):
            nearest[index] = number if distance[index] < least[index] else nearest[index]
            least[index] = min(distance[index], least[index])
    return nearest


@numba.njit(cache=True, nogil=True, inline="always")
def _root(parents: np.ndarray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@numba.njit(cache=True, nogil=True)
def _watershed(boundary: np.ndarray, places: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Flood the boundary within each cluster, in the order of `places`, and number the basins. Other pixels are -1."""
    rows, columns = boundary.shape
    heights, rank = boundary.ravel()[places], np.full((rows + 2, columns + 2), len(places))
    parents, sizes = np.arange(len(places)), np.ones(len(places), np.int32)
    for index, place in enumerate(places):
        row, column = place // columns + 1, place % columns + 1
        rank[row, column] = index
        around = (rank[row - 1, column], rank[row + 1, column], rank[row, column - 1], rank[row, column + 1])
        lowest = index
        for other in around:
            if other < lowest and clusters[other] == clusters[index]:
                lowest = other
        for other in (lowest, *around):
            if other < index and clusters[other] == clusters[index]:
                a, b = _root(parents, index), _root(parents, other)
                deep, shallow = min(a, b), max(a, b)
                slight = heights[index] < max(_FLAT, heights[shallow] + _MIN_RIDGE) or sizes[shallow] < _MIN_BASIN
                if a != b and slight:
                    parents[shallow] = deep
                    sizes[deep] += sizes[shallow]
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
                    ridges[own, beside] += min(max(dense[BOUNDARY, row, column], dense[BOUNDARY, y, x], -5), 3)
    return sums / areas, areas, borders + borders.T, ridges + ridges.T


@numba.njit(cache=True, nogil=True, fastmath=True)
def _merged(means: np.ndarray, areas: np.ndarray, borders: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Merge the pair with the greatest affinity until none is above 0. Return each basin's instance."""
    count = len(areas)
    owners, partners, best = np.arange(count), np.full(count, -1), np.full(count, np.float32(_NEVER))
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
        areas[large], areas[small], best[small] = total, 0, _NEVER
    return owners


@numba.njit(cache=True, nogil=True, fastmath=True)
def _affinities(own: int, means: np.ndarray, areas: np.ndarray, borders: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """How likely region `own` is to be a part of each larger one: above 0 is more likely than not."""
    affinities, area = np.full(len(areas), np.float32(_NEVER)), areas[own]
    for other in range(len(areas)):
        if other == own or areas[other] < area:
            continue
        if borders[other]:
            distance = _distance(means, own, other)
            contact = min(1, borders[other] / (1.5 * area**0.5))
            boundary = contact * (max(ridges[other] / borders[other], _FLAT) + 0.6)
            affinities[other] = (
                _TOUCHING_BIAS - min(distance, 2.5) - _BOUNDARY_WEIGHT * boundary + _SMALL_BONUS / area**0.5
            )
        elif area >= max(0.06 * areas[other], MIN_AREA):
            affinities[other] = min(_DISJOINT_BIAS - _distance(means, own, other), 0.2)
    return affinities


@numba.njit(cache=True, nogil=True, fastmath=True)
def _distance(means: np.ndarray, part: int, whole: int) -> float:
    return _distances(means[:, part : part + 1].copy(), means[:, whole].copy())[0]
