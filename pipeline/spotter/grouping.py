"""From the outliner's maps to one mask for each thing.

Votes tell which pixels belong together across a gap, but they blur where copies touch. Edges are sharp there, but they
leak. So the picture is cut into scraps wherever either says so, and the scraps are merged on the word of both.
"""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from minimarket.core.imaging import nearest

_THING, _EDGE, _SEED, _TIGHTNESS, _VOTE = range(5)
"""The outliner's channels, repeated here because finding does not import torch."""
_FEWEST_PIXELS = 14
_MOST_SCRAPS = 1500
_FLAT, _SHALLOW = -3.0, 1.0
"""In the edge's log-odds: below the first there is no edge, and a ridge lower than the second parts nothing."""
_IN_TWO_MINDS, _TWO_CAMPS = 0.8, 0.6
_NEVER = -9.0


@dataclass(frozen=True)
class Outlines:
    labels: np.ndarray
    """H×W int16: 0, or the number of the part that each pixel shows."""
    things: list[tuple[int, ...]]
    """The parts of each thing. It has two where the outliner was in two minds about joining them."""
    sureness: np.ndarray
    """For each part's number, from 0 to 1: how sure the outliner is that it is of a thing at all."""

    def numbered(self) -> np.ndarray:
        """H×W: 0, or the number of each pixel's thing."""
        numbers = np.zeros(len(self.sureness), np.int16)
        for number, parts in enumerate(self.things, 1):
            numbers[list(parts)] = number
        return numbers[self.labels]


