"""One copy of an item in a scene: what `find`, `follow` and the result files all report."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from minimarket.core.camera import moved
from minimarket.core.errors import MinimarketError

Vector = tuple[float, float, float]

_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
BOX_EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]
"""Pairs of rows of `Box.corners()`."""


def as_vector(values: np.ndarray) -> Vector:
    x, y, z = np.asarray(values, np.float64).round(5).tolist()
    return x, y, z


@dataclass(frozen=True)
class Box:
    """The whole item's oriented bounding box, hidden parts included, in the scene's frame."""

    centre: Vector
    size: Vector
    axes: tuple[Vector, Vector, Vector]
    """The unit vector along each side of `size`."""

    def holds(self, point: Vector) -> bool:
        """To within a centimetre."""
        return bool(
            (np.abs(np.array(self.axes) @ np.subtract(point, self.centre)) < np.array(self.size) / 2 + 0.01).all()
        )

    def corners(self) -> np.ndarray:
        """8×3."""
        return (_CORNERS * self.size) @ np.array(self.axes) + self.centre


@dataclass(frozen=True)
class Symmetry:
    """A turn about the box's centre that the frame cannot tell from no turn, so the pose is known only up to it."""

    axis: Vector
    """A unit vector in the scene's frame."""
    order: int
    """2 for a half turn, 4 for a quarter turn, and 0 for any angle."""


@dataclass(frozen=True)
class Placement:
    """Where a posed item lies."""

    pose: np.ndarray
    box: Box
    symmetries: tuple[Symmetry, ...]
    model: np.ndarray = field(repr=False)
    """N×3: an even sample of the item's surface, in the item's frame."""

    def transformed(self, motion: np.ndarray) -> "Placement":
        """The same in another frame, given the 4×4 from this frame to that."""
        turn = motion[:3, :3]
        x, y, z = (as_vector(turn @ axis) for axis in self.box.axes)
        box = Box(as_vector(moved(np.array(self.box.centre), motion)), self.box.size, (x, y, z))
        symmetries = tuple(Symmetry(as_vector(turn @ each.axis), each.order) for each in self.symmetries)
        return Placement(motion @ self.pose, box, symmetries, self.model)


@dataclass(frozen=True)
class Support:
    """The scene's points that carry a detection's label."""

    indices: np.ndarray
    points: np.ndarray
    """Those of them that have depth."""
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Detection:
    """One copy of an item. Lengths are metres, in the scene's frame."""

    label: int
    code: str
    name: str
    score: float
    """The probability that it is this item."""
    count: int
    """How many of the scene's points carry the label."""
    centre: Vector | None
    """The middle of its visible points, or None where its depth cannot be trusted. `box.centre` is the item's own."""
    extent: Vector | None
    """The size of its visible points along the scene's axes."""
    visible: float | None = None
    """The share of the item's silhouette that shows."""
    truncated: bool | None = None
    """Whether the image's edge cuts it."""
    placement: Placement | None = field(default=None, repr=False)
    support: Support | None = field(default=None, repr=False)

    @property
    def pose(self) -> np.ndarray | None:
        """4×4, from the item's frame to the scene's. None where the item's views have no poses."""
        return self.placement.pose if self.placement else None

    @property
    def box(self) -> Box | None:
        return self.placement.box if self.placement else None

    @property
    def symmetries(self) -> tuple[Symmetry, ...]:
        """The turns that leave `pose` open. Empty where the shape or the print fixes it."""
        return self.placement.symmetries if self.placement else ()

    @property
    def points(self) -> np.ndarray:
        """N×3: its visible points that have depth."""
        return self._support.points

    @cached_property
    def mask(self) -> np.ndarray:
        """H×W if the scene is a frame or an organised cloud, else one for each point."""
        mask = np.zeros(self._support.shape, bool)
        mask.flat[self._support.indices] = True
        return mask

    @property
    def _support(self) -> Support:
        if self.support is None:
            raise MinimarketError("`segment` keeps masks and points in its .pcd files. Read those, or use `label`.")
        return self.support

    def without_points(self) -> "Detection":
        """Small enough to keep for every frame of a long job."""
        return replace(self, support=None)

    def record(self) -> dict[str, Any]:
        """As a result's `.json` has it."""
        return {
            "label": self.label,
            "code": self.code,
            "name": self.name,
            "score": self.score,
            "points": self.count,
            "centre": self.centre,
            "extent": self.extent,
            "pose": None if self.pose is None else self.pose.round(6).tolist(),
            "box": self.box,
            "symmetries": self.symmetries,
            "visible": self.visible,
            "truncated": self.truncated,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detection) and self.record() == other.record()

    def __hash__(self) -> int:
        return hash((self.label, self.code, self.score))
