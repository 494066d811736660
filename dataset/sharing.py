"""What an item must not take out of its lab: the devices' identities and options, and the room behind it."""

from pathlib import PureWindowsPath
from typing import Any

import cv2
import numpy as np
from msgspec.structs import replace

from minimarket.dataset.schema import ItemRecord

_BLANKS: dict[str, object] = {"serial": "", "port": None, "options": {}, "calibration": None}
_MARGIN = 4
"""Pixels that are kept round the item, so that its edge is as the camera saw it."""
_GREY = 128


def shareable(record: ItemRecord) -> ItemRecord:
    mesh = record.mesh and PureWindowsPath(record.mesh).name  # It splits at either kind of slash.
    return replace(record, rig=_public(record.rig), calibration=_public(record.calibration), mesh=mesh)


def without_backdrop(color: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Grey outside the mask's convex hull, which keeps the parts of a clear or pale pack that the mask has missed."""
    kept = np.zeros(mask.shape, np.uint8)
    if outlines := cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        hull = cv2.convexHull(np.concatenate(outlines))
        cv2.fillConvexPoly(kept, hull, 255)
        cv2.polylines(kept, [hull], True, 255, 2 * _MARGIN + 1)
    return cv2.copyTo(color, kept, np.full(color.shape, _GREY, np.uint8))


def _public(value: Any, keys_are_names: bool = False) -> Any:
    if isinstance(value, list):
        return [_public(each) for each in value]
    if isinstance(value, dict):
        blanks = {} if keys_are_names else _BLANKS
        return {key: blanks.get(key, _public(each, bool(blanks) and key == "cameras")) for key, each in value.items()}
    return value
