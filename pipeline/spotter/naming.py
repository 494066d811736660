"""Name each outline in a frame, parting those that are several things and joining those that are pieces of one."""

import itertools
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.core.imaging import hull_of
from minimarket.pipeline.spotter.describe import HIDDEN, Descriptions, Region, describe, marks_on
from minimarket.pipeline.spotter.grouping import group, other_half
from minimarket.pipeline.spotter.identity import THRESHOLD, Identity
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.spotter.weighing import CHANCE_SPOTS, Weighed

_FEWEST_PIXELS = 120
_SURE_ENOUGH, _PER_SURENESS, _LEAST_SURENESS = 0.95, 15, 0.75
"""An outline that the outliner doubts is most often furniture or shadow, which costs it this many log-odds a unit."""
_CONVINCING = 2.5
_WORTH_JOINING = -1.5
"""The least evidence that makes it worth asking whether a neighbour is the rest of the item."""
_COPIES_APART, _WIDEST_GAP = 0.035, 0.025
"""Metres."""


@dataclass(frozen=True)
class Named:
    parts: list[int]
    key: str
    score: float


@dataclass(frozen=True, eq=False)
class _Piece:
    parts: tuple[int, ...]
    region: Region
    hull: np.ndarray
    description: Descriptions
    weighed: Weighed
    best: float
    """The log-odds that it is its likeliest item."""

    @property
    def item(self) -> int:
        return int(self.weighed.evidence.argmax())

    @property
    def partly_hidden(self) -> bool:
        return bool(self.description.sizes[0, HIDDEN] > 0.06)

    @property
    def area(self) -> int:
        return cv2.countNonZero(self.region.inside)

    @property
    def scale(self) -> float:
        return float(self.description.scales[0])


def name_things(
    frame: Frame, maps: np.ndarray, identity: Identity, backbone: Network, pool: Executor
) -> tuple[np.ndarray, list[Named]]:
    """The frame's numbered parts, and the things that are items, the surest first."""
    judge, keys = _Judge(frame, maps, identity, backbone, pool), list(identity.names)
    named = [
        Named(list(piece.parts), keys[piece.item], float(1 / (1 + np.exp(-max(piece.best, -30)))))
        for piece in judge.join(judge.part(judge.weigh(judge.things)))
    ]
    return judge.labels, sorted((one for one in named if one.score >= THRESHOLD), key=lambda one: -one.score)


