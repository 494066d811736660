"""PCL's point cloud format: ASCII, binary and compressed in, binary out."""

import io
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np

from minimarket.core import columns
from minimarket.core.cloud import Cloud
from minimarket.core.columns import Damaged, Stored
from minimarket.core.files import FORMAT, check_format, whole

_MAX_LZF_RATIO = 100  # Three bytes of LZF unpack to 264 at most.
_LONGEST_NUMBER = 50
"""Characters, which the largest float takes when it is written out."""
_SPARE_ROWS = 100
"""Room for blank lines and comments."""
_TYPES = {"F": ("f", "48"), "U": ("u", "1248"), "I": ("i", "1248")}

ReadTable = Callable[[bytes], np.ndarray | None]
"""Reads the rows of an ASCII file, or gives None to leave them to NumPy."""


def encode_pcd(cloud: Cloud) -> bytes:
    """Binary PCD with `x y z`, then `rgb` and `label` if the cloud has them."""
    return b"".join(_encoded(cloud))


def write_pcd(path: Path, cloud: Cloud) -> None:
    with whole(path, lasting=False) as unfinished, unfinished.open("wb") as file:
        file.writelines(_encoded(cloud))


def decode_as_written(data: bytes, count: int) -> Cloud | None:
    """A file that is just as `write_pcd` leaves `count` coloured points, or None. It saves parsing a view's header."""
    head = _head(("x", "y", "z", "rgb"), 1, count)
    if not data.startswith(head) or len(data) != len(head) + 16 * count:
        return None
    rows = np.frombuffer(data, "<f4", offset=len(head)).reshape(count, 4)
    return Cloud(columns.side_by_side(list(rows.T[:3]), np.float32), columns.unpacked_colors(rows[:, 3]))


def _head(names: Sequence[str], height: int, width: int) -> bytes:
    return (
        f"# .PCD v0.7 - minimarket format {FORMAT}\nVERSION 0.7\nFIELDS {' '.join(names)}\n"
        f"SIZE{' 4' * len(names)}\nTYPE {' '.join('U' if name == 'label' else 'F' for name in names)}\n"
        f"COUNT{' 1' * len(names)}\nWIDTH {width}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {height * width}\nDATA binary\n"
    ).encode()


def _encoded(cloud: Cloud) -> Iterator[bytes | memoryview]:
    names = ["x", "y", "z"] + ["rgb"] * (cloud.colors is not None) + ["label"] * (cloud.labels is not None)
    yield _head(names, *(cloud.grid or (1, len(cloud))))
    for block in columns.blocks(len(cloud)):
        points = cloud.points[block]
        rows = np.zeros((len(points), len(names)), "<f4")
        for axis in range(3):
            rows[:, axis] = points[:, axis]
        if cloud.colors is not None:
            for channel in range(3):  # Blue is the low byte. Alpha stays 0, so that the float is never a NaN.
                rows.view(np.uint8)[:, 14 - channel] = cloud.colors[block, channel]
        if cloud.labels is not None:
            rows.view("<u4")[:, -1] = cloud.labels[block]
        yield rows.reshape(-1).view(np.uint8).data


def decode_pcd(file: BinaryIO, read_table: ReadTable | None, most: int) -> Iterator[Stored]:
    """The cloud in one part or, if it is plain binary, in parts of `most` points. Each has the whole one's `grid`."""
    header = _header(file)
    described = (header.get("FIELDS", header.get("COLUMNS")), *map(header.get, ("SIZE", "TYPE", "COUNT")))
    names, record = _layout(*(None if words is None else tuple(words) for words in described))
    count, grid = _size(header)
    encoding = " ".join(header["DATA"]).lower()
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise Damaged(f"its DATA is {encoding[:40]!r}, not ascii, binary or binary_compressed")
    if encoding == "binary" or not count:
        for rows in columns.binary_parts(file, record, count, most):
            yield _stored([rows[name][:, 0] for name in record.names or ()], names, record, grid, encoding)
        columns.refuse_more_rows(file, record.itemsize, count)
    else:
        table = _ascii(file, record, count, read_table) if encoding == "ascii" else _unpack(file, record, count)
        yield _stored(table, names, record, grid, encoding)


def _stored(
    table: list[np.ndarray], names: list[str], record: np.dtype, grid: tuple[int, int] | None, encoding: str
) -> Stored:
    fields = dict(zip(reversed(names), reversed(table), strict=True))  # Of a field x and a later X, the first.

    precision = np.result_type(np.float32, *(record[names.index(axis)].base for axis in "xyz"))
    points = columns.side_by_side([fields[axis] for axis in "xyz"], precision)
    packed = fields.get("rgb", fields.get("rgba"))
    labels = fields["label"].astype(np.int64) if "label" in fields else None
    cloud = Cloud(points, None if packed is None else columns.unpacked_colors(packed), labels, grid)
    # An opaque colour with red of 128 or more has the bits of a NaN, and is printed as one.
    if encoding == "ascii" and packed is not None and (lost := np.isnan(packed)).any() and cloud.measured()[lost].any():
        return Stored(cloud, "some of its colours were lost, being written as nan. Export it again as binary PCD")
    return Stored(cloud)


