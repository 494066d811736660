"""Cut each view into chunks of P points along z, and write an HDF5 file for each item."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import msgspec
import numpy as np

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.dataset import RECORD, Item, View, open_item
from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, checksum, whole
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.core.listing import finished_listing
from minimarket.pipeline.density import thinned
from minimarket.pipeline.groups import BY_GEOMETRY, BY_STEP, group_alike, outline
from minimarket.pipeline.hdf5 import CHUNK_KEYS, create_hdf5, describe, made_from
from minimarket.pipeline.parallel import in_processes

MAX_CHUNK_POINTS = 1_000_000
_CLOUDS = tuple(map(os.fsencode, CLOUD_SUFFIXES))
_WRITTEN_TOGETHER = 262_144
_STORED_TOGETHER = 32_768


@dataclass(frozen=True)
class Chunked:
    item: str
    file: Path
    chunks: int
    rebuilt: bool
    """False if the file was already up to date."""


@dataclass(frozen=True)
class _Cut:
    points: int
    samples: int | None
    voxel: float | None
    seed: int | None


def chunk(
    dataset: PathLike,
    out: PathLike,
    *,
    points: int,
    samples: int | None = None,
    voxel: float | None = None,
    seed: int = 0,
    workers: int = 1,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Chunked]:
    """Write `out/<code>.h5` for each item whose views or settings have changed.

    `samples` keeps that many chunks of an item, drawn evenly across its views. `voxel` first thins each view to a
    point for each cube of that side, so that a chunk covers more of the item. Several `workers` are processes,
    which take an item each.
    """
    if not 0 < points <= MAX_CHUNK_POINTS:
        raise MinimarketError(f"--points is {points:,}. Give a number from 1 to {MAX_CHUNK_POINTS:,}.")
    if samples is not None and samples < 1:
        raise MinimarketError(f"--samples is {samples}. Give at least 1, or leave it out to keep every chunk.")
    if voxel is not None and not 1e-5 <= voxel <= 0.1:
        raise MinimarketError(f"--voxel is {voxel:g}. Give metres, from 0.00001 to 0.1: 0.003 for 3 mm.")
    cut = _Cut(points, samples, voxel, seed if samples else None)
    listing = finished_listing(dataset)
    folders, keys = list(listing), [listed.key for listed in listing.values()]
    files = [Path(out) / f"{key}.h5" for key in keys]
    before = [made_from(file, "point_clouds", overwrite) for file in files]
    sources = [_source(folder, cut) for folder in folders]
    counts = [count for _, count in before]
    stale = [at for at, (source, _) in enumerate(before) if source != sources[at]]
    items = {at: open_item(folders[at]) for at in stale}
    done, total = 0, sum(len(items[at].views) for at in stale)

    def advance(views: int) -> None:
        nonlocal done
        progress("Chunking", done := done + views, total)

    if min(workers, len(stale)) < 2:
        for at in stale:
            counts[at] = _build(items[at], cut, files[at], sources[at], advance)
    else:
        stale.sort(key=lambda at: -len(items[at].views))
        built = in_processes(_build, [(items[at], cut, files[at], sources[at]) for at in stale], workers)
        for at, count in zip(stale, built, strict=True):
            counts[at] = count
            advance(len(items[at].views))
    return [Chunked(key, files[at], counts[at], at in items) for at, key in enumerate(keys)]


def sorted_view(item: Item, view: View, voxel: float | None) -> Cloud:
    """A view in the table's frame, if its pose is known, with its points in order of z."""
    cloud = item.read(view)
    if not len(cloud):
        return Cloud(cloud.points, np.empty((0, 3), np.uint8))
    if cloud.colors is None:
        raise MinimarketError(f"{item.folder / view.file}: has no colours. Export it with an rgb field.")
    if view.pose is not None:
        cloud = Cloud(moved(cloud.points, np.array(view.pose)), cloud.colors)
    if voxel:
        cloud, _ = thinned(cloud, voxel)
    # Sorting (z, index) words is stable, and several times as fast as argsort.
    bits = cloud.points[:, 2].view(np.int32)
    words = np.empty((len(cloud), 2), "<i4")
    words[:, 0], words[:, 1] = np.arange(len(cloud)), bits ^ ((bits >> 31) & 0x7FFFFFFF)
    words.view("<i8").ravel().sort()
    return cloud.select(words[:, 0])


def has_steps(item: Item) -> bool:
    return all(view.step is not None for view in item.views)


