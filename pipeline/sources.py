"""Where composing draws an item's chunks from: its chunk file, or its views."""

import re
from functools import cached_property
from pathlib import Path
from typing import Protocol

import h5py
import numpy as np

from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import visible
from minimarket.core.machine import allow_open_files
from minimarket.dataset.item import Item, finished_items
from minimarket.pipeline import hdf5
from minimarket.pipeline.cutting import has_steps, sorted_view
from minimarket.pipeline.groups import BY_GEOMETRY, BY_STEP, group_alike, outline

EMPTY = -1
"""The group of a row that has no points."""

_AUTHORS_NAME = re.compile(r"(?P<name>.+?)(_\d{1,6}_\d{1,6})?(_(?P<code>\d{8,14})?)?")


class Source(Protocol):
    """One item's rows: chunks, or views that are cut when drawn."""

    key: str
    name: str
    size: int
    """P, the most points in a chunk."""
    simulated: bool | None
    grouping: str

    @property
    def groups(self) -> np.ndarray:
        """Each row's group."""

    @property
    def levels(self) -> np.ndarray | None:
        """Each row's light level, if all are known."""

    def draw(self, row: int, chance: float) -> tuple[np.ndarray, np.ndarray]:
        """A chunk's real points, and their colours from 0 to 1. `chance`, in [0, 1), picks among a view's chunks."""

    def fingerprint(self) -> str: ...


class ChunkFile:
    def __init__(self, path: Path, file: h5py.File) -> None:
        arrays = hdf5.arrays(file, hdf5.CHUNK_KEYS, "Give files made by `minimarket chunk`.")
        self._points, self._colors = map(hdf5.Rows, arrays)
        (key, name), notes, keys = identify(path), file.attrs, set(file)
        self.path, self.size, self.simulated = path, self._points.shape[1], hdf5.simulated(file)
        self.key: str = notes.get("item", key)
        self.name: str = notes.get("name", name)
        self.grouping: str = notes.get("grouping", BY_GEOMETRY)
        self._views = str(notes.get("views", ""))
        self._groups, self.levels = (file[each][:] if each in keys else None for each in ("group", "level"))
        if self._points.direct and self._colors.direct:
            file.close()

    @cached_property
    def groups(self) -> np.ndarray:
        if self._groups is not None:
            return self._groups
        outlines = []
        for row in range(len(self._points)):
            points, colors = self.draw(row, 0)
            if not (np.isfinite(points).all() and np.isfinite(colors).all()):
                raise MinimarketError(f"{self.path}: chunk {row} has values that are not numbers. Chunk it again.")
            outlines.append(outline(points))
        return _by_geometry(outlines)

    def draw(self, row: int, chance: float) -> tuple[np.ndarray, np.ndarray]:
        points, colors = self._points[row], self._colors[row]
        if points[-1].tolist() == [0, 0, 0]:
            count = (points.size - int(used.argmax()) + 2) // 3 if (used := points.ravel()[::-1] != 0).any() else 0
            points, colors = points[:count], colors[:count]
        return points, colors

    def fingerprint(self) -> str:
        return self._views + self._points.fingerprint() + self._colors.fingerprint()


class Views:
    def __init__(self, item: Item, size: int, voxel: float | None) -> None:
        self.item, self.size, self.voxel = item, size, voxel
        self.key, self.name, self.simulated = item.key, item.name, item.record.simulated
        self.grouping = BY_STEP if has_steps(item) else BY_GEOMETRY

    @cached_property
    def groups(self) -> np.ndarray:
        if self.grouping == BY_STEP:
            return np.array([EMPTY if view.points == 0 else view.group for view in self.item.views])
        return _by_geometry([outline(sorted_view(self.item, view, None).points) for view in self.item.views])

    @property
    def levels(self) -> np.ndarray | None:
        levels = [view.level for view in self.item.views]
        return None if None in levels else np.array(levels)

    def draw(self, row: int, chance: float) -> tuple[np.ndarray, np.ndarray]:
        cloud = sorted_view(self.item, self.item.views[row], self.voxel)
        assert cloud.colors is not None
        start = int(chance * -(-len(cloud) // self.size)) * self.size
        return cloud.points[start : start + self.size], cloud.colors[start : start + self.size] / np.float32(255)

    def fingerprint(self) -> str:
        return self.item.fingerprint()


def identify(path: Path) -> tuple[str, str]:
    """The key and name in a file's name, which the paper's authors write as `name_views_points_code`."""
    stem = path.stem if path.suffix.lower() in (".h5", ".hdf5") else path.name
    parts = _AUTHORS_NAME.fullmatch(stem)
    name, code = (parts["name"], parts["code"]) if parts else (stem, None)
    return as_code(code or name) or name, name


def _by_geometry(outlines: list[np.ndarray]) -> np.ndarray:
    stacked, groups = np.array(outlines).reshape(-1, 9), np.full(len(outlines), EMPTY)
    if (real := stacked.any(axis=1)).any():
        groups[real] = group_alike(stacked[real])
    return groups


def chunk_files(folder: Path) -> list[ChunkFile]:
    """The chunk files in a folder. Composed files that were saved among them are passed over."""
    files: dict[str, ChunkFile] = {}
    paths = list(filter(hdf5.is_hdf5, visible(folder)))
    allow_open_files(2 * len(paths))
    for path in paths:
        if "seg_points" in (file := hdf5.open_hdf5(path)):
            file.close()
            continue
        source = ChunkFile(path, file)
        if (other := files.setdefault(source.key, source)) is not source:
            raise MinimarketError(f"{other.path} and {path} are both item {source.key}. Move one away.")
    return list(files.values())


def open_sources(path: Path, size: int, voxel: float | None = None) -> list[Source]:
    """The items of a chunk folder, or of a dataset, whose views are then cut into chunks of `size` points."""
    if not path.is_dir():
        raise MinimarketError(f"{path}: is not a folder. Give a folder made by `minimarket chunk`, or a dataset.")
    if not (files := chunk_files(path)):
        return [Views(item, size, voxel) for item in finished_items(path)]
    if odd := next((file for file in files if file.size != files[0].size), None):
        raise MinimarketError(
            f"{files[0].path} has chunks of {files[0].size} points, and {odd.path} of {odd.size}. "
            "Keep each --points in a folder of its own."
        )
    return list(files)
