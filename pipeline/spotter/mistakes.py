"""Notice a wrong depth unit or channel order, on evidence: known items verify once it is corrected, and not before."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import cv2
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.pipeline.spotter.recognise import Recogniser, Recognition

_FACTORS = (0.1, 0.25, 0.2, 0.125, 10, 4, 5, 8, 0.01, 100)
"""Between the units that cameras and datasets use: 1, 0.25, 0.2, 0.125 and 0.1 mm, and centimetres."""
_USUAL_RANGE = (0.3, 1.7)
"""Metres to the objects. A frame within this is not tried in other units."""
_SURE = 0.9
_SWAP_GAIN = 0.04
"""The rise in a proposal's similarity, from swapping its colour histogram alone, that makes it worth a second look."""


class Detector(Protocol):
    recogniser: Recogniser

    def predict(self, frame: Frame) -> list[Recognition]: ...


def refuse_mistaken(detector: Detector, frame: Frame, found: Sequence[Recognition]) -> None:
    if not _sure(found):
        _refuse_unit(detector, frame)
    if _seems_swapped(detector.recogniser, found):
        swapped = detector.predict(replace(frame, color=cv2.cvtColor(frame.color, cv2.COLOR_BGR2RGB)))
        if _sure(swapped) > _sure(found):
            raise MinimarketError(
                "its colours are blue first, as OpenCV gives them: more items look right with red and blue swapped. "
                'Save the picture red first or, in Python, pass channels="bgr".'
            )


def _sure(found: Sequence[Recognition]) -> int:
    return sum(one.score >= _SURE and one.candidates[0].comparison is not None for one in found)


def _refuse_unit(detector: Detector, frame: Frame) -> None:
    depths = frame.depth[::8, ::8]
    if not depths.any() or _USUAL_RANGE[0] < (distance := np.percentile(depths[depths > 0], 35)) < _USUAL_RANGE[1]:
        return
    for factor in _FACTORS:
        if _USUAL_RANGE[0] < factor * distance < _USUAL_RANGE[1] and _sure(
            detector.predict(replace(frame, depth=frame.depth * np.float32(factor)))
        ):
            raise MinimarketError(
                f"its depth seems to be in another unit: items look right at {factor:g} times the distance given. "
                f"Multiply depth_scale, the metres in one unit of depth, by {factor:g}."
            )


def _seems_swapped(recogniser: Recogniser, found: Sequence[Recognition]) -> bool:
    """Whether more proposals gain from the swap than lose by it, which costs no pass of the backbone."""
    catalogue, gains = recogniser.catalogue, []
    for one in found:
        as_given, swapped = map(catalogue.similarity, (one.features.summary, one.features.swapped_summary()))
        gains.append((swapped - as_given) * max(as_given, swapped) ** 2 * (max(as_given, swapped) > 0.5))
    return bool(np.sum(gains) > _SWAP_GAIN**2)