def group(maps: np.ndarray, width: int, height: int) -> Outlines:
    places = np.flatnonzero(maps[_THING] > -2)
    places = places[np.argsort(maps[_EDGE].ravel()[places], kind="stable")]
    pixels = np.ascontiguousarray(maps.reshape(len(maps), -1)[:, places].T)
    sure = pixels[pixels[:, _THING] > 0][::2]
    camps = _camps(pixels, _middles(sure[np.argsort(-sure[:, _SEED], kind="stable")]))
    scraps = _basins(maps[_EDGE], places, camps)
    owners, halves = _merged(*_survey(scraps, maps))

    inside = (scraps >= 0) & (maps[_THING] > 0)
    areas = np.bincount(owners[scraps[inside]], minlength=len(owners))
    kept = areas[owners] >= _FEWEST_PIXELS
    pairs, parts = np.unique((2 * owners + halves)[kept], return_inverse=True)
    numbers = np.zeros(len(owners) + 1, np.int16)
    numbers[:-1][kept] = parts + 1
    coarse = numbers[scraps]
    things = [tuple((np.flatnonzero(pairs // 2 == owner) + 1).tolist()) for owner in np.unique(pairs // 2)]
    logits, whose = maps[_THING][inside], coarse[inside]
    medians = [np.median(own) if len(own := logits[whose == part]) else 0 for part in range(len(pairs) + 1)]
    return Outlines(_enlarged(coarse, maps[_THING], width, height), things, 1 / (1 + np.exp(-np.array(medians))))


def other_half(maps: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """If the votes within a frame's mask fall into two camps, the part of the mask that is in one of them."""
    inside = nearest(mask.view(np.uint8), maps.shape[2], maps.shape[1]) > 0
    votes = maps[_VOTE:, inside].T
    if len(votes) < 6 * _FEWEST_PIXELS:
        return None
    scales = np.ones(votes.shape[1], np.float32)
    scales[:2] = np.exp(np.clip(maps[_TIGHTNESS, inside].mean() + 1, -1, 3.5))
    axis = np.linalg.eigh(np.cov((votes * scales).T))[1][:, -1] * scales
    along = votes @ axis
    border = along.mean()
    for _ in range(4):
        beyond = along > border
        if not 0.15 < beyond.mean() < 0.85:
            return None
        low, high = along[~beyond].mean(), along[beyond].mean()
        border = (low + high) / 2
    if high - low < _TWO_CAMPS:
        return None
    side = np.tensordot(axis.astype(np.float32), maps[_VOTE:], 1)
    half = mask & (cv2.resize(side, mask.shape[::-1]) > border)
    return half if 0 < np.count_nonzero(half) < np.count_nonzero(mask) else None


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _apart(a: np.ndarray, b: np.ndarray, tightness: float) -> float:
    """The square of the distance between two votes, where 1 is even odds that they are for one thing."""
    total = tightness * ((a[_VOTE] - b[_VOTE]) ** 2 + (a[_VOTE + 1] - b[_VOTE + 1]) ** 2)
    for channel in range(_VOTE + 2, len(a)):
        total += (a[channel] - b[channel]) ** 2
    return total


@numba.njit(cache=True, nogil=True, fastmath=True)
def _tightness(middle: np.ndarray) -> float:
    return np.exp(2 * min(max(middle[_TIGHTNESS] + 1, -1), 3.5))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _distances(pixels: np.ndarray, middle: np.ndarray) -> np.ndarray:
    distances, tightness = np.empty(len(pixels), np.float32), _tightness(middle)
    for index in range(len(pixels)):
        distances[index] = _apart(pixels[index], middle, tightness)
    return np.sqrt(distances)


@numba.njit(cache=True, nogil=True)
def _middles(pixels: np.ndarray) -> np.ndarray:
    """Mean shift from each likely seed in turn. `pixels` come likeliest first."""
    taken, tried = np.zeros(len(pixels), np.bool_), np.zeros(len(pixels), np.bool_)
    middles, count = np.empty((400, pixels.shape[1]), np.float32), 0
    for seed in range(len(pixels)):
        if pixels[seed, _SEED] < -0.6 or count == len(middles):
            break
        if taken[seed] or tried[seed]:
            continue
        distance = _distances(pixels, pixels[seed])
        tried |= distance < 0.6
        for _ in range(2):
            near = np.flatnonzero(distance < 0.8)
            middles[count] = pixels[near].sum(axis=0) / max(len(near), 1)
            distance = _distances(pixels, middles[count])
        members = distance < 1
        fresh = (members & ~taken).sum()
        if 2 * fresh >= _FEWEST_PIXELS and fresh > 0.6 * members.sum():
            taken |= members
            count += 1
    return middles[:count]


def _camps(pixels: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """The middle that each pixel votes for."""
    if not len(middles):
        return np.zeros(len(pixels), np.intp)
    return np.array([_distances(pixels, middle) for middle in middles]).argmin(axis=0)


@numba.njit(cache=True, nogil=True, inline="always")
def _root(parents: np.ndarray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@numba.njit(cache=True, nogil=True)
def _basins(edge: np.ndarray, places: np.ndarray, camps: np.ndarray) -> np.ndarray:
    """Flood the edge map within each camp, in the order of `places`, and number the basins. Other pixels are -1."""
    rows, columns = edge.shape
    heights, rank = edge.ravel()[places], np.full((rows + 2, columns + 2), len(places))
    parents, sizes = np.arange(len(places)), np.ones(len(places), np.int32)
    for index, place in enumerate(places):
        row, column = place // columns + 1, place % columns + 1
        rank[row, column] = index
        around = (rank[row - 1, column], rank[row + 1, column], rank[row, column - 1], rank[row, column + 1])
        lowest = index
        for other in around:
            if other < lowest and camps[other] == camps[index]:
                lowest = other
        for other in (lowest, *around):
            if other < index and camps[other] == camps[index]:
                a, b = _root(parents, index), _root(parents, other)
                deep, shallow = min(a, b), max(a, b)
                if a != b and (heights[index] < max(_FLAT, heights[shallow] + _SHALLOW) or sizes[shallow] < 6):
                    parents[shallow] = deep
                    sizes[deep] += sizes[shallow]
    scraps, count = np.full(rows * columns, -1, np.int32), 0
    for index, place in enumerate(places):
        root = _root(parents, index)
        if root != index:
            scraps[place] = scraps[places[root]]
        elif count < _MOST_SCRAPS:
            scraps[place], count = count, count + 1
    return scraps.reshape(rows, columns)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _survey(scraps: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each scrap's mean maps and its area, and for each pair their border's length and its sum of edge."""
    count = max(scraps.max() + 1, 0)
    sums, areas = np.zeros((count, len(maps)), np.float32), np.zeros(count, np.float32)
    borders, ridges = np.zeros((count, count), np.float32), np.zeros((count, count), np.float32)
    rows, columns = scraps.shape
    for row in range(rows):
        for column in range(columns):
            own = scraps[row, column]
            if own < 0:
                continue
            areas[own] += 1
            for channel in range(len(maps)):
                sums[own, channel] += maps[channel, row, column]
            for down in range(2):
                y, x = min(row + down, rows - 1), min(column + 1 - down, columns - 1)
                beside = scraps[y, x]
                if beside >= 0 and beside != own:
                    borders[own, beside] += 1
                    ridges[own, beside] += min(max(maps[_EDGE, row, column], maps[_EDGE, y, x], -5), 3)
    return sums / areas.reshape(-1, 1), areas, borders + borders.T, ridges + ridges.T


@numba.njit(cache=True, nogil=True, fastmath=True)
def _merged(
    means: np.ndarray, areas: np.ndarray, borders: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merge the likeliest pair until none is likely. Return each scrap's thing, and its half of that thing."""
    count = len(areas)
    odds = np.full((count, count), np.float32(_NEVER))
    best = np.full(count, np.float32(_NEVER))
    owners, halves = np.arange(count), np.zeros(count, np.int64)
    doubts = np.full(count, np.float32(9))

    for scrap in range(count):
        _weigh(scrap, odds, means, areas, borders, ridges)
        best[scrap] = odds[scrap].max()
    while count and best.max() > 0:
        first = int(best.argmax())
        second = int(odds[first].argmax())
        a, b = (first, second) if areas[first] >= areas[second] else (second, first)
        if areas[b] > max(0.18 * areas[a], 3 * _FEWEST_PIXELS) and odds[a, b] < min(doubts[a], _IN_TWO_MINDS):
            halves[owners == a], halves[owners == b], doubts[a] = 0, 1, odds[a, b]
        else:
            halves[owners == b] = 0
        owners[owners == b] = a
        means[a] += (means[b] - means[a]) * (areas[b] / (areas[a] + areas[b]))
        areas[a], areas[b] = areas[a] + areas[b], 0
        borders[a] += borders[b]
        ridges[a] += ridges[b]
        borders[:, a], ridges[:, a] = borders[a], ridges[a]
        stale = (best == odds[a]) | (best == odds[b])
        stale[a] = stale[b] = True
        odds[b], odds[:, b] = _NEVER, _NEVER
        _weigh(a, odds, means, areas, borders, ridges)
        for other in range(count):
            best[other] = odds[other].max() if stale[other] else max(best[other], odds[a, other])
    return owners, halves


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weigh(
    a: int, odds: np.ndarray, means: np.ndarray, areas: np.ndarray, borders: np.ndarray, ridges: np.ndarray
) -> None:
    """Fill in how likely scrap `a` is to be of one thing with each other scrap: above 0 is more likely than not."""
    for b in range(len(areas)):
        smaller, border = min(areas[a], areas[b]), borders[a, b]
        if a == b or not (border or smaller >= max(0.06 * areas[a], 0.06 * areas[b], _FEWEST_PIXELS)) or not smaller:
            odds[a, b] = odds[b, a] = _NEVER
            continue
        votes = np.sqrt(_apart(means[a], means[b], _tightness(means[a if areas[a] > areas[b] else b])))
        if border:
            contact = min(1, border / (1.5 * smaller**0.5))
            likely = (
                0.85 - min(votes, 2.5) - 0.3 * contact * (max(ridges[a, b] / border, _FLAT) + 0.6) + 2 / smaller**0.5
            )
        else:
            likely = min(0.7 - votes, 0.2)
        odds[a, b] = odds[b, a] = likely


@numba.njit(cache=True, nogil=True, fastmath=True)
def _enlarged(coarse: np.ndarray, thing: np.ndarray, width: int, height: int) -> np.ndarray:
    """The thing's log-odds are smooth, so interpolating them places its edge within a pixel."""
    rows, columns = coarse.shape
    labels, logits = np.zeros((height, width), np.int16), np.clip(thing, -4, 4)
    across = np.clip((np.arange(width) + 0.5) * (columns / width) - 0.5, 0, columns - 1.001).astype(np.float32)
    for row in range(height):
        down = min(max((row + 0.5) * rows / height - 0.5, 0), rows - 1.001)
        y = int(down)
        v = np.float32(down - y)
        line = logits[y] * (1 - v) + logits[y + 1] * v
        for column in range(width):
            x = int(across[column])
            u = across[column] - x
            if line[x] * (1 - u) + line[x + 1] * u <= 0:
                continue
            corners = (coarse[y, x], coarse[y, x + 1], coarse[y + 1, x], coarse[y + 1, x + 1])
            shares, most = ((1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v), 0.0
            for label in corners:
                share = 0.0
                for corner in range(4):
                    share += shares[corner] * (corners[corner] == label)
                if label and share > most:
                    labels[row, column], most = label, share
                    if share > 0.5:
                        break
    return labels