def _header(file: BinaryIO) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    lines = columns.header_lines(file, "PCD")
    while "DATA" not in header:
        key, *words = next(lines)
        if key == "#" and (ours := re.search(r"minimarket format ([0-9]{1,9})", " ".join(words))):
            check_format(file.name, ours[1])
        header[key.upper()] = words
    return header


@lru_cache(maxsize=16)
def _layout(fields: Sequence[str] | None, *lines: Sequence[str] | None) -> tuple[list[str], np.dtype]:
    """From the words of FIELDS, SIZE, TYPE and COUNT, which a dataset's thousands of views share."""
    names = [name.lower() for name in fields or ()]
    if not {"x", "y", "z"} <= set(names):
        raise Damaged("its FIELDS lack x, y or z")
    sizes, kinds, counts = (
        [usual] * len(names) if words is None else words for words, usual in zip(lines, "4F1", strict=True)
    )
    if not len(names) == len(sizes) == len(kinds) == len(counts):
        raise Damaged("its FIELDS, SIZE, TYPE and COUNT differ in length")
    formats, point_bytes = [], 0
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        letter, widths = _TYPES.get(kind.upper(), ("", ""))
        if size not in list(widths) or columns.whole_number([count], "COUNT") < 1:
            raise Damaged(f"its field {name} has TYPE {kind}, SIZE {size} and COUNT {count}, which PCD does not allow")
        columns.check_size(point_bytes=(point_bytes := point_bytes + int(size) * int(count)))
        formats.append((f"<{letter}{size}", (int(count),)))
    return names, np.dtype([(f"f{index}", form) for index, form in enumerate(formats)])


def _size(header: dict[str, list[str]]) -> tuple[int, tuple[int, int] | None]:
    height = columns.whole_number(header.get("HEIGHT", ["1"]), "HEIGHT")
    width = columns.whole_number(header.get("WIDTH", header.get("POINTS", [])), "WIDTH")
    count = columns.whole_number(header["POINTS"], "POINTS") if "POINTS" in header else width * height
    columns.check_size(count)
    return count, columns.as_grid(height, width, count)


def _unpack(file: BinaryIO, record: np.dtype, count: int) -> list[np.ndarray]:
    import lzf

    packed, unpacked = struct.unpack("<II", sizes) if len(sizes := file.read(8)) == 8 else (1, 0)
    if columns.bytes_left(file) < packed:
        raise Damaged("it is cut off in its compressed data")
    plain = None
    if unpacked == count * record.itemsize and unpacked <= packed * _MAX_LZF_RATIO:
        try:
            plain = lzf.decompress(file.read(packed), unpacked)
        except ValueError:
            plain = None
    if plain is None or len(plain) != unpacked:
        raise Damaged("its compressed data is damaged")
    # Compressed files hold one field after another, not one point after another.
    return [np.frombuffer(plain, kind, count, at * count)[:, 0] for kind, at, *_ in (record.fields or {}).values()]


def _ascii(file: BinaryIO, record: np.dtype, count: int, read_table: ReadTable | None) -> list[np.ndarray]:
    widths = [record[name].shape[0] for name in record.names or ()]
    # Parsing takes twenty times the text's size, so what cannot be right is refused first.
    if columns.bytes_left(file) > (count + _SPARE_ROWS) * (sum(widths) + 4) * _LONGEST_NUMBER:
        raise columns.overlong(count)
    if len(body := file.read()) > 2**20 and b"\n" not in body[: 2**20]:
        raise columns.cut_off(1, count)
    if not read_table or (table := read_table(body)) is None:
        table = columns.text_rows(io.BytesIO(body))
    if len(table) < count:
        raise columns.cut_off(len(table), count)
    if len(table) > count:
        raise columns.overlong(count)
    if table.shape[1] < sum(widths):
        raise Damaged(f"its rows have {table.shape[1]} numbers, and its header promises {sum(widths)}")
    starts = np.cumsum([0, *widths[:-1]])
    rows = [line.split() for line in body[:8192].splitlines()]

    def is_float(field: int, start: int) -> bool:
        """A packed colour printed as 4.2108e+06 is that float's bits, and one printed as 4210800 is the word itself."""
        return record[field].base == "<f4" and any(len(row) > start and re.search(b"[.e]", row[start]) for row in rows)

    return [
        table[:count, at].astype("<f4" if is_float(field, at) else "f8", copy=False) for field, at in enumerate(starts)
    ]
