"""Write the paper's segmentation set for one target."""

import errno
import shutil
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, checksum, refuse_overwrite, whole
from minimarket.pipeline.composer import Composer
from minimarket.pipeline.groups import VALIDATION_SHARE
from minimarket.pipeline.hdf5 import describe, made_from
from minimarket.pipeline.parallel import in_order
from minimarket.pipeline.sources import open_sources

PAPER_POINTS = 2048
_BLOCK_POINTS = 250_000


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
    workers: int | None = None,
    overwrite: bool = False,
    refresh: bool = False,
    progress: Progress = silent,
) -> Composed:
    """Write `samples` samples, each of the target and 0 to `aliens` other objects. `negatives` percent lack the target.

    The file depends on the seed, and not on the number of workers. With `refresh`, an earlier file of ours is kept
    if the chunks and settings are the same, and replaced if not.
    """
    path = Path(out)
    if samples < 1:
        raise MinimarketError(f"--samples is {samples}. Give at least 1.")
    if path.is_dir():
        raise MinimarketError(f"{path}: is a folder. Give --out a file's name, such as {path / 'samples.h5'}.")
    before, _ = made_from(path, "seg_points", overwrite)
    refuse_overwrite(path, overwrite or refresh)
    composer = Composer(open_sources(Path(chunks), PAPER_POINTS), target, aliens, negatives, seed, chunks, progress)
    slots, size = aliens + 1, composer.size
    training = samples - round(VALIDATION_SHARE * samples) * composer.can_validate
    found = composer.sources[composer.target]
    made = Composed(path, found.key, samples, samples - training, slots * size, composer.grouping)
    inputs = [samples, aliens, float(negatives), seed, found.key, composer.fingerprint()]
    if (source := checksum(repr(inputs).encode())) != before:
        with whole(path) as partial:
            if (needed := 32 * samples * made.points) > shutil.disk_usage(path.parent).free:
                raise OSError(errno.ENOSPC, f"Needs {needed / 1e9:,.1f} GB, which is more than is free", str(path))
            with h5py.File(partial, "w") as file:
                _write(file, composer, samples, training, workers, progress)
                describe(file, format=FORMAT, source=source, target=found.key, name=found.name, seed=str(seed))
                describe(file, points=size, aliens=aliens, negatives=negatives)
                describe(file, grouping=composer.grouping, simulated=composer.simulated)
    return made


def _write(
    file: h5py.File, composer: Composer, samples: int, training: int, workers: int | None, progress: Progress
) -> None:
    slots, size = composer.aliens + 1, composer.size
    layout = {
        "seg_points": ((slots * size, 3), "f4"),
        "seg_colors": ((slots * size, 3), "f4"),
        "seg_labels": ((slots * size, 2), "f4"),
        "slot_item": ((slots,), "i4"),
        "slot_chunk": ((slots,), "i4"),
        "slot_group": ((slots,), "i4"),
    }
    starts = range(0, samples, max(1, _BLOCK_POINTS // (slots * size)))
    one_hot = np.tile(np.array([[[0, 1]], [[1, 0]]], np.float32), (1, size, 1))
    written: list[list[np.ndarray]] = []  # Blocks are used again: fresh memory costs as much as composing does.

    def fill(first: int) -> list[np.ndarray]:
        count = min(starts.step, samples - first)
        try:
            block = [values[:count] for values in written.pop()]
        except IndexError:
            block = [np.empty((count, *shape), kind) for shape, kind in layout.values()]
        points, colors, labels, items, rows, groups = block
        items[:] = rows[:] = groups[:] = -1
        for at in range(count):
            for values in (points, colors, labels):
                values[at].view(np.uint8).fill(0)
            for each in composer.sample(first + at, first + at >= training):
                own = slice(each.slot * size, each.slot * size + len(each.points))
                for axis in range(3):
                    points[at, own, axis] = each.points[:, axis]
                colors[at, own] = each.colors
                labels[at, own] = one_hot[int(each.item == composer.target), : len(each.points)]
                items[at, each.slot], rows[at, each.slot] = each.item, each.row
                groups[at, each.slot] = composer.sources[each.item].groups[each.row]
        return block

    arrays = [file.create_dataset(key, (samples, *shape), kind) for key, (shape, kind) in layout.items()]
    for first, block in zip(starts, in_order(fill, starts, workers), strict=True):
        for array, values in zip(arrays, block, strict=True):
            array[first : first + len(values)] = values
        written.append(block)
        progress("Composing", first + len(block[0]), samples)
    file["validation"] = np.arange(samples) >= training
    file["items"] = list(composer.names)
