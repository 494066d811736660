"""From the outliner's maps to one mask for each thing."""

import cv2
import numba
import numpy as np

from minimarket.pipeline.spotter.imaging import nearest

_THING, _SEED, _TIGHTNESS, _VOTE = 0, 2, 3, 4
"""The outliner's channels, repeated here because finding does not import torch."""
_FEWEST_PIXELS = 14
_TWO_CAMPS = 0.6
_REACH = 1.6
"""How far a pixel's vote may lie from a thing's, where 1 is even odds, if no other thing claims it."""


def group(maps: np.ndarray, width: int, height: int) -> np.ndarray:
    """height×width int16: 0, or the number of the thing that each pixel shows."""
    rows, columns = np.nonzero(maps[_THING] > -2)
    pixels = np.ascontiguousarray(maps[:, rows, columns].T)
    sure = pixels[pixels[:, _THING] > 0]
    middles = _middles(sure[np.argsort(-sure[:, _SEED], kind="stable")])
    distances = _distances(pixels, middles)
    labels = np.zeros((height, width), np.int16)
    if not len(middles):
        return labels
    owner, closest = np.full(maps.shape[1:], -1, np.int32), distances.min(axis=0)
    owner[rows, columns] = np.where(closest < _REACH, distances.argmin(axis=0), -1)

    # Each thing's margin over its rivals and the background is smooth, so enlarging it places edges within a pixel.
    best = np.zeros((height, width), np.float32)
    runner_up = np.partition(distances, 1, axis=0)[1] if len(middles) > 1 else np.full_like(closest, _REACH)
    zoom = np.array([width / maps.shape[2], height / maps.shape[1]])
    count = 0
    for index, distance in enumerate(distances):
        body = _body((owner == index) & (maps[_THING] > 0))
        if body is None:
            continue
        rival = np.minimum(np.where(distance > closest, closest, runner_up), _REACH)
        margin = np.minimum(maps[_THING], -2)
        margin[rows, columns] = np.minimum(pixels[:, _THING], 4 * (rival - distance))
        margin = margin.clip(-4, 4)
        margin[(body == 0) & (margin > 0)] = -1
        left, top, wide, tall = cv2.boundingRect(body)
        x0, y0 = (np.maximum((left - 1, top - 1), 0) * zoom).astype(int)
        x1, y1 = np.minimum(np.ceil((left + wide + 1, top + tall + 1) * zoom), (width, height)).astype(int)
        matrix = np.column_stack([np.diag(1 / zoom), (np.array([x0, y0]) + 0.5) / zoom - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(margin, matrix, (x1 - x0, y1 - y0), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        wins = fine > best[y0:y1, x0:x1]
        if wins.any():
            count += 1
            labels[y0:y1, x0:x1][wins], best[y0:y1, x0:x1][wins] = count, fine[wins]
    # Where two things meet, both margins are nil; those pixels go to the coarse owner.
    seams = (labels == 0) & (nearest(((owner >= 0) & (maps[_THING] > 2)).view(np.uint8), width, height) > 0)
    return np.where(seams, cv2.dilate(labels, np.ones((3, 3), np.uint8)), labels)


def sureness(maps: np.ndarray, mask: np.ndarray) -> float:
    """From 0 to 1: how sure the outliner is that what a frame's mask covers is a thing at all."""
    logits = maps[_THING][nearest(mask.view(np.uint8), maps.shape[2], maps.shape[1]) > 0]
    return float(1 / (1 + np.exp(-np.median(logits)))) if len(logits) else 0.5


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


def _body(mask: np.ndarray) -> np.ndarray | None:
    """A mask less its stray specks, or None if it is all specks."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    return (areas >= 0.06 * areas.max())[parts].view(np.uint8) if areas.max() >= _FEWEST_PIXELS else None


@numba.njit(cache=True, nogil=True, fastmath=True)
def _distances(pixels: np.ndarray, middles: np.ndarray) -> np.ndarray:
    distances = np.empty((len(middles), len(pixels)), np.float32)
    for thing, middle in enumerate(middles):
        tightness = np.exp(2 * min(max(middle[_TIGHTNESS] + 1, -1), 3.5))
        for index, pixel in enumerate(pixels):
            total = tightness * ((pixel[_VOTE] - middle[_VOTE]) ** 2 + (pixel[_VOTE + 1] - middle[_VOTE + 1]) ** 2)
            for channel in range(_VOTE + 2, len(middle)):
                total += (pixel[channel] - middle[channel]) ** 2
            distances[thing, index] = np.sqrt(total)
    return distances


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
        middle = middles[count : count + 1]
        middle[0] = pixels[seed]
        distance = _distances(pixels, middle)[0]
        tried |= distance < 0.6
        for _ in range(2):
            near = np.flatnonzero(distance < 0.8)
            middle[0] = pixels[near].sum(axis=0) / max(len(near), 1)
            distance = _distances(pixels, middle)[0]
        members = distance < 1
        fresh = (members & ~taken).sum()
        if fresh >= _FEWEST_PIXELS and fresh > 0.6 * members.sum():
            taken |= members
            count += 1
    return middles[:count]
