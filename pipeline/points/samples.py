"""What a point network trains on: samples composed as they are needed, or those of a composed file."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.code import as_code, parse_code
from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.files import checksum
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline import hdf5
from minimarket.pipeline.composer import Composer, Placed
from minimarket.pipeline.density import spacing
from minimarket.pipeline.groups import group_alike, held_out, outline
from minimarket.pipeline.points.recipe import Composing, Inputs
from minimarket.pipeline.points.smoothing import smoothed
from minimarket.pipeline.sources import EMPTY, Source, identify, open_sources

_STRAY = 0.02
_GREY = 0.5
_AS_CAPTURED = Inputs()


@dataclass(frozen=True)
class Sample:
    """Real points only."""

    points: np.ndarray
    colors: np.ndarray
    is_target: np.ndarray

    @classmethod
    def of(cls, objects: Sequence[Placed], target: int) -> "Sample":
        none = np.empty((0, 3), np.float32)
        return cls(
            np.concatenate([none, *(each.points for each in objects)]),
            np.concatenate([none, *(each.colors for each in objects)]),
            np.repeat([each.item == target for each in objects], [len(each.points) for each in objects]),
        )

    def shown(self, inputs: Inputs) -> "Sample":
        """The same rows, as a recipe's network sees them."""
        points = smoothed(self.points) if inputs.smooth else self.points
        return Sample(points, self.colors if inputs.color else np.full_like(self.colors, _GREY), self.is_target)


class Samples(Protocol):
    target: str
    name: str
    per_epoch: int
    for_validation: int
    grouping: str
    simulated: bool | None
    fingerprint: str

    def training(self, index: int) -> Sample:
        """The index runs on through the epochs."""

    def validation(self, index: int) -> Sample: ...


def open_samples(
    path: Path, target: str | None, settings: Composing, seed: int, progress: Progress, inputs: Inputs = _AS_CAPTURED
) -> Samples:
    if not path.exists():
        raise MinimarketError(f"{path}: does not exist. Give a dataset, a chunk folder or a composed file.")
    if not path.is_file():
        return Fresh(path, target, settings, seed, progress, inputs)
    if settings.keep_test or settings.light != "all":
        raise MinimarketError(f"{path}: is composed already. For samples.light or keep_test, give a dataset or chunks.")
    return Stored(path, target, seed, progress, inputs)


def density(samples: Samples) -> dict[str, float]:
    """What a scene must be resampled and tiled to, so that it looks like the training data."""
    spread = [samples.training(index) for index in range(32)]
    spacings = [own for sample in spread if (own := spacing(sample.points)) > 0]
    points = fmean(len(sample.points) for sample in spread)
    return {"spacing": float(np.median(spacings or [0.005])), "sample_points": points}


def _narrowed(source: Source, settings: Composing, seed: int, where: Path) -> Source:
    """The source without its test groups, or its dimmer light levels, if the settings say so."""
    if not settings.keep_test and settings.light == "all":
        return source
    groups = source.groups.copy()
    if settings.keep_test:  # These are the groups that a composer of the whole source validates on.
        real = np.flatnonzero(groups != EMPTY)
        groups[real[held_out(groups[real], seed)]] = EMPTY
    if settings.light == "brightest":
        if (levels := source.levels) is None or levels.min() == levels.max():
            raise MinimarketError(
                f"{where}: item {source.key} does not record several light levels, so there is no brightest. "
                "Capture it at several, or set samples.light to all."
            )
        groups[levels < levels.max()] = EMPTY
    narrowed: Any = copy(source)
    narrowed.groups = groups
    return narrowed


