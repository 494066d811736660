"""What `item.json` holds, and the names of an item's other files."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.files import (
    FORMAT,
)
from minimarket.core.kinds import ITEM_RECORD, PICTURES
from minimarket.core.text import one_line
from minimarket.dataset.tally import with_views

RECORD = ITEM_RECORD
SHEET = f"{PICTURES}/contact-sheet.png"
IMPORTING = ".importing"
"""In a dataset, where `import` makes items whole."""
MAX_STANCES = 24
MAX_NAME = 200
"""Letters in an item's name."""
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
    masked: bool = False
    """Whether the backdrop round the item has been painted out."""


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
    angle_error: float | None = None
    """On a hand-turned table, the standard error in degrees of the table's angle in `pose`."""

    @property
    def group(self) -> int | None:
        """Shared by the views taken while the item stood still: a step of one stance."""
        return None if self.step is None else self.step + 10_000 * (self.stance - 1)

    @property
    def checksums(self) -> dict[str, str | None]:
        """Of each of its files."""
        sums = (self.picture and self.picture.checksums) or (None, None)
        return dict(zip(self.files, (self.checksum, *sums), strict=False))

    @property
    def files(self) -> list[str]:
        return [self.file, self.picture.color, self.picture.mask] if self.picture else [self.file]


class ItemRecord(msgspec.Struct, kw_only=True):
    """The content of `item.json`."""

    format: int = FORMAT
    code: str | None = None
    former_codes: list[str] = []
    """The keys that it had before `rename` or `import --code`, by which a run or a chunk folder may know it."""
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

    def was_known_as(self, *keys: str | None) -> None:
        self.former_codes = [key for key in dict.fromkeys([*self.former_codes, *keys]) if key and key != self.code]


def stance_folder(item: Path, stance: int) -> Path:
    return item if stance == 1 else item / f"pose{stance}"


def encode_record(record: ItemRecord) -> bytes:
    head = msgspec.structs.asdict(record)
    return with_views(head, head.pop("views"))


def tidy_name(typed: str | None) -> str:
    """An item's name on one line of bounded length."""
    name = one_line(typed or "")
    return name if len(name) <= MAX_NAME else name[: MAX_NAME - 1].rstrip() + "…"
