"""The small, sharp marks in a thing's print, such as letters and dots, each described as in Lowe's SIFT.

Depth gives the picture's scale, so marks are sought at three sizes in millimetres, and none is compared with a mark
of another size. That is several times less work than seeking them at every size, and it tells pack sizes apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numba
import numpy as np

_SCALES = (1000, 630, 400)
"""Pixels to a metre."""
_SHARES = (0.48, 0.32, 0.2)
_FAINTEST = 0.012
_MOST_PIXELS = 150_000
_SIDE, _CELLS, _BINS = 12, 4, 6
"""A look is drawn from 12×12 samples, as 4×4 cells of 6 directions."""
_MARGIN, _SPACING = 14, 1.53
LOOK = _CELLS * _CELLS * _BINS
LENGTH = 176
"""Of every look, as a vector."""
KINDS = 2 * len(_SCALES)
X, Y, COS, SIN, KIND, VIEW = range(6)


@dataclass(frozen=True)
class Marks:
    looks: np.ndarray
    """N×LOOK uint8."""
    places: np.ndarray
    """N×6 float32: metres from the picture's middle, the direction, the kind (size, and light or dark), the view."""

    def __len__(self) -> int:
        return len(self.looks)

    def __getitem__(self, which: np.ndarray) -> "Marks":
        return Marks(self.looks[which], self.places[which])


def from_views(views: Sequence[Marks]) -> Marks:
    """All together, each with the number of its view."""
    places = np.concatenate([np.empty((0, 6), np.float32), *(view.places for view in views)])
    places[:, VIEW] = np.repeat(np.arange(len(views)), [len(view) for view in views])
    return Marks(np.concatenate([np.empty((0, LOOK), np.uint8), *(view.looks for view in views)]), places)


def find_marks(color: np.ndarray, mask: np.ndarray, scale: float, most: int) -> Marks:
    """About `most` of the sharpest marks within a uint8 mask. `scale` is the picture's pixels to a metre."""
    grey = cv2.cvtColor(color, cv2.COLOR_RGB2GRAY)
    # In the logarithm, contrast is the same in any light.
    grey = cv2.LUT(grey, np.log(np.arange(256, dtype=np.float32) + np.float32(0.5 * cv2.mean(grey, mask)[0] + 5)))
    metres, levels = np.array(mask.shape[::-1]) / scale, []
    for level, (wanted, share) in enumerate(zip(_SCALES, _SHARES, strict=True)):
        size = np.rint(metres * wanted).astype(int)
        if size.min() < 8 or size.prod() > _MOST_PIXELS:
            continue
        picture = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if wanted < scale else cv2.INTER_CUBIC)
        inside = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        marks = _at_one_size(picture, inside, round(most * share))
        marks.places[:, :COS] = ((marks.places[:, :COS] + 0.5) / size - 0.5) * metres
        marks.places[:, KIND] += 2 * level
        levels.append(marks)
    marks = from_views(levels)
    marks.places[:, VIEW] = 0
    return marks


