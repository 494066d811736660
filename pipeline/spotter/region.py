"""An instance mask, kept with its bounding box so that work on it does not grow with the frame."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.frame import Frame
from minimarket.core.imaging import disc, filled

_RIM = 8
"""Pixels of context around the mask."""
_LEAST_DEPTH = 0.1
"""With depth on less of a mask than this, the depth is probably of what lies behind it."""
_USUAL_DISTANCE = 0.8
"""Metres, for a frame with no depth at all."""


@dataclass(frozen=True, eq=False)
class Region:
    frame: Frame
    box: tuple[slice, slice]
    inside: np.ndarray
    """uint8, of the box's size, and not empty."""
    is_part: bool = False
    """Whether it was cut from a larger proposal."""

    @classmethod
    def of(cls, frame: Frame, mask: np.ndarray) -> "Region":
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        box = np.s_[max(top - _RIM, 0) : top + height + _RIM, max(left - _RIM, 0) : left + width + _RIM]
        return cls(frame, box, mask[box].astype(np.uint8))

    @classmethod
    def all_of(cls, frame: Frame, labels: np.ndarray, numbers: Iterable[int]) -> list["Region"]:
        return [cls.of(frame, mask) for number in numbers if number and (mask := labels == int(number)).any()]

    @cached_property
    def area(self) -> int:
        return cv2.countNonZero(self.inside)

    @property
    def corner(self) -> np.ndarray:
        """The box's left and top."""
        return np.array([self.box[1].start, self.box[0].start])

    @property
    def camera(self) -> Pinhole:
        """Of the box."""
        return self.frame.camera.cropped(self.box[1].start, self.box[0].start, self.inside.shape[1], len(self.inside))

    @cached_property
    def measured(self) -> np.ndarray:
        """The pixels whose depth is the instance's own. A mask's rim spills onto what is behind."""
        core = cv2.erode(self.inside, disc(1 + round(self.area**0.5 / 50)))
        core = core if 3 * cv2.countNonZero(core) > self.area else self.inside
        measured = (core > 0) & (self.frame.depth[self.box] > 0)
        return measured & (np.count_nonzero(measured) >= _LEAST_DEPTH * cv2.countNonZero(core))

    @cached_property
    def distance(self) -> float:
        """The median depth or, without any, that of the surroundings."""
        depth = self.frame.depth[self.box]
        depths = depth[self.measured if self.measured.any() else depth > 0]
        return float(np.median(depths[:: len(depths) // 500 + 1])) if len(depths) else _USUAL_DISTANCE

    @cached_property
    def depth(self) -> np.ndarray:
        """The box's depth, filled in from the instance's own."""
        if not self.measured.any():
            return np.full(self.inside.shape, self.distance, np.float32)
        return filled(self.frame.depth[self.box], self.measured)

    def lifted(self, pixels: np.ndarray) -> np.ndarray:
        """N×3 points for N×2 places (column, row) in the box."""
        camera = self.frame.camera
        columns, rows = np.rint(pixels).astype(np.intp).T
        depths = self.depth[rows.clip(0, len(self.inside) - 1), columns.clip(0, self.inside.shape[1] - 1)]
        slopes = (pixels + self.corner - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
        return (np.column_stack([slopes, np.ones(len(slopes))]) * depths[:, None]).astype(np.float32)

    def sample(self, count: int, mask: np.ndarray | None = None) -> np.ndarray:
        """About `count` places (column, row) in the box, on an even grid over the mask."""
        mask = self.inside if mask is None else mask
        step = max(1, round((np.count_nonzero(mask) / count) ** 0.5))
        return step * np.argwhere(mask[step // 2 :: step, step // 2 :: step])[:, ::-1] + step // 2

    @property
    def size(self) -> float:
        """The root of its area, in metres."""
        return float(self.area**0.5 * self.distance / self.frame.camera.fx)
