"""Name each outline in a frame, parting those that are two things and joining those that are pieces of one."""

import itertools
from concurrent.futures import Executor
from dataclasses import dataclass, field

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.pipeline.spotter.describe import HIDDEN, Descriptions, describe, joined
from minimarket.pipeline.spotter.engine import Network
from minimarket.pipeline.spotter.grouping import group, other_half, sureness
from minimarket.pipeline.spotter.identity import THRESHOLD, Identity

_FEWEST_PIXELS = 120
_SURE_ENOUGH, _PER_SURENESS = 0.95, 15
"""An outline that the outliner doubts is most often furniture or shadow, which costs it this many log-odds a unit."""
_CONVINCING = 2.5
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
    sureness: float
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
    frame: Frame, maps: np.ndarray, identity: Identity, backbone: Network, pool: Executor
) -> tuple[np.ndarray, list[Named]]:
    """The frame's numbered outlines, and those that are items, the surest first."""
    judge = _Judge(frame, maps, identity, backbone, pool)
    areas = cv2.calcHist([judge.outlines.view(np.uint16)], [0], None, [1024], [0, 1024]).ravel()
    pieces = judge.weigh([(int(number),) for number in np.flatnonzero(areas[1:] >= _FEWEST_PIXELS) + 1])
    keys = list(identity.names)
    named = [
        Named(list(piece.parts), keys[piece.item], float(1 / (1 + np.exp(-max(piece.best, -30)))))
        for piece in judge.join(judge.part(pieces))
    ]
    return judge.outlines, sorted((one for one in named if one.score >= THRESHOLD), key=lambda one: -one.score)


class _Judge:
    def __init__(self, frame: Frame, maps: np.ndarray, identity: Identity, backbone: Network, pool: Executor) -> None:
        self.frame, self.maps, self.identity, self.backbone, self.pool = frame, maps, identity, backbone, pool
        self.outlines = group(maps, frame.camera.width, frame.camera.height)

    def weigh(self, groups: list[tuple[int, ...]]) -> list[_Piece]:
        pieces = list(self.pool.map(self._study, groups))
        if pieces:
            evidence = self.identity.evidence(joined([piece.description for piece in pieces]))
            for piece, row in zip(pieces, evidence, strict=True):
                piece.evidence = row - _PER_SURENESS * max(_SURE_ENOUGH - piece.sureness, 0)
        return pieces

    def part(self, pieces: list[_Piece]) -> list[_Piece]:
        """Try each doubtful piece as two things that touch, where the outliner was itself in two minds."""
        halved = []
        for piece in pieces:
            doubtful = piece.best < _CONVINCING + 2 and piece.sureness > _SURE_ENOUGH
            if doubtful and (half := other_half(self.maps, self.outlines == piece.parts[0])) is not None:
                self.outlines[half] = number = int(self.outlines.max()) + 1
                piece.parts += (number,)
                halved.append(piece)
        halves = self.weigh([(part,) for piece in halved for part in piece.parts])
        for piece, a, b in zip(halved, halves[::2], halves[1::2], strict=True):
            if max(a.best, b.best) > max(_CONVINCING, piece.best + 2) and (piece.best < 0 or min(a.best, b.best) > 0):
                pieces = [a, b, *(other for other in pieces if other is not piece)]
        return pieces

    def join(self, pieces: list[_Piece]) -> list[_Piece]:
        tried: set[tuple[int, ...]] = set()
        largest, focal = self.identity.largest, self.frame.camera.fx
        while pairs := [
            (a, b)
            for a, b in itertools.combinations(sorted(pieces, key=lambda piece: -piece.best), 2)
            if a.parts + b.parts not in tried and _could_be_one(a, b, largest[a.item], focal)
        ]:
            tried.update(a.parts + b.parts for a, b in pairs)
            unions = zip(self.weigh([a.parts + b.parts for a, b in pairs]), pairs, strict=True)
            for union, (a, b) in sorted(unions, key=lambda entry: -entry[0].best):
                if a in pieces and b in pieces and union.item == a.item and union.best > max(_needed(a, b), 0):
                    pieces = [union, *(piece for piece in pieces if piece not in (a, b))]
        return pieces

    def _study(self, parts: tuple[int, ...]) -> _Piece:
        mask = self.outlines == parts[0]
        for part in parts[1:]:
            mask |= self.outlines == part
        pixels = cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 2)
        depths = self.frame.depth[pixels[::7, 1], pixels[::7, 0]]
        distance = float(np.median(depths[depths > 0])) if depths.any() else 0.0
        description = describe(self.frame, mask, self.backbone)
        return _Piece(parts, cv2.convexHull(pixels), len(pixels), distance, sureness(self.maps, mask), description)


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