def _at_one_size(picture: np.ndarray, mask: np.ndarray, most: int) -> Marks:
    fine = cv2.GaussianBlur(picture, (7, 7), 1.0)
    blobs = fine - cv2.GaussianBlur(picture, (11, 11), 1.7)
    # The outline is left out: it changes with the viewpoint, and products of one shape share it.
    inside = cv2.erode(mask, None, borderValue=0)  # type: ignore[call-overload]
    peaks = _peaks(blobs, cv2.erode(inside, None))  # type: ignore[call-overload]
    steepness, angles = cv2.cartToPolar(cv2.Sobel(fine, -1, 1, 0, ksize=1), cv2.Sobel(fine, -1, 0, 1, ksize=1))
    steepness, angles = np.pad(steepness * (inside > 0), _MARGIN), np.pad(angles, _MARGIN)
    places = _directed(peaks[np.argsort(-peaks[:, 3], kind="stable")[:most]], steepness, angles)[:most]
    return Marks(_looks(places, steepness, angles), places)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _peaks(blobs: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """x, y, whether it is light, and the sharpness of each peak that is not merely on a line."""
    peaks, count = np.empty((blobs.size // 2, 4), np.float32), 0
    for y in range(1, len(blobs) - 1):
        for x in range(1, blobs.shape[1] - 1):
            height = blobs[y, x]
            if abs(height) < _FAINTEST or not inside[y, x]:
                continue
            left, right = blobs[y, x - 1] - height, blobs[y, x + 1] - height
            above, below = blobs[y - 1, x] - height, blobs[y + 1, x] - height
            if max(left * height, right * height, above * height, below * height) >= 0:
                continue
            a, b, c, d = blobs[y - 1, x - 1], blobs[y - 1, x + 1], blobs[y + 1, x - 1], blobs[y + 1, x + 1]
            sharpness = (left + right) * (above + below) - ((a + d - b - c) / 4) ** 2
            highest = max(a * height, b * height, c * height, d * height) < height * height
            if highest and 20 * sharpness > (left + right + above + below) ** 2:
                peaks[count, 0] = x + (left - right) / (2 * (left + right))
                peaks[count, 1] = y + (above - below) / (2 * (above + below))
                peaks[count, 2], peaks[count, 3] = height > 0, sharpness
                count += 1
    return peaks[:count]


_NEARNESS = np.exp(-np.square(np.indices((11, 11)) - 5).sum(axis=0) / (2 * 2.8**2)).astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _directed(peaks: np.ndarray, steepness: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """A place for each peak in the direction of most of the slopes around it, and another if that is a close call."""
    places, count = np.zeros((2 * len(peaks), 6), np.float32), 0
    slopes, votes = np.empty(26, np.float32), np.empty(24, np.float32)
    for peak in peaks:
        left, top = int(peak[0] + 0.5) + _MARGIN - 5, int(peak[1] + 0.5) + _MARGIN - 5
        slopes[:] = 0
        for y in range(11):
            for x in range(11):
                turn, weight = angles[top + y, left + x] * (12 / np.pi), steepness[top + y, left + x] * _NEARNESS[y, x]
                slopes[int(turn)] += weight * (1 - turn + int(turn))
                slopes[int(turn) + 1] += weight * (turn - int(turn))
        slopes[0] += slopes[24]
        for turn in range(24):
            votes[turn] = slopes[(turn + 23) % 24] + 2 * slopes[turn] + slopes[(turn + 1) % 24]
        bar, last = 0.85 * votes.max(), count + 2
        for turn in range(24):
            before, after = votes[(turn + 23) % 24] - votes[turn], votes[(turn + 1) % 24] - votes[turn]
            if votes[turn] >= bar and before < 0 and after < 0 and count < last:
                angle = (turn + (before - after) / (2 * (before + after))) * np.pi / 12
                places[count, X], places[count, Y], places[count, KIND] = peak[0], peak[1], peak[2]
                places[count, COS], places[count, SIN] = np.cos(angle), np.sin(angle)
                count += 1
    return places[:count]


_STEPS = np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2
_IN_CELL = (1 - np.abs(_STEPS * _CELLS / _SIDE - (np.arange(_CELLS) - 1.5)[:, None])).clip(0) * np.exp(
    -(_STEPS**2) / 72
)
"""Along one side: how much each sample counts in each cell."""


@numba.njit(cache=True, nogil=True, fastmath=True)
def _looks(places: np.ndarray, steepness: np.ndarray, angles: np.ndarray) -> np.ndarray:
    looks = np.empty((len(places), LOOK), np.uint8)
    row, look = np.empty(_CELLS * _BINS, np.float32), np.empty((_CELLS, _CELLS * _BINS), np.float32)
    for index, place in enumerate(places):
        cos, sin, own = _SPACING * place[COS], _SPACING * place[SIN], np.arctan2(place[SIN], place[COS])
        look[:] = 0
        for down in range(_SIDE):
            row[:] = 0
            for across in range(_SIDE):
                x = int(place[X] + cos * _STEPS[across] - sin * _STEPS[down] + _MARGIN + 0.5)
                y = int(place[Y] + sin * _STEPS[across] + cos * _STEPS[down] + _MARGIN + 0.5)
                turn = (angles[y, x] - own) * (_BINS / 2 / np.pi) + _BINS
                low, high = numba.uint32(turn) % numba.uint32(_BINS), numba.uint32(turn + 1) % numba.uint32(_BINS)
                upper = steepness[y, x] * (turn - int(turn))
                for cell in range(max((across - 1) // 3, 0), min((across - 1) // 3 + 2, _CELLS)):
                    row[cell * _BINS + low] += _IN_CELL[cell, across] * (steepness[y, x] - upper)
                    row[cell * _BINS + high] += _IN_CELL[cell, across] * upper
            for cell in range(_CELLS):
                for entry in range(len(row)):
                    look[cell, entry] += np.float32(_IN_CELL[cell, down]) * row[entry]
        gain = LENGTH**2 / (look.sum() + 1e-9)
        for entry, value in enumerate(look.ravel()):
            looks[index, entry] = min(np.sqrt(max(value, 0) * gain) + 0.5, 255)
    return looks
