"""Name each outline in a frame, and join those that turn out to be pieces of one item."""

import itertools
from concurrent.futures import Executor
from dataclasses import dataclass, field

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.pipeline.spotter.describe import HIDDEN, Descriptions, describe, joined
from minimarket.pipeline.spotter.engine import Network
from minimarket.pipeline.spotter.identity import THRESHOLD, Identity

_FEWEST_PIXELS = 120
_WORTH_JOINING = -2.5
"""The least evidence that makes it worth asking whether a neighbour is the rest of the item."""


@dataclass(frozen=True)
class Named:
    parts: list[int]
    key: str
    score: float


@dataclass(eq=False)
class _Piece:
    parts: tuple[int, ...]
    hull: np.ndarray
    area: int
    distance: float
    description: Descriptions
    evidence: np.ndarray = field(init=False)

    @property
    def partly_hidden(self) -> bool:
        return bool(self.description.sizes[0, HIDDEN] > 0.06)

    @property
    def item(self) -> int:
        return int(self.evidence.argmax())

    @property
    def best(self) -> float:
        return float(self.evidence.max())


def name_things(
    frame: Frame, outlines: np.ndarray, identity: Identity, backbone: Network, pool: Executor
) -> list[Named]:
    """The outlines that are items, the surest first."""

    def study(parts: tuple[int, ...]) -> _Piece:
        mask = outlines == parts[0]
        for part in parts[1:]:
            mask |= outlines == part
        pixels = cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 2)
        depths = frame.depth[pixels[::7, 1], pixels[::7, 0]]
        distance = float(np.median(depths[depths > 0])) if depths.any() else 0.0
        return _Piece(parts, cv2.convexHull(pixels), len(pixels), distance, describe(frame, mask, backbone))

    def judged(groups: list[tuple[int, ...]]) -> list[_Piece]:
        pieces = list(pool.map(study, groups))
        if pieces:
            for piece, row in zip(pieces, identity.evidence(joined([one.description for one in pieces])), strict=True):
                piece.evidence = row
        return pieces

    areas = cv2.calcHist([outlines.view(np.uint16)], [0], None, [1024], [0, 1024]).ravel()
    pieces = judged([(int(number),) for number in np.flatnonzero(areas[1:] >= _FEWEST_PIXELS) + 1])
    tried: set[tuple[int, ...]] = set()
    while pairs := [
        (a, b)
        for a, b in itertools.combinations(sorted(pieces, key=lambda piece: -piece.best), 2)
        if a.parts + b.parts not in tried and _could_be_one(a, b, identity.largest[a.item], frame.camera.fx)
    ]:
        tried.update(a.parts + b.parts for a, b in pairs)
        unions = zip(judged([a.parts + b.parts for a, b in pairs]), pairs, strict=True)
        for union, (a, b) in sorted(unions, key=lambda entry: -entry[0].best):
            if a in pieces and b in pieces and union.item == a.item and union.best > max(_needed(a, b), 0):
                pieces = [union, *(piece for piece in pieces if piece not in (a, b))]

    keys = list(identity.names)
    named = [
        Named(list(piece.parts), keys[piece.item], float(1 / (1 + np.exp(-max(piece.best, -30))))) for piece in pieces
    ]
    return sorted((one for one in named if one.score >= THRESHOLD), key=lambda one: -one.score)


def _needed(a: _Piece, b: _Piece) -> float:
    """The evidence at which `b` is taken for the rest of `a`."""
    if b.item != a.item:
        return a.best + 0.7
    # Where something stands in front of both, their being apart is no sign that they are two.
    return a.best - (2.5 if a.partly_hidden and b.partly_hidden else 0.7)


def _could_be_one(a: _Piece, b: _Piece, largest: np.ndarray, focal: float) -> bool:
    """Whether together they are no larger than the item that `a`, the surer of the two, seems to be."""
    if a.best < _WORTH_JOINING or (b.best > 1 and b.item != a.item) or not a.distance or not b.distance:
        return False
    pixel = a.distance / focal
    if abs(a.distance - b.distance) > 0.6 * largest[0] or (a.area + b.area) ** 0.5 * pixel > 1.08 * largest[2]:
        return False
    sides = sorted(cv2.minAreaRect(np.concatenate([a.hull, b.hull]))[1], reverse=True)
    return bool((np.array(sides) * pixel < 1.08 * largest[:2]).all())
