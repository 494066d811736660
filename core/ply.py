"""The points of a PLY file, ASCII or binary. Faces are passed over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from minimarket.core import columns
from minimarket.core.cloud import Cloud
from minimarket.core.columns import Damaged, Stored

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(kind).name: kind for kind in (*_TYPES.values(), "i8", "u8")}
_CHANNELS = [
    [prefix + name for name in names]
    for prefix in ("", "diffuse_", "scalar_")
    for names in (("red", "green", "blue"), ("r", "g", "b"))
]
_LONGEST_LINE = 2**18


@dataclass
class _Element:
    name: str
    count: int
    properties: list[tuple[str, np.dtype, np.dtype | None]] = field(default_factory=list)
    """The name and type of each, and for a list the type of its length."""

    @property
    def uneven(self) -> Damaged:
        return Damaged(f"its {self.name} rows are damaged, or hold lists of different lengths")


def decode_ply(file: BinaryIO) -> Stored:
    encoding, elements, remarks = _header(file)
    if (vertex := next((each for each in elements if each.name == "vertex"), None)) is None:
        raise Damaged("it has no vertex element")
    kinds = {name: kind for name, kind, length in reversed(vertex.properties) if length is None}
    if not {"x", "y", "z"} <= kinds.keys():
        raise Damaged("its vertices lack x, y or z")
    columns.check_size(vertex.count)
    lines = filter(None, map(bytes.strip, iter(partial(file.readline, _LONGEST_LINE), b"")))
    tables: dict[str, dict[str, np.ndarray]] = {}
    for element in (each for each in elements if each.count and each.properties):
        if "vertex" in tables and element.name != "camera":
            break
        tables[element.name] = _text(lines, element) if encoding == "ascii" else _binary(file, element)
    if [each for each in elements if each.count and each.properties][-1:] == [vertex]:
        columns.refuse_more_rows(file, len(vertex.properties), vertex.count)
    fields = tables.get("vertex") or {name: np.empty(0, kind) for name, kind in kinds.items()}

    precision = np.result_type(np.float32, *(kinds[axis] for axis in "xyz"))
    points = columns.side_by_side([fields[axis] for axis in "xyz"], precision)
    labels = fields["label"].astype(np.int64) if "label" in fields else None
    cloud = Cloud(points, _colors(fields), labels, _grid(tables.get("camera", {}), remarks, vertex.count))
    return Stored(cloud, _false_colors(cloud, remarks))


def _header(file: BinaryIO) -> tuple[str, list[_Element], str]:
    encoding, elements, remarks = "", list[_Element](), []
    lines = columns.header_lines(file, "PLY")
    if next(lines)[0].lower() != "ply":
        raise Damaged("it does not begin as a PLY file does: it is cut off, or is another kind of file")
    for key, *words in ([word.lower() for word in line] for line in lines):
        if key == "end_header":
            break
        if key == "format" and words and words[0] in _ORDERS:
            encoding = words[0]
        elif key == "element" and words:
            elements.append(_Element(words[0], columns.whole_number(words[1:], f"count of {words[0]}")))
        elif key == "property":
            is_list = words[:1] == ["list"]
            named = words[is_list : 1 + 2 * is_list]
            if not (encoding and elements and len(words) > 1 + 2 * is_list and set(named) <= _TYPES.keys()):
                raise Damaged(f"its header has the line `property {' '.join(words)[:80]}`, which PLY does not allow")
            kinds = [np.dtype(_ORDERS[encoding] + _TYPES[name]) for name in named]
            elements[-1].properties.append((words[1 + 2 * is_list], kinds[-1], kinds[0] if is_list else None))
        else:
            remarks.append(" ".join(words))
    return encoding, elements, "\n".join(remarks)


def _binary(file: BinaryIO, element: _Element) -> dict[str, np.ndarray]:
    """Lists are taken to be as long as in the first row, which is then checked."""
    start, first = file.tell(), file.read(columns.MAX_POINT_BYTES)
    offsets, size = [], 0
    for _, kind, length in element.properties:
        offsets.append(size)
        if length is None:
            size += kind.itemsize
        elif len(first) < size + length.itemsize or not 0 <= (many := np.frombuffer(first, length, 1, size)[0]) < 2**32:
            raise element.uneven
        else:
            size += length.itemsize + int(many) * kind.itemsize
        columns.check_size(point_bytes=size)
    formats = [kind if length is None else length for _, kind, length in element.properties]
    names = [f"f{at}" for at in range(len(formats))]
    record = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    file.seek(start)
    rows = columns.binary_rows(file, record, element.count)
    return _scalars(element, [rows[name] for name in names])


def _text(lines: Iterator[bytes], element: _Element) -> dict[str, np.ndarray]:
    """A row may take several lines: some versions of the RealSense Viewer give a point three."""
    words, starts, width, height = list[bytes](), [], 0, 0

    def reach(count: int) -> None:
        nonlocal height
        columns.check_size(point_bytes=count)
        while len(words) < count:
            if (line := next(lines, None)) is None:
                raise columns.cut_off(0, element.count)
            words.extend(line.split())
            height += 1

    for _, _, length in element.properties:
        starts.append(width)
        reach(width := width + 1)
        if length is not None:
            reach(width := width + columns.whole_number([words[width - 1].decode("latin-1")], "length of a list"))
    rest = lines if height == 1 else map(b" ".join, zip(*[lines] * height, strict=False))
    table = columns.text_rows(islice(chain([b" ".join(words)], rest), min(element.count, columns.MAX_POINTS)))
    if len(table) < element.count:
        raise columns.cut_off(len(table), element.count)
    if table.shape[1] != width:
        raise Damaged(f"its rows have {table.shape[1]} numbers, and its header promises {width}")
    typed = [_as_declared(table[:, at], kind) for at, (_, kind, _) in zip(starts, element.properties, strict=True)]
    return _scalars(element, typed)


def _as_declared(column: np.ndarray, kind: np.dtype) -> np.ndarray:
    return whole if kind.kind != "f" and ((whole := column.astype(kind)) == column).all() else column


def _scalars(element: _Element, table: list[np.ndarray]) -> dict[str, np.ndarray]:
    fields: dict[str, np.ndarray] = {}
    for (name, _, length), column in zip(element.properties, table, strict=True):
        if length is None:
            fields.setdefault(name, column)
        elif (column != column[0]).any():
            raise element.uneven
    return fields


def _colors(fields: dict[str, np.ndarray]) -> np.ndarray | None:
    if (names := next((names for names in _CHANNELS if set(names) <= fields.keys()), None)) is None:
        packed = fields.get("rgb", fields.get("rgba"))
        return None if packed is None else columns.unpacked_colors(packed)
    channels = [fields[name] for name in names]
    if all(channel.itemsize == 1 for channel in channels):
        return columns.side_by_side(channels, np.uint8)
    values = np.nan_to_num(columns.side_by_side(channels, np.float32), copy=False, posinf=0)
    top = values.max(initial=0)
    full = 65_535 if top >= 256 else 1 if top < 2 and channels[0].dtype.kind == "f" else 255
    return np.rint(values * (255 / full)).clip(0, 255).astype(np.uint8)


def _grid(camera: dict[str, np.ndarray], remarks: str, count: int) -> tuple[int, int] | None:
    """PCL keeps an organised cloud's size in a camera, or else in remarks."""
    if {"viewporty", "viewportx"} <= camera.keys():
        height, width = (int(camera[name].astype(np.int64)[0]) for name in ("viewporty", "viewportx"))
    elif found := re.search(r"num_cols ([0-9]{1,9})\nnum_rows ([0-9]{1,9})", remarks):
        height, width = int(found[2]), int(found[1])
    else:
        return None
    return columns.as_grid(height, width, count)


def _false_colors(cloud: Cloud, remarks: str) -> str:
    if "texturefile " in remarks and (cloud.colors is None or (cloud.colors == cloud.colors[:1]).all()):
        return (
            "its colours are in a texture picture, not on its points. "
            "Transfer the texture to vertex colours in MeshLab or CloudCompare, and save it again"
        )
    if "realsense viewer" in remarks and cloud.colors is not None and len(cloud):
        # The Viewer paints the points with whichever stream is its texture, and with no RGB stream that is the depth.
        step = len(cloud) // 4096 + 1
        order = cloud.points[::step, 2].argsort()
        depths, colors = cloud.points[::step, 2][order], cloud.colors[::step][order]
        level, changes = depths[1:] == depths[:-1], (colors[1:] != colors[:-1]).any(axis=1)
        by_depth = level.sum() > 100 and changes.sum() > 16 and changes[level].mean() < 0.01
        if by_depth or (changes.any() and (colors == colors[:, :1]).all()):
            return (
                f"its colours show {'depth' if by_depth else 'infrared'}, not the items' own. "
                "In the RealSense Viewer, turn the RGB camera on, choose Color as the texture, and export again"
            )
    return ""
