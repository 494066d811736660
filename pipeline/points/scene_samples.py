"""Samples that are crops of synthetic frames, with tables, clutter, occlusion and a camera's noise."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock

import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.files import checksum, visible
from minimarket.core.voxels import sums_by
from minimarket.dataset.folders import is_item
from minimarket.dataset.item import finished_items
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.density import thinned
from minimarket.pipeline.groups import BY_GEOMETRY, held_out
from minimarket.pipeline.points.crops import REACH, head_on
from minimarket.pipeline.points.recipe import Recipe
from minimarket.pipeline.points.sample import Sample
from minimarket.pipeline.points.samples import CHOSE_THE_EPOCH, narrowed
from minimarket.pipeline.sources import EMPTY, Views, chunk_files
from minimarket.pipeline.synth.cutouts import Sprite, item_sprites
from minimarket.pipeline.synth.scenes import Props, make_props, staged

_PER_EPOCH = 4000
_FIELD = 0.5
"""Metres across a typical frame, at the least."""
_USUAL_SCALE = 500
"""The pixels to a metre of a typical frame at a zoom of 1."""
_PIXELS_PER_VOXEL = 2.4
_SHUFFLED = 256
"""Training draws from this many scenes at a time, so that a batch's crops are of different ones."""
_TARGET_SHARE = 0.25
"""Of the items in a scene, where one is sought."""
_ON_SOUGHT = 0.65
"""The share of crops that are centred near an item sought. The rest are anywhere."""
_ROLL = 0.25
"""Radians: the deviation of a crop's roll."""
_TINT = 0.04
_EXPOSURE = 0.12


@dataclass(frozen=True)
class _Scene:
    points: np.ndarray
    colors: np.ndarray
    labels: np.ndarray
    copies: list[np.ndarray]
    """The rows of each copy of an item sought."""


