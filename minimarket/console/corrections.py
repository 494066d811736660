"""A frame's labels while somebody corrects them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import cv2
import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.core.scene import Scene

Point = tuple[int, int]
"""Column and row."""

IGNORED = ""
"""In place of a code: an instance that counts neither as an item nor as background."""

_CUT_SIDE = 160
_BEHIND = 0.15
"""Metres."""
_CLICK = 6
"""Pixels. A smaller box is a click."""
_UNDO_STEPS = 50


class Mark(msgspec.Struct, frozen=True):
    """What an instance is. All but the code is forgotten once somebody gives it another."""

    code: str
    score: float | None = None
    box: list[list[list[float]]] | None = None
    """The edges of the pose's box, each two pixels."""
    true_pose: list[list[float]] | None = None
    """From the scene's own labels. A run's estimate is not kept as the truth."""


_Version = tuple[np.ndarray, dict[int, Mark]]


class Corrections:
    def __init__(
        self,
        frame: Frame,
        labels: np.ndarray,
        marks: Mapping[int, Mark],
        outline: Callable[[Frame], np.ndarray] | None = None,
    ) -> None:
        """`outline` numbers every instance in a frame, known or not."""
        self.frame, self.marks = frame, dict(marks)
        labels = labels.reshape(frame.depth.shape)
        self.labels: np.ndarray = np.zeros(labels.shape, np.uint16)
        for label in marks:
            self.labels[labels == label] = label
        self._outline, self._outlines = outline, np.empty(0)
        self._before: deque[_Version] = deque(maxlen=_UNDO_STEPS)
        self._undone: list[_Version] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._before)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def outlines(self, label: int) -> list[np.ndarray]:
        """The instance's edges and those of its holes, each N×2."""
        edges, _ = cv2.findContours((self.labels == label).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return [edge[:, 0] for edge in edges]

    def rename(self, label: int, code: str) -> None:
        self._apply(label, self._mask(label), Mark(code))

    def remove(self, label: int) -> None:
        self._apply(label, np.zeros_like(self._mask(label)), self.marks[label])

    def join(self, label: int, other: int) -> None:
        self._apply(label, self._mask(label) | self._mask(other), self.marks[label])

    def paint(self, label: int, stroke: Sequence[Point], radius: int, erase: bool = False) -> None:
        mask = self._mask(label).view(np.uint8)
        cv2.polylines(mask, [np.array([stroke[0], *stroke], np.int32)], False, int(not erase), 2 * radius)
        self._apply(label, mask.view(bool), self.marks[label])

    def add(self, code: str, start: Point, end: Point) -> int:
        """Add the instance that was clicked on, or that fills the box from `start` to `end`. Returns its label."""
        corners = np.clip([start, end], 0, np.array(self.labels.shape[::-1]) - 1)
        low, high = corners.min(axis=0), corners.max(axis=0) + 1
        mask = self._clicked(*corners[0]) if (high - low).min() < _CLICK else self._boxed(low, high)
        label = max(self.marks, default=0) + 1
        self._apply(label, mask, Mark(code))
        return label

    def undo(self) -> None:
        if self._before:
            self._undone.append((self.labels, self.marks))
            self.labels, self.marks = self._before.pop()

    def redo(self) -> None:
        if self._undone:
            self._before.append((self.labels, self.marks))
            self.labels, self.marks = self._undone.pop()

    def scene(self, name: str) -> Scene:
        items = {label: mark.code for label, mark in self.marks.items() if mark.code != IGNORED}
        poses = {label: np.array(mark.true_pose) for label, mark in self.marks.items() if mark.true_pose}
        ignore = tuple(label for label in self.marks if label not in items)
        return Scene(name, self.frame, self.labels.ravel(), items, ignore, poses)

    def _mask(self, label: int) -> np.ndarray:
        if label not in self.marks:
            raise MinimarketError("That one is no longer in the scene. Choose one first.")
        return self.labels == label

    def _apply(self, label: int, mask: np.ndarray, mark: Mark) -> None:
        """Give `label` these pixels and no others. An instance that is left with none is gone."""
        self._before.append((self.labels, self.marks))
        self._undone.clear()
        self.labels = self.labels * (self.labels != label)
        self.labels[mask] = label
        marks = self.marks | {label: mark}
        self.marks = {number: each for number, each in marks.items() if (self.labels == number).any()}

    def _clicked(self, column: int, row: int) -> np.ndarray:
        if self.labels[row, column]:
            raise MinimarketError("That one has a label already. To change it, choose its name in the list.")
        if self._outline and not self._outlines.size:
            self._outlines = self._outline(self.frame)
        if not self._outlines.size or not self._outlines[row, column]:
            raise MinimarketError("No outline is known there. Drag a box around the item.")
        return (self._outlines == self._outlines[row, column]) & (self.labels == 0)

    def _boxed(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """What in the box differs in colour from its surroundings, and is neither far behind nor another instance."""
        margin = (high - low) // 5 + 4
        (left, top), (right, bottom) = np.maximum(low - margin, 0), high + margin
        around, box = np.s_[top:bottom, left:right], np.zeros(self.labels.shape, bool)
        box[low[1] : high[1], low[0] : high[0]] = True
        depth, inside = self.frame.depth[around], box[around] & (self.labels[around] == 0)
        if not inside.any():
            raise MinimarketError("Everything in that box has a label already. Remove the wrong one first.")
        (x0, y0), (x1, y1) = (3 * low + high) // 4, (low + 3 * high) // 4
        if (core := self.frame.depth[y0:y1, x0:x1]).any():
            near = depth < np.median(core[core > 0]) + _BEHIND
            inside = inside & near if (inside & near).any() else inside
        cut = _grab_cut(self.frame.color[around], inside) & inside
        mask = np.zeros_like(box)
        mask[around] = cut if cut.sum() > inside.sum() / 10 else inside
        return mask


def _grab_cut(color: np.ndarray, inside: np.ndarray) -> np.ndarray:
    scale = min(1.0, _CUT_SIDE / max(inside.shape))
    size = max(1, round(scale * inside.shape[1])), max(1, round(scale * inside.shape[0]))
    small = cv2.resize(inside.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    if min(np.count_nonzero(small), np.count_nonzero(small == 0)) < 10:  # Too few to learn the colours of either.
        return inside
    kinds = np.where(small, cv2.GC_PR_FGD, cv2.GC_BGD).astype(np.uint8)
    picture = cv2.resize(color, size, interpolation=cv2.INTER_AREA)
    cv2.grabCut(picture, kinds, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    # A label's print falls apart by colour, so the largest piece is taken whole.
    edges, _ = cv2.findContours(kinds & 1, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    solid = np.zeros_like(kinds)
    cv2.drawContours(solid, sorted(edges, key=cv2.contourArea)[-1:], -1, 255, cv2.FILLED)
    return cv2.resize(solid, inside.shape[::-1]) > 127
