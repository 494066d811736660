"""What a point network trains on: samples composed as they are needed, or those of a composed file."""

from copy import copy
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
from minimarket.pipeline.composer import Composer
from minimarket.pipeline.density import spacing
from minimarket.pipeline.groups import group_alike, held_out, outline
from minimarket.pipeline.points.recipe import Composing, Inputs, Recipe
from minimarket.pipeline.points.sample import Sample
from minimarket.pipeline.sources import EMPTY, Source, identify, open_sources

CHOSE_THE_EPOCH = "these validation samples chose the run's epoch"

_STRAY = 0.02
_AS_CAPTURED = Inputs()


class Samples(Protocol):
    names: dict[str, str]
    """The key and name of each item sought, in the order of their labels."""
    per_epoch: int
    for_validation: int
    grouping: str
    simulated: bool | None
    fingerprint: str
    optimistic: str
    """Why the validation scores flatter a run."""

    def training(self, index: int) -> Sample:
        """The index runs on through the epochs."""

    def validation(self, index: int) -> Sample: ...

    def density(self) -> dict[str, float]:
        """How a scene must be resampled and cut up, so that it looks like these samples."""


def open_samples(path: Path, target: str | None, recipe: Recipe, seed: int, progress: Progress) -> Samples:
    settings, inputs = recipe.samples, recipe.inputs
    if not path.exists():
        raise MinimarketError(f"{path}: does not exist. Give a dataset, a chunk folder or a composed file.")
    if recipe.scene_samples:
        from minimarket.pipeline.points.scene_samples import SceneSamples

        return SceneSamples(path, target, recipe, seed, progress)
    if not path.is_file():
        return Fresh(path, target, settings, seed, progress, inputs)
    if settings.keep_test or settings.light != "all":
        raise MinimarketError(f"{path}: is composed already. For samples.light or keep_test, give a dataset or chunks.")
    return Stored(path, target, seed, progress, inputs)


def _density(samples: Samples) -> dict[str, float]:
    spread = [samples.training(index) for index in range(32)]
    spacings = [own for sample in spread if (own := spacing(sample.points)) > 0]
    points = fmean(len(sample.points) for sample in spread)
    return {"spacing": float(np.median(spacings or [0.005])), "sample_points": points}


def narrowed(source: Source, settings: Composing, seed: int, where: Path) -> Source:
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
    fewer: Any = copy(source)
    fewer.groups = groups
    return fewer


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
        sources = [narrowed(source, settings, seed, path) for source in self.whole]
        if target is None:
            raise MinimarketError(
                f"{path}: from chunks, a point network learns one item. Name it, as in --target {sources[0].key}, "
                "or learn them all from scenes, with --recipe pointnet2-scenes."
            )
        self.composer = composer = Composer(sources, target, settings.aliens, settings.negatives, seed, path, progress)
        if not composer.can_validate:
            raise MinimarketError(
                f"{path}: has too few views to keep some for validation. "
                f"The target and one other item each need views of at least {2 + settings.keep_test} poses."
            )
        found = sources[composer.target]
        self.target, self.name, self.names = found.key, found.name, {found.key: found.name}
        self.per_epoch = settings.per_epoch or int((~held_out(found.groups[found.groups != EMPTY], seed)).sum())
        self.for_validation = settings.validation_count(self.per_epoch)
        self.grouping, self.simulated = composer.grouping, composer.simulated
        self.fingerprint, self.optimistic = composer.fingerprint(), CHOSE_THE_EPOCH

    def training(self, index: int) -> Sample:
        return Sample.of(self.composer.sample(index, False), self.composer.target).shown(self.inputs)

    def validation(self, index: int) -> Sample:
        return Sample.of(self.composer.sample(index, True), self.composer.target).shown(self.inputs)

    def density(self) -> dict[str, float]:
        return _density(self)


class SampleFile:
    """A composed file, ours or the paper's authors'."""

    def __init__(self, path: Path) -> None:
        self.file = file = hdf5.open_hdf5(path)
        arrays = hdf5.arrays(file, hdf5.SAMPLE_KEYS, "Give a dataset, a whole chunk folder or a composed file.")
        self._arrays, self._ours = [hdf5.Rows(array) for array in arrays], "format" in file.attrs
        self.target, self.name = identify(Path(path.name.partition("_segmentation_")[0]))
        self.names_its_target = "target" in file.attrs
        if self.names_its_target:
            self.target, self.name = file.attrs["target"], file.attrs.get("name", file.attrs["target"])
        self.simulated, marks = hdf5.simulated(file), [array.fingerprint() for array in self._arrays]
        self.fingerprint = checksum(repr((str(file.attrs.get("source")), marks)).encode())

    def __len__(self) -> int:
        return len(self._arrays[0])

    def read(self, row: int) -> Sample:
        points, colors, labels = (array[row] for array in self._arrays)
        real = (labels[:, 0] != 0) | (labels[:, 1] != 0)
        if not np.isfinite(points).all() or not np.isfinite(colors).all():
            raise MinimarketError(f"{self.file.filename}: sample {row} has values that are not numbers. Compose again.")
        if not self._ours:
            real &= ~moved_padding(points, colors)
        return Sample(points.compress(real, 0), colors.compress(real, 0), labels[real, 0] > labels[real, 1])


class Stored(SampleFile):
    """A composed file, split for training and validation."""

    def __init__(
        self, path: Path, target: str | None, seed: int, progress: Progress, inputs: Inputs = _AS_CAPTURED
    ) -> None:
        super().__init__(path)
        self.inputs, file = inputs, self.file
        if self.names_its_target:
            choose_item(target or self.target, {self.target: self.name}, path)
        elif target is not None:
            self.target = parse_code(target) if target.isdecimal() else as_code(target) or target
        self.names = {self.target: self.name}
        self.grouping: str = file.attrs.get("grouping", "the geometry of the target")
        self.optimistic = CHOSE_THE_EPOCH + ", and their aliens' views also trained it" * ("validation" not in file)
        held = file["validation"][:] if "validation" in file else self._split(len(self), seed, progress)
        training, self.validation_rows = np.flatnonzero(~held), np.flatnonzero(held)
        self.per_epoch, self.for_validation = len(training), len(self.validation_rows)
        if not held.any() or held.all():
            raise MinimarketError(
                f"{path}: has no samples to keep for validation. Compose at least 3, from views of two poses or more."
            )
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, epoch]).permutation(training))

    def training(self, index: int) -> Sample:
        return self.read(self._order(index // self.per_epoch)[index % self.per_epoch]).shown(self.inputs)

    def validation(self, index: int) -> Sample:
        return self.read(self.validation_rows[index]).shown(self.inputs)

    def density(self) -> dict[str, float]:
        return _density(self)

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
