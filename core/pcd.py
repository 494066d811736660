"""PCL's point cloud format: ASCII, binary and compressed in, binary out."""

import io
import struct
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from minimarket.core.cloud import MAX_POINTS, Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, whole

_BLOCK = 16_384
_MAX_HEADER = 65_536
_MAX_POINT_BYTES = 16_384
_MAX_LZF_RATIO = 100  # Three bytes of LZF unpack to 264 at most.
_TYPES = {"F": ("f", "48"), "U": ("u", "1248"), "I": ("i", "1248")}


class _Damaged(Exception):
    pass


ReadTable = Callable[[memoryview | bytes], np.ndarray | None]


def read_pcd(path: Path, read_table: ReadTable | None = None) -> Cloud:
    """The cloud as stored, holes included. `read_table` may read the rows of an ASCII file, or leave them to NumPy."""
    data = path.read_bytes()
    try:
        return _decode(data, read_table)
    except _Damaged as fault:
        raise MinimarketError(f"{path}: {fault}. Copy or export the file again.") from None


def encode_pcd(cloud: Cloud) -> bytes:
    """Binary PCD with `x y z`, then `rgb` and `label` if the cloud has them."""
    return b"".join(_encoded(cloud))


def write_pcd(path: Path, cloud: Cloud) -> None:
    with whole(path) as unfinished, unfinished.open("wb") as file:
        file.writelines(_encoded(cloud))


def _blocks(count: int) -> Iterator[slice]:
    """Copying column by column is three times as fast on rows that fit the processor's cache."""
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _encoded(cloud: Cloud) -> Iterator[bytes | memoryview]:
    names = ["x", "y", "z"] + ["rgb"] * (cloud.colors is not None) + ["label"] * (cloud.labels is not None)
    height, width = cloud.grid or (1, len(cloud))
    yield (
        f"# .PCD v0.7 - minimarket format {FORMAT}\nVERSION 0.7\nFIELDS {' '.join(names)}\n"
        f"SIZE{' 4' * len(names)}\nTYPE {' '.join('U' if name == 'label' else 'F' for name in names)}\n"
        f"COUNT{' 1' * len(names)}\nWIDTH {width}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {len(cloud)}\nDATA binary\n"
    ).encode()
    for block in _blocks(len(cloud)):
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


def _decode(data: bytes, read_table: ReadTable | None) -> Cloud:
    header, start = _header(data)
    names, record = _layout(header)
    count, grid = _size(header)
    encoding = " ".join(header["DATA"]).lower()
    readers: dict[str, Callable[..., list[np.ndarray]]] = {"binary": _binary, "binary_compressed": _compressed}
    readers["ascii"] = partial(_ascii, read_table=read_table)
    if encoding not in readers:
        raise _Damaged(f"its DATA is {encoding!r}, not ascii, binary or binary_compressed")
    columns = readers[encoding](memoryview(data)[start:], record, count) if count else _binary(b"", record, 0)
    fields = dict(zip(names, columns, strict=True))

    points = np.empty((count, 3), np.result_type(np.float32, *(record[names.index(axis)].base for axis in "xyz")))
    packed = fields.get("rgb", fields.get("rgba"))
    colors = np.empty((count, 3), np.uint8)
    with np.errstate(all="ignore"):
        labels = fields["label"].astype(np.int64) if "label" in fields else None
        for block in _blocks(count):
            for axis, name in enumerate("xyz"):
                points[block, axis] = fields[name][block]
            if packed is not None:
                bgra = _packed_color(packed[block]).view(np.uint8).reshape(-1, 4)
                for channel in range(3):
                    colors[block, channel] = bgra[:, 2 - channel]
    return Cloud(points, None if packed is None else colors, labels, grid)


def _header(data: bytes) -> tuple[dict[str, list[str]], int]:
    if not data:
        raise _Damaged("the file is empty")
    header, lines = {}, io.BytesIO(data[:_MAX_HEADER])
    for line in lines:
        if words := line.decode("utf-8", "replace").lstrip("\ufeff").split():
            header[words[0].upper()] = words[1:]
            if "DATA" in header:
                return header, lines.tell()
    raise _Damaged("it has no whole PCD header: it is cut off, or is another kind of file")


