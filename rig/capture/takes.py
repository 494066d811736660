"""A take: what one camera records at one step, cut out, inspected and encoded, but not yet filed."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.files import checksum
from minimarket.core.pcd import encode_pcd
from minimarket.core.pictures import encode_picture
from minimarket.dataset.sharing import without_backdrop
from minimarket.rig.capture.cutting import Cut, Cutter
from minimarket.rig.capture.outline import Outline, brightness, outline
from minimarket.rig.devices import Snapshot

FLAGS = {
    "empty": "have no depth on the item. If the camera cannot see it, move the camera and calibrate again",
    "sparse": "have depth on under half of the item, as on black, shiny and clear packs. Their pictures show it whole",
    "clipped": "cut the item off. Put it on the middle of the table, or move the camera back and calibrate again",
    "overexposed": "are washed out. Lower the camera's `exposure` in the rig file, and calibrate again",
    "underexposed": "are nearly black. Raise the camera's `exposure` or the lowest light level",
}
_FEWEST_POINTS = 10


@dataclass(frozen=True)
class Reading:
    """What tells a good frame from a spoiled one."""

    brightness: float
    depth_share: float
    """How much of the picture has depth, beside the empty table's."""
    color_print: int
    depth_print: int


@dataclass(frozen=True)
class Exposure:
    """One light level of a take."""

    pcd: bytes
    checksum: str
    points: int
    jpeg: bytes | None
    flags: tuple[str, ...]
    reading: Reading


@dataclass(frozen=True)
class Take:
    exposures: list[Exposure]
    mask_png: bytes | None
    """The levels share one mask. There is none if the camera sees no item."""
    crop: Pinhole | None
    color_from_depth: np.ndarray


def develop(cutter: Cutter, snapshots: Sequence[Snapshot]) -> Take:
    """The take of `snapshots`, which go from the dimmest level to the brightest."""
    cuts = [cutter.cut(snapshot) for snapshot in snapshots]
    shape = outline(cutter, snapshots[-1], cuts[-1])
    exposures = []
    for snapshot, cut in zip(snapshots, cuts, strict=True):
        picture = without_backdrop(snapshot.color[shape.box], shape.mask) if shape else None
        pcd, jpeg = encode_pcd(cut.cloud), None if picture is None else encode_picture(picture, ".jpg")
        flags = _flags(cut, shape, picture, cutter.spacing)
        exposures.append(Exposure(pcd, checksum(pcd), len(cut.cloud), jpeg, flags, read(cutter, snapshot, shape)))
    optics = cutter.optics
    if shape is None:
        return Take(exposures, None, None, optics.color_from_depth)
    crop = optics.color.cropped(shape.box[1].start, shape.box[0].start, *shape.mask.shape[::-1])
    return Take(exposures, encode_picture(shape.mask, ".png"), crop, optics.color_from_depth)


def read(cutter: Cutter, snapshot: Snapshot, shape: Outline | None) -> Reading:
    empty, stride = cutter.camera.empty, max(1, len(snapshot.depth) // 24)
    now, then = (np.count_nonzero(depth[::stride, ::stride]) for depth in (snapshot.depth, empty.depth))
    prints = (zlib.crc32(picture[::stride].tobytes()) for picture in (snapshot.color, snapshot.depth))
    return Reading(
        brightness(snapshot.color, empty.color, shape.box if shape else None), (now + 1) / (then + 1), *prints
    )


def depth_share(points: int, spacing: float, mask: np.ndarray) -> float:
    """How much of the item that the colour picture shows has depth."""
    return min(1.0, points * spacing**2 / max(cv2.countNonZero(mask), 1))


def _flags(cut: Cut, shape: Outline | None, picture: np.ndarray | None, spacing: float) -> tuple[str, ...]:
    if shape is None or picture is None:
        return ("empty",)
    red, green, blue = picture[::3, ::3][shape.mask[::3, ::3] > 0].T
    peaks, empty = np.maximum(np.maximum(red, green), blue), len(cut.cloud) < _FEWEST_POINTS
    found = {
        "empty": empty,
        "sparse": not empty and depth_share(len(cut.cloud), spacing, shape.mask) < 0.5,
        "clipped": cut.overflows or shape.touches_border,
        "overexposed": np.count_nonzero(np.minimum(np.minimum(red, green), blue) >= 254) > 0.25 * len(peaks)
        or np.count_nonzero(peaks == 255) > 0.6 * len(peaks),
        "underexposed": np.count_nonzero(peaks < 16) > 0.97 * len(peaks),
    }
    return tuple(flag for flag, raised in found.items() if raised)