def _source(folder: Path, cut: _Cut) -> str:
    """Changes with the settings, the record or any view's file. It opens no view, and does not parse the record."""
    record = checksum((folder / RECORD).read_bytes()) if (folder / RECORD).is_file() else None
    return checksum(repr((cut, record)).encode() + msgspec.json.encode(sorted(_states(folder))))


def _states(folder: PathLike, depth: int = 2) -> Iterator[tuple[bytes, int, int]]:
    for entry in os.scandir(os.fsencode(folder)):
        if entry.name.startswith(b"."):
            continue
        if entry.name.lower().endswith(_CLOUDS):
            state = entry.stat()
            yield entry.name, state.st_size, state.st_mtime_ns
        elif depth and entry.name != b"pictures" and entry.is_dir():
            yield from _states(os.fsdecode(entry.path), depth - 1)


def _build(item: Item, cut: _Cut, file: Path, source: str, advance: Callable[[int], None] | None = None) -> int:
    with whole(file) as partial, create_hdf5(partial) as hdf5:
        describe(hdf5, format=FORMAT, source=source, item=item.key, name=item.name, voxel=cut.voxel)
        describe(hdf5, simulated=item.record.simulated, grouping=BY_STEP if has_steps(item) else BY_GEOMETRY)
        return _write(hdf5, item, cut, advance)


def _write(hdf5: h5py.File, item: Item, cut: _Cut, advance: Callable[[int], None] | None) -> int:
    size, by_step, kept = cut.points, has_steps(item), _draw(item, cut)
    outlines, counts = np.zeros((len(item.views), 9)), np.zeros(len(item.views), np.int64)
    layout = {"maxshape": (None, size, 3), "chunks": (max(1, _STORED_TOGETHER // size), size, 3), "fill_time": "never"}
    arrays = [hdf5.create_dataset(key, (0, size, 3), "f4", **layout) for key in CHUNK_KEYS]
    rows, filled, count = np.empty((2, _WRITTEN_TOGETHER, 3), np.float32), 0, 0

    def flush() -> None:
        nonlocal filled, count
        first, count = count, count + filled // size
        for array, values in zip(arrays, rows, strict=True):
            array.resize(count, axis=0)
            array[first:] = values[:filled].reshape(-1, size, 3)
        filled = 0

    for index, each in enumerate(item.views):
        if kept is None or len(kept[index]):
            cloud = sorted_view(item, each, cut.voxel)
            if not by_step:
                outlines[index] = outline(cloud.points)
            if kept is not None:
                cloud = cloud.select(np.isin(np.arange(len(cloud)) // size, kept[index]))
            assert cloud.colors is not None
            counts[index] = chunks = -(-len(cloud) // size)
            if filled + chunks * size > rows.shape[1]:
                flush()
                if chunks * size > rows.shape[1]:
                    rows = np.empty((2, chunks * size, 3), np.float32)
            end = filled + len(cloud)
            rows[0, filled:end] = cloud.points
            np.divide(cloud.colors, np.float32(255), out=rows[1, filled:end])
            filled += chunks * size
            rows[:, end:filled] = 0
        if advance:
            advance(1)
    flush()
    if not count:
        raise MinimarketError(f"{item.folder}: its views have no points. Capture it again, or move it away.")

    used = np.flatnonzero(counts)
    groups = np.array([item.views[index].group for index in used]) if by_step else group_alike(outlines[used])
    hdf5["view"], hdf5["group"] = (np.repeat(values, counts[used]).astype(np.int32) for values in (used, groups))
    if None not in (levels := [item.views[index].level for index in used]):
        hdf5["level"] = np.repeat(np.array(levels, np.float32), counts[used])
    hdf5["view_files"] = np.array([os.fsencode(each.file) for each in item.views])
    return count


def _draw(item: Item, cut: _Cut) -> list[np.ndarray] | None:
    """Which chunks of each view to keep. No view gives two more than another that has some left."""
    if cut.samples is None:
        return None
    sizes = [
        len(sorted_view(item, view, cut.voxel)) if cut.voxel or view.points is None else view.points
        for view in item.views
    ]
    counts = -(-np.array(sizes, np.int64) // cut.points)
    if counts.sum() <= cut.samples:
        return None
    rng, quotas = np.random.default_rng(cut.seed), np.zeros_like(counts)
    while (left := cut.samples - quotas.sum()) >= len(spare := np.flatnonzero(quotas < counts)):
        quotas[spare] += 1
    if left:  # A fixed stride could fall on one camera every time.
        quotas[[rng.choice(stretch) for stretch in np.array_split(spare, left)]] += 1
    return [rng.choice(count, quota, replace=False) for count, quota in zip(counts, quotas, strict=True)]
