"""Opening the HDF5 files of chunks and samples, ours and the paper's authors'."""

import hashlib
import math
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, check_format, refuse_overwrite

CHUNK_KEYS = {"point_clouds": 3, "color_clouds": 3}
SAMPLE_KEYS = {"seg_points": 3, "seg_colors": 3, "seg_labels": 2}
MAX_SAMPLE_POINTS = 10_000_000
MAX_RATIO = 1000
"""Of an array's size to its file's. It is about the most that gzip achieves."""

_TEXTS = ("source", "item", "target", "name", "grouping")
_ONE_A_ROW = {"view": "iu", "group": "iu", "level": "f", "validation": "b"}


def is_hdf5(path: Path) -> bool:
    """The authors' files have no extension."""
    return path.is_file() and (path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path))


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:  # h5py raises them all.
        if isinstance(error, FileNotFoundError | PermissionError | BlockingIOError):
            raise OSError(error.errno, os.strerror(error.errno or 0), str(path)) from None
        raise MinimarketError(f"{path}: is cut off, or is not an HDF5 file. Copy or make it again.") from error


def open_hdf5(path: Path) -> h5py.File:
    with _reading(path):
        file = h5py.File(path, "r", rdcc_nbytes=0)  # Rows are read at random, so a cache would only hold memory.
        _check_text_heap(path)
        attributes = file.attrs  # Each `.attrs` opens the root group again.
        notes = {name: attributes[name] for name in (*_TEXTS, "format", "simulated") if name in attributes}
        check_format(path, notes.get("format", 1))
        if not all(isinstance(notes.get(name, ""), str) for name in _TEXTS) or np.ndim(notes.get("simulated", 0)):
            raise TypeError
        if links := [key for key in file if file.id.links.get_info(os.fsencode(key)).type != h5py.h5l.TYPE_HARD]:
            raise MinimarketError(f"{path}: its {links[0]} is a link. Save the array itself in the file.")
    return file


