"""What `item.json` holds, and the names of an item's other files."""

from typing import Annotated, Any

import msgspec
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.files import (
    FORMAT,
)
from minimarket.dataset.tally import with_views

RECORD = "item.json"
REMOVED = ".removed"
SHEET = "pictures/contact-sheet.png"
MAX_STANCES = 24
USUAL_VIEW = 16_384
"""Points, for sharing out work among views whose size is not recorded."""

INSIDE = r"^(?:[^/\\:.][^/\\:]*+/){0,2}[^/\\:.][^/\\:]*+$"
InsideItem = Annotated[str, msgspec.Meta(pattern=INSIDE)]
_Row = tuple[float, float, float, float]
Matrix = tuple[_Row, _Row, _Row, _Row]


def as_matrix(pose: np.ndarray) -> Matrix:
    return msgspec.convert(pose.round(7).tolist(), Matrix)


class Picture(msgspec.Struct, frozen=True, gc=False):
    """The part of the colour picture that shows the item, which matters where it gives little depth."""

    color: InsideItem
    mask: InsideItem
    """Non-zero on the item, with or without depth."""
    camera: Pinhole
    from_view: Matrix
    """From the view's frame to this camera's."""
    checksums: tuple[str, str] | None = None
    """SHA-256 of the colour file and of the mask's."""


class View(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Only `file` is known of a view in a bare folder."""

    file: InsideItem
    camera: str | None = None
    step: int | None = None
    level: float | None = None
    pose: Matrix | None = None
    """From the view's frame to the table's, which turns with the item: z up, the origin on the table top."""
    checksum: str | None = None
    """SHA-256 of the file."""
    points: int | None = None
    picture: Picture | None = None
    flags: tuple[str, ...] = ()
    stance: Annotated[int, msgspec.Meta(ge=1, le=MAX_STANCES)] = 1
    """Which way the item was put down, counted from 1. Users call it the item's pose, as in `--pose 2`."""

    @property
    def group(self) -> int | None:
        """Shared by the views taken while the item stood still: a step of one stance."""
        return None if self.step is None else self.step + 10_000 * (self.stance - 1)

    @property
    def files(self) -> list[str]:
        return [self.file, self.picture.color, self.picture.mask] if self.picture else [self.file]


class ItemRecord(msgspec.Struct, kw_only=True):
    """The content of `item.json`."""

    format: int = FORMAT
    code: str | None = None
    name: str = ""
    simulated: bool | None = None
    mesh: str | None = None
    """The file that a simulated rig filmed, unless the item is a built-in one."""
    complete: bool = True
    """False while a capture is unfinished."""
    origin: str | None = None
    """A checksum of the files that `import` converted, by which it knows them again."""
    rig: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    verdict: dict[str, Any] | None = None
    dropped: list[View] = []
    """Views that were missing or damaged, and that the user chose to do without."""
    views: list[View] = []


def encode_record(record: ItemRecord) -> bytes:
    head = msgspec.structs.asdict(record)
    return with_views(head, head.pop("views"))


def tidy_name(typed: str | None) -> str:
    """An item's name on one line, without bytes that are not text."""
    return " ".join((typed or "").encode(errors="replace").decode().split())