class _Judge:
    def __init__(self, frame: Frame, maps: np.ndarray, identity: Identity, backbone: Network, pool: Executor) -> None:
        self.frame, self.maps, self.identity, self.backbone, self.pool = frame, maps, identity, backbone, pool
        outlines = group(maps, frame.camera.width, frame.camera.height)
        self.labels, self.sureness = outlines.labels, outlines.sureness.tolist()
        self.things = [parts for parts in outlines.things if self._sureness(parts) >= _LEAST_SURENESS]

    def weigh(self, things: list[tuple[int, ...]]) -> list[_Piece]:
        """A piece for each that is large enough to name."""
        return [piece for piece in self.pool.map(self._study, things) if piece]

    def part(self, pieces: list[_Piece]) -> list[_Piece]:
        """Try a doubtful piece as several things: where its print repeats, or the outliner was in two minds."""
        kept, tried, repeating = [], [], set()
        for piece in pieces:
            if self._sureness(piece.parts) < _SURE_ENOUGH:
                kept.append(piece)
            elif len(middles := self._repeats(piece)) > 1:
                tried.append(self._shared_out(piece, _nearest_middle(piece, middles)))
                repeating.add(tried[-1][0])
            elif len(piece.parts) > 1 and piece.best < _CONVINCING:
                tried.append((piece, [(part,) for part in piece.parts]))
            elif piece.best < 0 and (half := other_half(self.maps, self.labels == piece.parts[0])) is not None:
                tried.append(self._shared_out(piece, half[piece.region.box][piece.region.inside > 0]))
            else:
                kept.append(piece)
        weighed = {piece.parts: piece for piece in self.weigh([parts for _, split in tried for parts in split])}
        for piece, split in tried:
            shares = [weighed[parts] for parts in split if parts in weighed]
            odds = sorted((share.best for share in shares), reverse=True) + [-np.inf] * 2
            several = odds[1] > (0 if piece in repeating else max(piece.best, 0))
            better = odds[0] > max(_CONVINCING, piece.best + 2) and (piece.best < 0 or odds[1] > 0)
            kept += shares if several or better else [piece]
        return kept

    def join(self, pieces: list[_Piece]) -> list[_Piece]:
        tried: set[frozenset[int]] = {frozenset(parts) for parts in self.things}
        largest, focal = self.identity.largest, self.frame.camera.fx
        while pairs := {
            a.parts + b.parts: (a, b)
            for a, b in itertools.combinations(sorted(pieces, key=lambda piece: -piece.best), 2)
            if frozenset(a.parts + b.parts) not in tried
            and _could_be_one(a, b, largest[a.item], focal)
            and self._bridged(a, b)
        }:
            tried.update(map(frozenset, pairs))
            for union in sorted(self.weigh(list(pairs)), key=lambda piece: -piece.best):
                a, b = pairs[union.parts]
                if a in pieces and b in pieces and union.item == a.item and _is_whole(union, a, b):
                    pieces = [union, *(piece for piece in pieces if piece not in (a, b))]
        return pieces

    def _repeats(self, piece: _Piece) -> list[np.ndarray]:
        """If it is too large for one, the middle of each copy that its print shows, in metres from its box's middle."""
        middles: list[np.ndarray] = []
        fit, largest = piece.weighed.fit, self.identity.largest[piece.weighed.fitted]
        if fit and (np.exp(piece.description.sizes[0, :3]) > 1.1 * largest).any():
            for copy in fit.copies[fit.copies[:, 0] > max(CHANCE_SPOTS, 0.35 * fit.spots)]:
                if all(np.linalg.norm(copy[1:] - other) > max(_COPIES_APART, largest[1] / 2) for other in middles):
                    middles.append(copy[1:])
        return middles

    def _bridged(self, a: _Piece, b: _Piece) -> bool:
        """Whether things, and not bare background, lie between their nearest corners."""
        gaps = np.square(a.hull[:, None] - b.hull).sum(axis=2)
        start, end = np.unravel_index(gaps.argmin(), gaps.shape)
        columns, rows = np.linspace(a.hull[start], b.hull[end], 20).round().astype(int).T
        return bool((self.labels[rows, columns] == 0).mean() * gaps.min() ** 0.5 < _WIDEST_GAP * a.scale)

    def _sureness(self, parts: tuple[int, ...]) -> float:
        return max(self.sureness[part] for part in parts)

    def _shared_out(self, piece: _Piece, shares: np.ndarray) -> tuple[_Piece, list[tuple[int, ...]]]:
        """Make new parts, numbered from 0 by `shares` for each pixel. Return the piece under those, and each alone."""
        parts = tuple(range(len(self.sureness), len(self.sureness) + int(shares.max()) + 1))
        self.labels[piece.region.box][piece.region.inside > 0] = parts[0] + shares
        self.sureness += [self._sureness(piece.parts)] * len(parts)
        self.things.append(parts)
        return replace(piece, parts=parts), [(part,) for part in parts]

    def _study(self, parts: tuple[int, ...]) -> _Piece | None:
        mask = self.labels == parts[0]
        for part in parts[1:]:
            mask |= self.labels == part
        region = Region.of(mask)
        if cv2.countNonZero(region.inside) < _FEWEST_PIXELS:
            return None
        description = describe(self.frame, region, self.backbone)
        weighed = self.identity.weigh(description, lambda: marks_on(self.frame, region, description))
        best = weighed.evidence.max() - _PER_SURENESS * max(_SURE_ENOUGH - self._sureness(parts), 0)
        hull = hull_of(region.inside) + np.array([side.start for side in region.box[::-1]], np.int32)
        return _Piece(parts, region, hull, description, weighed, float(best))


def _nearest_middle(piece: _Piece, middles: list[np.ndarray]) -> np.ndarray:
    inside = piece.region.inside
    places = (np.argwhere(inside) + 0.5 - np.array(inside.shape) / 2)[:, ::-1] / piece.scale
    return np.square(places[:, None] - np.array(middles)).sum(axis=2).argmin(axis=1)


def _is_whole(union: _Piece, a: _Piece, b: _Piece) -> bool:
    """Whether `b` is the rest of `a`."""
    # Where something stands in front of both, their being apart is no sign that they are two.
    needed = 0.5 if b.item != a.item else -2.5 if a.partly_hidden and b.partly_hidden else -0.7
    return bool(union.best > 0 and union.weighed.looks[a.item] > a.weighed.looks[a.item] + needed)


def _could_be_one(a: _Piece, b: _Piece, largest: np.ndarray, focal: float) -> bool:
    """Whether together they are no larger than the item that `a`, the surer of the two, seems to be."""
    if a.best < _WORTH_JOINING or (b.best > 1 and b.item != a.item):
        return False
    if (
        abs(focal / a.scale - focal / b.scale) > 0.6 * largest[0]
        or (a.area + b.area) ** 0.5 > 1.08 * largest[2] * a.scale
    ):
        return False
    sides = sorted(cv2.minAreaRect(np.concatenate([a.hull, b.hull]))[1], reverse=True)
    return bool((np.array(sides) < 1.08 * largest[:2] * a.scale).all())