def _check_text_heap(path: Path) -> None:
    """HDF5 walks its heap of texts for ever if an entry's length is damaged. Ours begin with that heap."""
    with path.open("rb") as file:
        if (start := file.read(4096).find(b"GCOL\1\0\0\0")) < 0:
            return
        file.seek(start + 8)
        end, at = start + int.from_bytes(file.read(8), "little"), start + 16
        while at + 16 <= end:
            file.seek(at)
            number, size = struct.unpack("<H6xQ", file.read(16).ljust(16, b"\0"))
            at += 16 + -(-size // 8) * 8 if number else size  # Entry 0 is the free space, its header included.
            if at > end or not (number or size):
                raise ValueError


def create_hdf5(path: Path) -> h5py.File:
    """It holds no data back, so that a full disk shows in a write, and not later where h5py can only print it."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    access.set_sieve_buf_size(0)
    access.set_alignment(2**22, 4096)  # Large arrays start on a block of the disk, so that their gaps are whole ones.
    access.set_cache(0, 1, 0, 0)
    return h5py.File(h5py.h5f.create(os.fsencode(path), fapl=access))


def made_from(path: Path, key: str, overwrite: bool) -> tuple[str | None, int]:
    """What an earlier file of ours was made from, and its length. Any other file there is refused."""
    if not overwrite and path.is_file() and h5py.is_hdf5(path):
        with open_hdf5(path) as file, _reading(path):
            if "source" in file.attrs and key in file:
                return file.attrs["source"], len(file[key])
    refuse_overwrite(path, overwrite)
    return None, 0


def arrays(file: h5py.File, widths: dict[str, int], remedy: str) -> list[h5py.Dataset]:
    """The N×P×width arrays with these names."""
    with _reading(file.filename):
        keys = set(file)
        found = {key: file[key] for key in (*widths, *_ONE_A_ROW) if key in keys}
        if fault := _fault(found, widths, file.id.get_filesize()) or _units(file, *(found[key] for key in widths)):
            raise MinimarketError(f"{file.filename}: {fault}. {remedy}")
    return [found[key] for key in widths]


def _fault(found: dict[str, h5py.Dataset], widths: dict[str, int], file_bytes: int) -> str | None:
    if missing := [key for key in widths | found if not isinstance(found.get(key), h5py.Dataset)]:
        return f"has no {' or '.join(missing)}"
    shapes = {key: array.shape or () for key, array in found.items()}
    rows: tuple[int, ...] = shapes[next(iter(widths))][:2]
    if 0 in rows or any(
        shape != ((*rows, widths[key]) if key in widths else rows[:1]) for key, shape in shapes.items()
    ):
        listed = ", ".join(f"{key} is {'×'.join(map(str, shape))}" for key, shape in shapes.items())
        return f"its arrays are empty or do not fit together: {listed}"
    if len(rows) < 2 or rows[-1] > MAX_SAMPLE_POINTS:
        return f"its rows are not of 1 to {MAX_SAMPLE_POINTS:,} points, which is the limit"
    for key, array in found.items():
        if array.dtype.kind not in _ONE_A_ROW.get(key, "fiub"):
            return f"its {key} holds {array.dtype}"
        if array.is_virtual or array.external:
            return f"its {key} is kept in another file"
        size = max(math.prod(shapes[key]), math.prod(array.chunks or ())) * array.dtype.itemsize
        if size > MAX_RATIO * file_bytes:
            return f"its {key} claims {size:,} bytes, over the limit of {MAX_RATIO:,} times the file's size"
        if key not in widths:
            array[:]  # Damage shows here, and not later in the caller.
    return None


def _units(file: h5py.File, points: h5py.Dataset, colors: h5py.Dataset, *_: h5py.Dataset) -> str | None:
    if "format" not in file.attrs:
        if (top := colors[0].max()) > 1.5:
            return f"its colours go up to {top:g}, not 1"
        if (far := np.abs(points[0]).max()) > 10:
            return f"its points are up to {far:g} from the origin, so they are not in metres"
    return None


class Rows:
    """Rows of an array, read straight from the file where they lie whole and uncompressed.

    That takes a third of h5py's time, and does not wait for its one lock while another thread writes.
    """

    def __init__(self, array: h5py.Dataset) -> None:
        file, self.shape, self._kind = array.file, array.shape, array.dtype
        self._path, self._rows_together = file.filename, (array.chunks or self.shape)[0]
        self._ours = "source" in file.attrs
        with _reading(self._path):
            self._starts = _starts(array) if hasattr(os, "preadv") and not file.userblock_size else {}
        self.direct = all(self._starts.get(row) for row in range(0, len(self), self._rows_together))
        """If so, the HDF5 file may be closed. An open one holds half a megabyte."""
        if self.direct:
            self._handle = os.dup(file.id.get_vfd_handle())
            weakref.finalize(self, os.close, self._handle)
        else:
            self._array = array

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row: int) -> np.ndarray:
        if not self.direct:
            with _reading(self._path):
                return self._array[row].astype(self._kind.newbyteorder("="), copy=False)
        within, values = row % self._rows_together, np.empty(self.shape[1:], self._kind)
        if os.preadv(self._handle, [values.data], self._starts[row - within] + within * values.nbytes) != values.nbytes:
            raise MinimarketError(f"{self._path}: is cut off. Copy or make it again.")
        return values

    def fingerprint(self) -> str:
        """Of the shape and the rows, so that a copy has the same one.

        A spread of the rows will do for a file of ours, which records what it was made from.
        """
        digest = hashlib.sha256(str(self.shape).encode())
        for row in range(0, len(self), len(self) // 16 + 1 if self._ours else 1):
            digest.update(self[row].data)
        return digest.hexdigest()


def _starts(array: h5py.Dataset) -> dict[int, int]:
    """For the first row of each run that is stored plainly, where it lies in the file."""
    starts: dict[int, int] = {}
    if array.dtype.isnative and not array.id.get_create_plist().get_nfilters():
        if array.chunks is None:
            starts[0] = array.id.get_offset()
        elif array.chunks[1:] == array.shape[1:]:
            array.id.chunk_iter(lambda stored: starts.update({stored.chunk_offset[0]: stored.byte_offset}))
    return starts


def simulated(file: h5py.File) -> bool | None:
    return None if (flag := file.attrs.get("simulated")) is None else bool(flag)


def describe(file: h5py.File, **attributes: object) -> None:
    """HDF5 has no null, so what is unknown is left out."""
    file.attrs.update({name: value for name, value in attributes.items() if value is not None})
