"""Refusing frames that the drivers let through: repeated, late, without depth, or in the wrong light."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from minimarket.rig.capture.takes import Reading, Take
from minimarket.rig.devices import FrameMissed

_DRIFT = 0.06
_DISTINCT_LEVELS = 1.15
"""Levels closer than this ratio need not look different."""


class Screen:
    """One camera's memory of its frames."""

    def __init__(self, camera: str, levels: Sequence[float]) -> None:
        self._camera, self._levels = camera, levels
        self._colors: dict[int, tuple[object, int]] = {}
        self._depths: dict[int, object] = {}
        self._patchy: set[float] = set()
        self._usual: list[float] | None = None
        self._doubted: list[float] | None = None

    def expect(self, readings: Sequence[Reading]) -> None:
        """Take these readings, one for each level, as how the light should look."""
        self._usual = [reading.brightness for reading in readings]

    def _remember(self, reading: Reading, degrees: float, level: int) -> bool:
        """Note a frame, and say whether it is new. A sensor's noise never repeats, so an equal frame is an old one."""
        place = round(degrees, 2) % 360
        color_is_new = self._colors.setdefault(reading.color_print, (place, level)) == (place, level)
        return self._depths.setdefault(reading.depth_print, place) == place and color_is_new

    def fault(self, take: Take, degrees: float) -> FrameMissed | None:
        """Why a take must be made again."""
        readings, points = [shot.reading for shot in take.exposures], [shot.points for shot in take.exposures]
        new = [self._remember(reading, degrees, level) for level, reading in enumerate(readings)]
        seen = [reading.brightness for reading in readings]
        if any(reading.depth_share < 0.2 for reading in readings):
            return self._missed("gives almost no depth. Uncover it")
        if not all(new):
            return self._missed("repeats an old frame. Plug it in again")
        if min(points) < (max(points) - 100) / 3 and degrees not in self._patchy:
            self._patchy.add(degrees)  # If it happens twice it is the item, and the view is flagged.
            return self._missed("lost most of the item's depth in one frame. Shade it from sunlight")
        for (dim, before), (bright, after) in pairwise(zip(self._levels, seen, strict=True)):
            if bright > _DISTINCT_LEVELS * dim and after < 1.015 * before:
                return self._missed(f"is no brighter at light level {bright:g} than at {dim:g}. Check the dimmer")
        # Daylight changes too, so a new brightness is believed once two takes running agree on it.
        if not any(known and np.allclose(seen, known, _DRIFT, 0.01) for known in (self._usual, self._doubted)):
            self._doubted = seen
            return self._missed("sees the light flicker. Shade the rig")
        self._usual, self._doubted = seen, None
        return None

    def _missed(self, cause: str) -> FrameMissed:
        return FrameMissed(f'camera "{self._camera}" {cause}, or run `minimarket doctor`.')