class SceneSamples:
    """For one target, or with none for every item. A sample depends only on the seed and its index."""

    def __init__(self, path: Path, target: str | None, recipe: Recipe, seed: int, progress: Progress) -> None:
        assert recipe.scene_samples
        self.settings, self.inputs, self.seed, self.progress = recipe.scene_samples, recipe.inputs, seed, progress
        if path.is_file() or (chunk_files(path) and not any(map(is_item, visible(path)))):
            raise MinimarketError(f"{path}: scenes are composed from whole views. Give the dataset.")
        self.sources = [Views(item, recipe.samples.points, None) for item in finished_items(path)]
        self.names = {source.key: source.name for source in self.sources}
        if target is not None:
            key = choose_item(target, self.names, path)
            self.names = {key: self.names[key]}
        self._rows = []
        for source in self.sources:
            groups = narrowed(source, recipe.samples, seed, path).groups
            real = np.flatnonzero(groups != EMPTY)
            held = held_out(groups[real], seed) if len(real) else np.zeros(0, bool)
            if source.key in self.names and not held.any():
                raise MinimarketError(
                    f"{path}: item {source.key} has too few views to keep some for validation. "
                    f"It needs views of at least {2 + recipe.samples.keep_test} poses."
                )
            self._rows.append((real[~held], real[held]))
        self.per_epoch = recipe.samples.per_epoch or _PER_EPOCH
        self.for_validation = recipe.samples.validation_count(self.per_epoch)
        groupings = {source.grouping for source in self.sources}
        self.grouping = BY_GEOMETRY if BY_GEOMETRY in groupings else groupings.pop()
        marks = {source.simulated for source in self.sources}
        self.simulated = True if True in marks else None if None in marks else False
        self.fingerprint = checksum(repr(["scenes", *(source.fingerprint() for source in self.sources)]).encode())
        self.optimistic = CHOSE_THE_EPOCH
        self._scene = lru_cache(_SHUFFLED + _SHUFFLED // 2)(self._compose)
        self._validation, self._making = cache(self._validation_sample), Lock()
        self._made: tuple[tuple[list[list[Sprite]], ...], Props] | None = None

    def training(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, 0, index])
        number = index // self.settings.crops_per_scene + int(rng.integers(_SHUFFLED))
        return self._crop(rng, self._scene(number, False))

    def validation(self, index: int) -> Sample:
        return self._validation(index)

    def density(self) -> dict[str, float]:
        return {"voxel": self.settings.voxel, "crop_points": self.settings.points}

    def _validation_sample(self, index: int) -> Sample:
        return self._crop(np.random.default_rng([self.seed, 1, index]), self._compose(index, True))

    def _assets(self) -> tuple[tuple[list[list[Sprite]], ...], Props]:
        """Made once, by the first thread to ask, and never for a run that is finished."""
        with self._making:
            self._made = self._made or (self._cut_out(), make_props(self.settings.distractors, (self.seed, 2)))
            return self._made

    def _cut_out(self) -> tuple[list[list[Sprite]], ...]:
        """Each item's cut-outs for training, and those for validation. A target is listed several times."""
        sides: tuple[list[list[Sprite]], ...] = ([], [])
        finest = 2 * _PIXELS_PER_VOXEL / self.settings.voxel
        for done, (source, split) in enumerate(zip(self.sources, self._rows, strict=True), 1):
            sought = source.key in self.names and len(self.names) == 1
            times = max(round(_TARGET_SHARE / (1 - _TARGET_SHARE) * (len(self.sources) - 1)), 1) if sought else 1
            for side, rows, most in zip(sides, split, (self.settings.views, self.settings.views // 4 + 1), strict=True):
                if len(rows):
                    record = msgspec.structs.replace(source.item.record, views=[source.item.views[at] for at in rows])
                    sprites = item_sprites(replace(source.item, record=record), most, (self.seed, 3))
                    side += [[sprite.shrunk(finest) for sprite in sprites]] * times
            self.progress("Cutting out items", done, len(self.sources))
        return sides

    def _compose(self, number: int, validation: bool) -> _Scene:
        rng, voxel = np.random.default_rng([self.seed, 4, validation, number]), self.settings.voxel
        scale = _PIXELS_PER_VOXEL / voxel
        side = round(scale * max(_FIELD, 1.5 * voxel * self.settings.points**0.5))
        sprites, props = self._assets()
        frame, canvas = staged(rng, sprites[validation], props, side, scale / _USUAL_SCALE, faithful=True)
        measured = frame.depth.ravel() > 0
        cloud, voxels = thinned(frame.cloud().select(measured), voxel)
        assert cloud.colors is not None
        # A voxel is of the copy that fills most of it.
        numbers = {key: label for label, key in enumerate(self.names, 1)}
        of_things = [numbers.get(patch.sprite.item or "", 0) for patch, _, _ in canvas.stamped]
        owners, labels, copies = canvas.owner.ravel()[measured], np.zeros(len(cloud), np.int32), []
        halves = np.bincount(voxels) / 2
        for thing in np.flatnonzero(of_things):
            (filled,) = sums_by(voxels, [owners == thing + 1])
            if len(rows := np.flatnonzero(filled > halves)):
                labels[rows] = of_things[thing]
                copies.append(rows)
        return _Scene(cloud.points, cloud.colors, labels, copies)

    def _crop(self, rng: np.random.Generator, scene: _Scene) -> Sample:
        if not len(scene.points):
            return Sample(scene.points, scene.points, scene.labels)
        centre = scene.points[rng.integers(len(scene.points))]
        if scene.copies and rng.random() < _ON_SOUGHT:
            rows = scene.copies[rng.integers(len(scene.copies))]
            centre = scene.points[rows[rng.integers(len(rows))]]
        offsets = scene.points - centre
        gaps = np.einsum("ij,ij->i", offsets, offsets)
        count = min(self.settings.points, len(gaps))
        rows = gaps.argpartition(count - 1)[:count]
        rows = rows[gaps[rows] < REACH**2]
        gains = np.exp(rng.normal(0, _EXPOSURE) + rng.normal(0, _TINT, 3)).astype(np.float32) / 255
        points = head_on(scene.points.take(rows, axis=0), centre, rng.normal(0, _ROLL))
        return Sample(points, np.minimum(scene.colors.take(rows, axis=0) * gains, 1), scene.labels[rows]).shown(
            self.inputs
        )
