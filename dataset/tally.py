"""What a record's views add up to. It is stored ahead of them, so that a listing need not parse their megabyte."""

from collections.abc import Sequence
from typing import Any

import msgspec
from isal.isal_zlib import crc32

_VIEWS = b'\n "views": ['


class Tally(msgspec.Struct, frozen=True):
    views: int
    flagged: int
    poses: int
    points: int | None
    cameras: int | None
    steps: int | None
    levels: int | None


class _Sealed(msgspec.Struct):
    tally: Tally
    tallied: int
    """CRC-32 of the text of the views. Once somebody edits them, the tally is ignored."""


def tally(views: Sequence[Any]) -> Tally:
    sizes = [view.points for view in views]
    return Tally(
        views=len(views),
        flagged=sum(bool(view.flags) for view in views),
        poses=len({view.stance for view in views}) or 1,
        points=None if None in sizes else sum(sizes),
        cameras=len({view.camera for view in views} - {None}) or None,
        steps=len({view.step for view in views} - {None}) or None,
        levels=len({view.level for view in views} - {None}) or None,
    )


def with_views(head: dict[str, Any], views: Sequence[Any]) -> bytes:
    """A record's JSON, with a line for each view: indented like the rest, they would be twice as long."""
    lines = b",".join(b"\n  " + msgspec.json.encode(view) for view in views) + b"\n ]\n}\n"
    sealed = head | msgspec.structs.asdict(_Sealed(tally(views), crc32(lines)))
    return msgspec.json.format(msgspec.json.encode(sealed), indent=1).removesuffix(b"\n}") + b"," + _VIEWS + lines


def without_views(record: bytes) -> tuple[bytes, Tally] | None:
    """The JSON of the rest of a record, and its tally, if it has one that is still true."""
    if (start := record.find(_VIEWS)) < 0:
        return None
    end = start + len(_VIEWS)
    try:
        sealed = msgspec.json.decode(head := record[:end] + b"]}", type=_Sealed)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return (head, sealed.tally) if crc32(memoryview(record)[end:]) == sealed.tallied else None
