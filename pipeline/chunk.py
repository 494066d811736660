"""Cut each view into chunks of P points along z, and write an HDF5 file for each item."""

import os
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, checksum, visible, whole
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.core.parallel import flushing
from minimarket.core.processes import in_processes
from minimarket.dataset.index import Listed, finished_listing
from minimarket.dataset.item import Item, open_item, reading
from minimarket.dataset.schema import RECORD
from minimarket.pipeline.cutting import Cut, has_steps, lots
from minimarket.pipeline.groups import BY_GEOMETRY, BY_STEP, group_alike
from minimarket.pipeline.hdf5 import CHUNK_KEYS, create_hdf5, describe, made_from
from minimarket.pipeline.stale_chunks import clear_stale_chunks, dataset_id, source_of

MAX_CHUNK_POINTS = 1_000_000
_CLOUDS = tuple(map(os.fsencode, CLOUD_SUFFIXES))
_STORED_TOGETHER = 32_768
_Advance = Callable[[int], None]


@dataclass(frozen=True)
class Chunked:
    item: str
    file: Path
    chunks: int
    rebuilt: bool
    """False if the file was already up to date."""


def chunk(
    dataset: PathLike | dict[Path, Listed],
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
    point for each cube of that side, so that a chunk covers more of the item. Several `workers` take an item
    each, or share the views of a large one. A caller that has the dataset's listing may give that in its place.
    The file of an item that has left the dataset, or has another code now, is cleared from `out`.
    """
    if not 0 < points <= MAX_CHUNK_POINTS:
        raise MinimarketError(f"--points is {points:,}. Give a number from 1 to {MAX_CHUNK_POINTS:,}.")
    if samples is not None and samples < 1:
        raise MinimarketError(f"--samples is {samples}. Give at least 1, or leave it out to keep every chunk.")
    if voxel is not None and not 1e-5 <= voxel <= 0.1:
        raise MinimarketError(f"--voxel is {voxel:g}. Give metres, from 0.00001 to 0.1: 0.003 for 3 mm.")
    cut = Cut(points, samples, voxel, seed if samples else None)
    listing = dataset if isinstance(dataset, dict) else finished_listing(dataset)
    folders, keys = list(listing), [listed.key for listed in listing.values()]
    files = [Path(out) / f"{key}.h5" for key in keys]
    before = [made_from(file, "point_clouds", overwrite) for file in files]
    sources = [_source(folder, cut) for folder in folders]
    counts = [count for _, count in before]
    stale = [at for at, (source, _) in enumerate(before) if source != sources[at]]
    sizes = [listed.views for listed in listing.values()]
    done, total = 0, sum(sizes[at] for at in stale)

    def advance(views: int) -> None:
        nonlocal done
        progress("Chunking", done := done + views, total)

    whole_dataset = None if isinstance(dataset, dict) or Path(dataset) in listing else Path(dataset)
    clear_stale_chunks(Path(out), listing, whole_dataset)
    stale.sort(key=lambda at: -sizes[at])
    apart = workers > 1 and all(2 * sizes[at] <= total for at in stale)  # Or else one item is most of the work.
    sharing = (1, None) if apart else (workers, advance)
    jobs = [(folders[at], cut, files[at], sources[at], *sharing) for at in stale]
    for at, count in zip(stale, in_processes(_build, jobs, workers if apart else 1), strict=True):
        counts[at] = count
        if apart:
            advance(sizes[at])
    return [Chunked(key, files[at], counts[at], at in stale) for at, key in enumerate(keys)]


def remove_other_chunks(out: Path, keys: Container[str]) -> None:
    """For a folder that stands for one dataset, in which an item that has left must not go on being an alien."""
    for file in visible(out, ".h5"):
        if file.stem not in keys and source_of(file)[0]:
            file.unlink()


def _source(folder: Path, cut: Cut) -> str:
    """Changes with the settings, the record or any view's file. It opens no view, and does not parse the record."""
    with reading(folder):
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


def _build(folder: Path, cut: Cut, file: Path, source: str, workers: int, advance: _Advance | None) -> int:
    item = open_item(folder)
    with whole(file) as unfinished, create_hdf5(unfinished) as hdf5, flushing(unfinished):
        describe(hdf5, format=FORMAT, source=source, item=item.key, name=item.name, voxel=cut.voxel)
        describe(hdf5, views=item.fingerprint(), dataset=dataset_id(folder.absolute().parent))
        describe(hdf5, simulated=item.record.simulated, grouping=BY_STEP if has_steps(item) else BY_GEOMETRY)
        return _write(hdf5, item, cut, workers, advance)


def _write(hdf5: h5py.File, item: Item, cut: Cut, workers: int, advance: _Advance | None) -> int:
    size, by_step = cut.points, has_steps(item)
    outlines, counts = np.zeros((len(item.views), 9)), np.zeros(len(item.views), np.int64)
    layout = {"maxshape": (None, size, 3), "chunks": (max(1, _STORED_TOGETHER // size), size, 3), "fill_time": "never"}
    arrays, count, done = [hdf5.create_dataset(key, (0, size, 3), "f4", **layout) for key in CHUNK_KEYS], 0, 0
    for lot in lots(item, cut, workers):
        own = slice(done, done := done + len(lot.counts))
        counts[own], outlines[own] = lot.counts, lot.outlines
        first, count = count, count + lot.rows.shape[1]
        for array, values in zip(arrays, lot.rows, strict=True):
            array.resize(count, axis=0)
            array[first:] = values
        if advance:
            advance(len(lot.counts))
    if not count:
        raise MinimarketError(f"{item.folder}: its views have no points. Capture it again, or move it away.")

    used = np.flatnonzero(counts)
    groups = np.array([item.views[index].group for index in used]) if by_step else group_alike(outlines[used])
    hdf5["view"], hdf5["group"] = (np.repeat(values, counts[used]).astype(np.int32) for values in (used, groups))
    if None not in (levels := [item.views[index].level for index in used]):
        hdf5["level"] = np.repeat(np.array(levels, np.float32), counts[used])
    hdf5["view_files"] = np.array([os.fsencode(each.file) for each in item.views])
    return count
