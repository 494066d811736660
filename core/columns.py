"""What PCD and PLY share: a text header, then a table with a row for each point."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile
from typing import BinaryIO

import numpy as np

from minimarket.core.cloud import Cloud

MAX_POINTS = 100_000_000
MAX_POINT_BYTES = 16_384

_MAX_HEADER = 65_536
_BLOCK = 16_384


class Damaged(Exception):
    """What is wrong with a cloud's file, in words that follow its name."""


@dataclass(frozen=True)
class Stored:
    cloud: Cloud
    false_colors: str = ""
    """If the colours are not those of what was filmed: why, and the remedy."""


def header_lines(file: BinaryIO, kind: str) -> Iterator[list[str]]:
    """The words of each line. The caller stops at the header's last."""
    size = file.tell()
    while (line := file.readline(_MAX_HEADER)) and (size := size + len(line)) < _MAX_HEADER:
        if words := line.decode("utf-8", "replace").lstrip("\ufeff").split():
            yield words
    raise Damaged(
        f"it has no whole {kind} header: it is cut off, or is another kind of file"
        if file.tell()
        else "the file is empty"
    )


def whole_number(words: list[str], key: str) -> int:
    if len(words) != 1 or not words[0].isdecimal() or len(words[0]) > 20:
        raise Damaged(f"its {key} is missing or is not a whole number")
    return int(words[0])


def check_size(count: int = 0, point_bytes: int = 0) -> None:
    if count > MAX_POINTS:
        raise Damaged(f"it claims {count:,} points, and the limit is {MAX_POINTS:,}")
    if point_bytes > MAX_POINT_BYTES:
        raise Damaged(f"its points are larger than the limit of {MAX_POINT_BYTES:,} bytes each")


def as_grid(height: int, width: int, count: int) -> tuple[int, int] | None:
    return (height, width) if min(height, width) > 1 and height * width == count else None


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def cut_off(found: int, count: int) -> Damaged:
    return Damaged(f"it is cut off: it holds {found:,} of the {count:,} points that its header promises")


def overlong(count: int) -> Damaged:
    return Damaged(f"it holds more than the {count:,} points that its header promises")


def refuse_more_rows(file: BinaryIO, least_bytes: int, count: int) -> None:
    """At the end of the last table. PCL pads its files with zeros, and others add a line end."""
    if bytes_left(file) >= least_bytes and file.read(2**16).strip(b"\0\r\n\t\x1a "):
        raise overlong(count)


def binary_rows(file: BinaryIO, record: np.dtype, count: int) -> np.ndarray:
    return next(binary_parts(file, record, count, max(count, 1)))


def binary_parts(file: BinaryIO, record: np.dtype, count: int, most: int) -> Iterator[np.ndarray]:
    """`count` rows, `most` at a time."""
    if (left := bytes_left(file)) < (size := count * record.itemsize):
        raise cut_off(left // record.itemsize, count)
    if left > size:
        # Git and FTP put a CR before each LF of what they take for text, which shifts all the later points.
        if 2 < (start := file.read(min(size, 2**20))).count(b"\r\n") == start.count(b"\n"):
            raise Damaged("its line ends were changed to Windows', which ruins a binary file")
        file.seek(-len(start), os.SEEK_CUR)
    for first in range(0, max(count, 1), most):
        # NumPy asks for large pages, which fill three times as fast as those of `bytes`.
        body = np.empty(min(most, count - first) * record.itemsize, np.uint8)
        if (found := file.readinto(body.data)) < len(body):  # type: ignore[attr-defined]
            raise cut_off(first + found // record.itemsize, count)
        yield body.view(record)


def text_rows(lines: Iterable[bytes]) -> np.ndarray:
    # NumPy warns of an empty table, and a warning cannot be hushed safely while other threads run.
    lines = dropwhile(lambda line: not line.decode("latin-1").partition("#")[0].strip(), lines)
    if (first := next(lines, None)) is None:
        return np.empty((0, 1))
    try:
        return np.loadtxt(chain([first], lines), ndmin=2, encoding="latin-1")
    except ValueError as error:
        raise Damaged(f"its points are cut off or damaged: {str(error).split(';')[0].rstrip('.')[:200]}") from None


def blocks(count: int) -> Iterator[slice]:
    """Copying column by column is three times as fast on rows that fit the processor's cache."""
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def side_by_side(columns: list[np.ndarray], kind: np.dtype | type) -> np.ndarray:
    rows = np.empty((len(columns[0]), len(columns)), kind)
    for block in blocks(len(rows)):
        for at, column in enumerate(columns):
            rows[block, at] = column[block]
    return rows


def unpacked_colors(column: np.ndarray) -> np.ndarray:
    """N×3, from PCL's colour words, in which blue is the low byte."""
    colors = np.empty((len(column), 3), np.uint8)
    for block in blocks(len(column)):
        bgra = _words(column[block]).view(np.uint8).reshape(-1, 4)
        for channel in range(3):
            colors[block, channel] = bgra[:, 2 - channel]
    return colors


def _words(column: np.ndarray) -> np.ndarray:
    """Writers store a word as itself, as the float with its bits, or as a double of either."""
    if column.dtype.kind == "f" and column.dtype.itemsize == 8:
        whole = (column == np.rint(column)) & (np.abs(column) < 2.0**32)
        bits = column.astype("<f4").view("<u4")
        return np.where(whole, column.astype(np.int64).astype("<u4"), bits)
    return column.astype("<f4").view("<u4") if column.dtype.kind == "f" else column.astype("<u4")