class Fresh:
    """Composed from a dataset or a chunk folder, so that no sample is ever seen twice."""

    def __init__(
        self,
        path: Path,
        target: str | None,
        settings: Composing,
        seed: int,
        progress: Progress,
        inputs: Inputs = _AS_CAPTURED,
    ) -> None:
        self.whole, self.inputs = open_sources(path, settings.points, settings.voxel), inputs
        sources = [_narrowed(source, settings, seed, path) for source in self.whole]
        if target is None:
            raise MinimarketError(
                f"{path}: a point network learns one item. Name it with --target, such as --target {sources[0].key}."
            )
        self.composer = composer = Composer(sources, target, settings.aliens, settings.negatives, seed, path, progress)
        if not composer.can_validate:
            raise MinimarketError(
                f"{path}: has too few views to keep some for validation. "
                f"The target and one other item each need views of at least {2 + settings.keep_test} poses."
            )
        found = sources[composer.target]
        self.target, self.name = found.key, found.name
        self.per_epoch = settings.per_epoch or int((~held_out(found.groups[found.groups != EMPTY], seed)).sum())
        self.for_validation = settings.validation or min(max(self.per_epoch // 4, 16), 400)
        self.grouping, self.simulated = composer.grouping, composer.simulated
        self.fingerprint = composer.fingerprint()

    def training(self, index: int) -> Sample:
        return Sample.of(self.composer.sample(index, False), self.composer.target).shown(self.inputs)

    def validation(self, index: int) -> Sample:
        return Sample.of(self.composer.sample(index, True), self.composer.target).shown(self.inputs)


class Stored:
    """From a composed file, ours or the paper's authors'."""

    def __init__(
        self, path: Path, target: str | None, seed: int, progress: Progress, inputs: Inputs = _AS_CAPTURED
    ) -> None:
        self.inputs = inputs
        self.file = file = hdf5.open_hdf5(path)
        arrays = hdf5.arrays(file, hdf5.SAMPLE_KEYS, "Give a dataset, a whole chunk folder or a composed file.")
        self._arrays, self._ours = [hdf5.Rows(array) for array in arrays], "format" in file.attrs
        self.target, self.name = identify(Path(path.name.partition("_segmentation_")[0]))
        if "target" in file.attrs:
            self.target, self.name = file.attrs["target"], file.attrs.get("name", file.attrs["target"])
            choose_item(target or self.target, {self.target: self.name}, path)
        elif target is not None:
            self.target = parse_code(target) if target.isdecimal() else as_code(target) or target
        self.grouping: str = file.attrs.get("grouping", "the geometry of the target")
        self.simulated, marks = hdf5.simulated(file), [array.fingerprint() for array in self._arrays]
        self.fingerprint = checksum(repr((str(file.attrs.get("source")), marks)).encode())
        held = file["validation"][:] if "validation" in file else self._split(len(arrays[0]), seed, progress)
        training, self._validation = np.flatnonzero(~held), np.flatnonzero(held)
        self.per_epoch, self.for_validation = len(training), len(self._validation)
        if not held.any() or held.all():
            raise MinimarketError(
                f"{path}: has no samples to keep for validation. Compose at least 3, from views of two poses or more."
            )
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, epoch]).permutation(training))

    def training(self, index: int) -> Sample:
        return self.read(self._order(index // self.per_epoch)[index % self.per_epoch]).shown(self.inputs)

    def validation(self, index: int) -> Sample:
        return self.read(self._validation[index]).shown(self.inputs)

    def read(self, row: int) -> Sample:
        points, colors, labels = (array[row] for array in self._arrays)
        real = (labels[:, 0] != 0) | (labels[:, 1] != 0)
        if not np.isfinite(points).all() or not np.isfinite(colors).all():
            raise MinimarketError(f"{self.file.filename}: sample {row} has values that are not numbers. Compose again.")
        if not self._ours:
            real &= ~moved_padding(points, colors)
        return Sample(points.compress(real, 0), colors.compress(real, 0), labels[real, 0] > labels[real, 1])

    def _split(self, count: int, seed: int, progress: Progress) -> np.ndarray:
        """The authors' files use each view many times over, turned, so group by what a turn does not change."""
        shapes = np.zeros((count, 3))
        for row in range(count):
            sample = self.read(row)
            spread = np.zeros((3, 3))
            spread[np.triu_indices(3)] = outline(sample.points[sample.is_target])[3:]
            shapes[row] = np.linalg.eigvalsh(spread, "U")
            progress("Grouping samples", row + 1, count)
        # Copies go in once, or they would be all of each other's neighbours.
        distinct, which = np.unique(shapes.round(6), axis=0, return_inverse=True)
        return held_out(group_alike(distinct, within=5e-4, at_least=1e-5)[which], seed)


def moved_padding(points: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Rows that were padding until the authors' script moved them: black, and all at one spot or far from the rest."""
    black = (colors[:, 0] == 0) & (colors[:, 1] == 0) & (colors[:, 2] == 0)
    x, y, z = (np.abs(np.diff(axis)) < 1e-7 for axis in points.T)
    repeats = x & y & z & black[1:] & black[:-1]
    padding = np.append(repeats, False) | np.append(False, repeats)
    if len(lone := np.flatnonzero(black & ~padding)):
        distances, _ = KDTree(points[~padding].astype(np.float64)).query(points[lone].astype(np.float64), 2)
        padding[lone] = (distances[:, 1] > _STRAY) | ~points[lone].any(axis=1)
    return padding
