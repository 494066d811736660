"""Opening the HDF5 files of chunks and samples, ours and the paper's authors'."""

import hashlib
import os
from pathlib import Path

import h5py
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.files import check_format, refuse_overwrite

CHUNK_KEYS = {"point_clouds": 3, "color_clouds": 3}
SAMPLE_KEYS = {"seg_points": 3, "seg_colors": 3, "seg_labels": 2}


def is_hdf5(path: Path) -> bool:
    """The authors' files have no extension."""
    return path.is_file() and (path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path))


def open_hdf5(path: Path) -> h5py.File:
    try:
        file = h5py.File(path, "r", rdcc_nbytes=0)  # Rows are read at random, so a cache would only hold memory.
    except OSError as error:
        if error.errno:
            raise
        raise MinimarketError(f"{path}: is cut off, or is not an HDF5 file. Copy or make it again.") from None
    check_format(path, file.attrs.get("format", 1))
    return file


def made_from(path: Path, key: str, overwrite: bool) -> tuple[str | None, int]:
    """What an earlier file of ours was made from, and its length. Any other file there is refused."""
    if not overwrite and path.is_file() and h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            if "source" in file.attrs and key in file:
                return file.attrs["source"], len(file[key])
    refuse_overwrite(path, overwrite)
    return None, 0


def arrays(file: h5py.File, widths: dict[str, int], remedy: str) -> list[h5py.Dataset]:
    """The N×P×width arrays with these names."""
    if missing := [key for key in widths if not isinstance(file.get(key), h5py.Dataset)]:
        raise MinimarketError(f"{file.filename}: has no {' or '.join(missing)}. {remedy}")
    found = [file[key] for key in widths]
    rows = found[0].shape[:2]
    if 0 in rows or any(array.shape != (*rows, width) for array, width in zip(found, widths.values(), strict=True)):
        shapes = ", ".join(f"{key} is {'×'.join(map(str, file[key].shape))}" for key in widths)
        raise MinimarketError(f"{file.filename}: its arrays are empty or do not fit together: {shapes}. {remedy}")
    return found


class Rows:
    """Rows of an array, read straight from the file where they lie whole and uncompressed.

    That takes a third of h5py's time, and does not wait for its one lock while another thread writes.
    """

    def __init__(self, array: h5py.Dataset) -> None:
        self._array, self._shape, self._kind = array, array.shape[1:], array.dtype
        self._rows_together, *rest = array.chunks or array.shape
        self._starts: dict[int, int | None] = {}
        self._handle, self._path = array.file.id.get_vfd_handle(), array.file.filename
        if not hasattr(os, "preadv") or array.file.userblock_size or array.id.get_create_plist().get_nfilters():
            return
        if array.chunks is None:
            self._starts[0] = array.id.get_offset()
        elif tuple(rest) == self._shape:
            array.id.chunk_iter(lambda stored: self._starts.update({stored.chunk_offset[0]: stored.byte_offset}))

    def __getitem__(self, row: int) -> np.ndarray:
        within = row % self._rows_together
        if (start := self._starts.get(row - within)) is None:
            return self._array[row]
        values = np.empty(self._shape, self._kind)
        if os.preadv(self._handle, [values.data], start + within * values.nbytes) != values.nbytes:
            raise MinimarketError(f"{self._path}: is cut off. Copy or make it again.")
        return values


def fingerprint(array: h5py.Dataset) -> str:
    """Of an array's shape and a spread of its rows, so that a copy of the file has the same one."""
    digest = hashlib.sha256(str(array.shape).encode())
    for row in range(0, len(array), len(array) // 16 + 1):
        digest.update(array[row].tobytes())
    return digest.hexdigest()


def simulated(file: h5py.File) -> bool | None:
    return bool(file.attrs["simulated"]) if "simulated" in file.attrs else None


def describe(file: h5py.File, **attributes: object) -> None:
    """HDF5 has no null, so what is unknown is left out."""
    file.attrs.update({name: value for name, value in attributes.items() if value is not None})
