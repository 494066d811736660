"""An item's print, as the marks in its views, and how well a thing's marks fit it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from minimarket.pipeline.spotter.marks import (
    COS,
    KIND,
    KINDS,
    LENGTH,
    LOOK,
    SIN,
    VIEW,
    Marks,
    X,
    Y,
    find_marks,
    from_views,
)
from minimarket.pipeline.synth.cutouts import Sprite

_MARKS_OF_AN_ITEM, _MOST_OF_A_VIEW = 18_000, 250
_NEAREST, _VIEWS_TRIED, _SEEDS_TRIED = 6, 6, 5
_VIEWS_TO_A_MATCH, _ALIKE = 16, 0.1
"""Marks match only if the cosine between their looks is within the second of 1."""
_SLACK, _SLACK_SHARE, _SAME_TURN = 0.0025, 0.12, 0.9
"""Two matches agree if they are as far apart here as in the view, and are turned alike: metres, a share, a cosine."""
_ONE_SPOT = 0.008
"""Matches within this many metres of each other count as one."""


@dataclass(frozen=True)
class Fit:
    copies: np.ndarray
    """K×3, the best first: the number of spots at which a view fits, and x and y of the item's middle if it does."""
    misfits: np.ndarray
    """For each mark, the logarithm of its distance from the most like it in any view."""

    @property
    def spots(self) -> float:
        return float(self.copies[0, 0]) if len(self.copies) else 0.0


def learn_print(sprites: Sequence[Sprite]) -> Marks:
    most = min(_MARKS_OF_AN_ITEM // len(sprites), _MOST_OF_A_VIEW)
    views = [
        find_marks(np.ascontiguousarray(one.rgba[..., :3]), one.rgba[..., 3] // 128, one.scale, most) for one in sprites
    ]
    return from_views(views)


class Print:
    def __init__(self, marks: Marks) -> None:
        # A spot shows in only a few views, so any further neighbours are other spots.
        self._matches = min(_NEAREST, 1 + len(np.unique(marks.places[:, VIEW])) // _VIEWS_TO_A_MATCH)
        kinds = [marks[marks.places[:, KIND] == kind] for kind in range(KINDS)]
        self._kinds = [
            (own.places, own.looks.T.copy(), np.square(own.looks, dtype=np.uint16).sum(axis=1, dtype=np.uint16))
            for own in kinds
        ]

    def fit(self, seen: Marks) -> Fit:
        distances, matches = np.empty(len(seen), np.float32), []
        for kind, (places, looks, squares) in enumerate(self._kinds):
            own = np.flatnonzero(seen.places[:, KIND] == kind)
            nearest, apart = _nearest(seen.looks[own], looks, squares)
            distances[own], matched = apart[:, 0], apart[:, : self._matches] < _ALIKE * 2 * LENGTH**2
            which, rank = np.nonzero(matched)
            matches.append((seen.places[own[which]], places[nearest[which, rank]]))
        here, there = map(np.concatenate, zip(*matches, strict=True))
        views = there[:, VIEW].astype(np.intp)
        found = [np.empty((0, 3))]
        for view in np.argsort(-np.bincount(views), kind="stable")[:_VIEWS_TRIED]:
            found.append(_copies(here[views == view], there[views == view]))
        copies = np.concatenate(found)
        misfits = np.log(distances / (2 * LENGTH**2) + 0.01)
        return Fit(copies[np.argsort(-copies[:, 0], kind="stable")], misfits)


@numba.njit(cache=True, nogil=True)
def _nearest(looks: np.ndarray, known: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each look, the nearest few columns of `known`, and their squared distances, which stop at a limit.

    No squared distance passes 16 bits, so sums may wrap around on the way, and the processor does 16 at once.
    """
    nearest, closest = np.full((len(looks), _NEAREST), -1), np.empty((len(looks), _NEAREST), np.uint16)
    totals = np.empty_like(squares)
    for index, look in enumerate(looks):
        own = np.uint16(0)
        for entry in look:
            own = np.uint16(own + np.uint16(entry) * entry)
        for other in range(len(totals)):
            totals[other] = squares[other] + own
        for entry in range(0, LOOK, 4):
            a, b, c, d = known[entry], known[entry + 1], known[entry + 2], known[entry + 3]
            p, q, r, s = 2 * look[entry], 2 * look[entry + 1], 2 * look[entry + 2], 2 * look[entry + 3]
            for other in range(len(totals)):
                totals[other] -= p * a[other] + q * b[other] + r * c[other] + s * d[other]
        best = closest[index]
        best[:] = bar = np.uint16(LENGTH**2 // 3)
        for other, total in enumerate(totals):
            if total < bar:
                rank = _NEAREST - 1
                while rank and total < best[rank - 1]:
                    best[rank], nearest[index, rank] = best[rank - 1], nearest[index, rank - 1]
                    rank -= 1
                best[rank], nearest[index, rank] = total, other
                bar = best[-1]
    return nearest, closest


@numba.njit(cache=True, nogil=True, fastmath=True)
def _copies(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """Sets of matches with one view that agree with each other, as rows of `Fit.copies`."""
    count = len(here)
    p, q, turns = np.empty(count, np.complex64), np.empty(count, np.complex64), np.empty(count, np.complex64)
    for a in range(count):
        p[a], q[a] = complex(here[a, X], here[a, Y]), complex(there[a, X], there[a, Y])
        turns[a] = complex(here[a, COS], here[a, SIN]) * complex(there[a, COS], -there[a, SIN])
    agree, friends = np.zeros((count, count), np.bool_), np.zeros(count, np.int64)
    for a in range(count):
        for b in range(count):
            if (turns[a] * turns[b].conjugate()).real > _SAME_TURN:
                expected = (q[a] - q[b]) * (turns[a] + turns[b]) / abs(turns[a] + turns[b])
                agree[a, b] = abs(p[a] - p[b] - expected) < _SLACK + _SLACK_SHARE * abs(expected)
                friends[a] += agree[a, b]

    copies, members = np.zeros((min(_SEEDS_TRIED, count), 3)), np.empty(count, np.int64)
    for copy in copies:
        seed, size = friends.argmax(), 0
        for a in range(count):
            shared, around = 0, 0
            for b in range(count if agree[seed, a] else 0):
                shared, around = shared + (agree[seed, b] and agree[a, b]), around + agree[seed, b]
            if shared > 0.6 * around:
                members[size], friends[a], size = a, 0, size + 1
        turn, middle_here, middle_there = 1e-9j, 0j, 0j
        for a in members[:size]:
            crowd = 0
            for b in members[:size]:
                crowd += abs(p[a] - p[b]) < _ONE_SPOT
            copy[0] += 1 / crowd
            turn, middle_here, middle_there = turn + turns[a], middle_here + p[a] / size, middle_there + q[a] / size
        middle = middle_here - middle_there * turn / abs(turn)
        copy[1], copy[2] = middle.real, middle.imag
    return copies