def _layout(header: dict[str, list[str]]) -> tuple[list[str], np.dtype]:
    names = [name.lower() for name in header.get("FIELDS", header.get("COLUMNS", []))]
    if not {"x", "y", "z"} <= set(names):
        raise _Damaged("its FIELDS lack x, y or z")
    sizes, kinds, counts = (
        header.get(key, [usual] * len(names)) for key, usual in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    )
    if not len(names) == len(sizes) == len(kinds) == len(counts):
        raise _Damaged("its FIELDS, SIZE, TYPE and COUNT differ in length")
    formats, point_bytes = [], 0
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        letter, widths = _TYPES.get(kind.upper(), ("", ""))
        if size not in list(widths) or _number([count], "COUNT") < 1:
            raise _Damaged(f"its field {name} has TYPE {kind}, SIZE {size} and COUNT {count}, which PCD does not allow")
        if (point_bytes := point_bytes + int(size) * int(count)) > _MAX_POINT_BYTES:
            raise _Damaged(f"its points are larger than the limit of {_MAX_POINT_BYTES:,} bytes each")
        formats.append((f"<{letter}{size}", (int(count),)))
    return names, np.dtype([(f"f{index}", form) for index, form in enumerate(formats)])


def _number(words: list[str], key: str) -> int:
    if len(words) != 1 or not words[0].isdecimal() or len(words[0]) > 20:
        raise _Damaged(f"its {key} is missing or is not a whole number")
    return int(words[0])


def _size(header: dict[str, list[str]]) -> tuple[int, tuple[int, int] | None]:
    height = _number(header.get("HEIGHT", ["1"]), "HEIGHT")
    width = _number(header.get("WIDTH", header.get("POINTS", [])), "WIDTH")
    count = _number(header["POINTS"], "POINTS") if "POINTS" in header else width * height
    if count > MAX_POINTS:
        raise _Damaged(f"it claims {count:,} points, and the limit is {MAX_POINTS:,}")
    return count, (height, width) if min(height, width) > 1 and height * width == count else None


def _cut_off(found: int, count: int) -> _Damaged:
    return _Damaged(f"it is cut off: it holds {found:,} of the {count:,} points that its header promises")


def _binary(body: memoryview | bytes, record: np.dtype, count: int) -> list[np.ndarray]:
    if len(body) < count * record.itemsize:
        raise _cut_off(len(body) // record.itemsize, count)
    rows = np.frombuffer(body, record, count)
    return [rows[name][:, 0] for name in record.names or ()]


def _compressed(body: memoryview | bytes, record: np.dtype, count: int) -> list[np.ndarray]:
    import lzf

    packed, unpacked = struct.unpack_from("<II", body) if len(body) >= 8 else (1, 0)
    if len(body) < 8 + packed:
        raise _Damaged("it is cut off in its compressed data")
    plain = None
    if unpacked == count * record.itemsize and unpacked <= packed * _MAX_LZF_RATIO:
        try:
            plain = lzf.decompress(bytes(body[8 : 8 + packed]), unpacked)
        except ValueError:
            plain = None
    if plain is None or len(plain) != unpacked:
        raise _Damaged("its compressed data is damaged")
    # Compressed files hold one field after another, not one point after another.
    return [np.frombuffer(plain, kind, count, at * count)[:, 0] for kind, at, *_ in (record.fields or {}).values()]


def _ascii(body: memoryview | bytes, record: np.dtype, count: int, read_table: ReadTable | None) -> list[np.ndarray]:
    widths = [record[name].shape[0] for name in record.names or ()]
    try:
        with warnings.catch_warnings(action="ignore"):
            if not read_table or (table := read_table(body)) is None:
                table = np.loadtxt(io.BytesIO(body), ndmin=2)
    except ValueError as error:
        raise _Damaged(f"its points are cut off or damaged: {str(error).split(';')[0].rstrip('.')}") from None
    if len(table) < count:
        raise _cut_off(len(table), count)
    if table.shape[1] < sum(widths):
        raise _Damaged(f"its rows have {table.shape[1]} numbers, and its header promises {sum(widths)}")
    starts = np.cumsum([0, *widths[:-1]])
    columns = [table[:count, start] for start in starts]
    rows = [line.split() for line in bytes(body[:8192]).splitlines()]
    with np.errstate(over="ignore"):
        # A packed colour printed as 4.2108e+06 is that float's bits, and one printed as 4210800 is the word itself.
        return [
            column.astype("<f4")
            if record[field].base == "<f4" and any(len(row) > start and not row[start].isdigit() for row in rows)
            else column
            for field, (start, column) in enumerate(zip(starts, columns, strict=True))
        ]


def _packed_color(column: np.ndarray) -> np.ndarray:
    """Colours as 32-bit words. Writers store a word as itself, as the float with its bits, or as a double of either."""
    if column.dtype.kind == "f" and column.dtype.itemsize == 8:
        whole = (column == np.rint(column)) & (np.abs(column) < 2.0**32)
        bits = column.astype("<f4").view("<u4")
        return np.where(whole, column.astype(np.int64).astype("<u4"), bits)
    return np.ascontiguousarray(column).view("<u4") if column.dtype.itemsize == 4 else column.astype("<u4")
