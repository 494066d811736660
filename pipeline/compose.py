"""Write the paper's segmentation set for one target."""

import errno
import shutil
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import h5py
import numpy as np

from minimarket.core.columns import side_by_side
from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, checksum, refuse_overwrite, whole
from minimarket.core.parallel import flushing
from minimarket.core.processes import in_processes
from minimarket.pipeline.composer import Composer
from minimarket.pipeline.groups import VALIDATION_SHARE
from minimarket.pipeline.hdf5 import SAMPLE_KEYS, create_hdf5, describe, made_from
from minimarket.pipeline.sources import open_sources

PAPER_POINTS = 2048
_JOB_POINTS = 1_000_000


@dataclass(frozen=True)
class Composed:
    file: Path
    target: str
    samples: int
    validation: int
    """How many of the samples, the last ones, are drawn from groups that the others never use."""
    points: int
    grouping: str


def compose(
    chunks: PathLike,
    out: PathLike,
    *,
    target: str,
    samples: int,
    aliens: int = 9,
    negatives: float = 0,
    seed: int = 0,
    workers: int = 1,
    overwrite: bool = False,
    refresh: bool = False,
    progress: Progress = silent,
) -> Composed:
    """Write `samples` samples, each of the target and 0 to `aliens` other objects. `negatives` percent lack the target.

    The file depends on the seed, and not on the number of worker processes. With `refresh`, an earlier file of ours
    is kept if the chunks and settings are the same, and replaced if not.
    """
    path = Path(out)
    if samples < 1:
        raise MinimarketError(f"--samples is {samples}. Give at least 1.")
    if path.is_dir():
        raise MinimarketError(f"{path}: is a folder. Give --out a file's name, such as {path / 'samples.h5'}.")
    before, _ = made_from(path, "seg_points", overwrite)
    refuse_overwrite(path, overwrite or refresh)
    settings = _Settings(Path(chunks), target, aliens, negatives, seed)
    composer = settings.composer(progress)
    training = samples - round(VALIDATION_SHARE * samples) * composer.can_validate
    found = composer.sources[composer.target]
    made = Composed(path, found.key, samples, samples - training, (aliens + 1) * composer.size, composer.grouping)
    inputs = [samples, aliens, float(negatives), seed, found.key, composer.fingerprint()]
    if (source := checksum(repr(inputs).encode())) == before:
        return made
    with whole(path) as partial:
        if (needed := 32 * samples * made.points) > shutil.disk_usage(path.parent).free:
            raise OSError(errno.ENOSPC, f"Needs {needed / 1e9:,.1f} GB, which is more than is free", str(path))
        with create_hdf5(partial) as file:
            describe(file, format=FORMAT, source=source, target=found.key, name=found.name, seed=str(seed))
            describe(file, points=composer.size, aliens=aliens, negatives=negatives)
            describe(file, grouping=composer.grouping, simulated=composer.simulated)
            file["validation"], file["items"] = np.arange(samples) >= training, list(composer.names)
            offsets = tuple(_reserve(file, key, (samples, *shape), kind) for key, shape, kind in _layout(composer))
        room, step = _Room(partial, offsets, training), max(1, _JOB_POINTS // made.points)
        jobs = [range(first, min(first + step, samples)) for first in range(0, samples, step)]
        fill = _Filler(settings, room, composer).fill
        with flushing(partial):
            for done in accumulate(in_processes(fill, [(job,) for job in jobs], workers)):
                progress("Composing", done, samples)
    return made


@dataclass(frozen=True)
class _Settings:
    chunks: Path
    target: str
    aliens: int
    negatives: float
    seed: int

    def composer(self, progress: Progress = silent) -> Composer:
        sources = open_sources(self.chunks, PAPER_POINTS)
        return Composer(sources, self.target, self.aliens, self.negatives, self.seed, self.chunks, progress)


@dataclass(frozen=True)
class _Room:
    """Where the arrays lie in the file. HDF5 allows one writer, but plain writes to those bytes can be many."""

    path: Path
    offsets: tuple[int, ...]
    training: int


def _layout(composer: Composer) -> list[tuple[str, tuple[int, ...], str]]:
    slots = composer.aliens + 1
    return [
        *((key, (slots * composer.size, width), "<f4") for key, width in SAMPLE_KEYS.items()),
        *((f"slot_{key}", (slots,), "<i4") for key in ("item", "chunk", "group")),
    ]


def _reserve(file: h5py.File, key: str, shape: tuple[int, ...], kind: str) -> int:
    array = file.create_dataset(key, shape, kind, fill_time="never")
    array[(-1,) * len(shape)] = 0  # The first write makes room for it all.
    return array.id.get_offset()


class _Filler:
    def __init__(self, settings: _Settings, room: _Room, composer: Composer | None = None) -> None:
        composer = composer or settings.composer()
        self.settings, self.room, self.composer = settings, room, composer
        self.one_hot = np.tile(np.array([[[0, 1]], [[1, 0]]], np.float32), (1, composer.size, 1))

    def __reduce__(self) -> tuple[type, tuple[_Settings, _Room]]:
        """A process that is not forked opens the chunks for itself."""
        return _Filler, (self.settings, self.room)

    def fill(self, indices: range) -> int:
        """Padding is never written: the file is new, and reads as zeros there. That spares the disk nearly half."""
        composer, slots = self.composer, self.composer.aliens + 1
        records = np.full((3, len(indices), slots), -1, "<i4")
        with self.room.path.open("r+b") as file:

            def write(array: int, row: int, values: np.ndarray) -> None:
                file.seek(self.room.offsets[array] + row * values.shape[1] * values.itemsize)
                file.write(values.data)

            for at, index in enumerate(indices):
                for each in composer.sample(index, index >= self.room.training):
                    points = side_by_side(list(each.points.T), np.dtype("<f4"))
                    labels = self.one_hot[int(each.item == composer.target), : len(points)]
                    for array, values in enumerate((points, np.ascontiguousarray(each.colors, "<f4"), labels)):
                        write(array, (index * slots + each.slot) * composer.size, values)
                    records[:, at, each.slot] = each.item, each.row, composer.sources[each.item].groups[each.row]
            for array, values in enumerate(records, len(SAMPLE_KEYS)):
                write(array, indices[0], values)
        return len(indices)
