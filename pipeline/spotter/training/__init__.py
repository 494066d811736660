"""Train `spotter` from a dataset. Each stage leaves its result in the run, and is skipped if that is there."""

import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from minimarket.core.errors import Progress
from minimarket.core.files import PathLike, checksum
from minimarket.dataset.item import Item, finished_items
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.runs import Run, RunRecord, is_run, open_run, training_run
from minimarket.pipeline.spotter import examples, weights
from minimarket.pipeline.spotter.catalogue import carried_over
from minimarket.pipeline.spotter.identity_training import learn_identity
from minimarket.pipeline.spotter.outline_training import BATCH, OutlineTrainer, lesson
from minimarket.pipeline.spotter.prints import learn_print
from minimarket.pipeline.spotter.recipe import NAME, Recipe, read_recipe
from minimarket.pipeline.spotter.runtime import BACKBONE, OUTLINER, Network, open_network
from minimarket.pipeline.spotter.store import STRANGERS, Store
from minimarket.pipeline.synth import textures
from minimarket.pipeline.synth.cutouts import Sprite, item_sprites
from minimarket.pipeline.synth.scenes import Props, make_props
from minimarket.pipeline.synth.seeded import make

_CHECKPOINT = "checkpoint.safetensors"
_PICTURES = "background_pictures"
_SCENE_SPRITES, _SCENE_SCALE = 4000, 700
_FEWEST_EXAMPLES = examples.FOLDS * examples.IMPOSTOR_EVERY
_SHARES = {"props": 3, "items": 27, "strangers": 4, "scenes": 21, "outliner": 40, "identity": 5}
"""How a limit on time is shared among the stages."""


def train_spotter(
    data: PathLike,
    out: PathLike,
    changes: PathLike | Mapping[str, Any] | None,
    options: Mapping[str, Any],
    forget: Sequence[str],
    minutes: float | None,
    seed: int,
    overwrite: bool,
    progress: Progress,
) -> Run:
    """Learn every item of `data`. A run that is already in `out` keeps what it knows and learns the rest."""
    start = time.monotonic()
    items = finished_items(data)
    before = open_run(out).record if is_run(Path(out)) and not overwrite else None
    before = before if before and before.model == NAME else None
    earlier = dict(before.settings) if before else {}
    pictures = earlier.pop(_PICTURES, None)
    recipe = read_recipe(changes, earlier, **options)

    store, sources = Store(Path(out)), {item.key: item.fingerprint() for item in items}
    kept, renamed = carried_over(before.items if before else {}, store, sources, data, forget)
    names = kept | {item.key: item.name for item in items}
    if recipe.target is not None:
        target = choose_item(renamed.get(recipe.target, recipe.target), names, data)
        recipe = recipe.model_copy(update={"target": target})

    # Whatever can fail for a reason outside the run is tried before the run is touched.
    fresh = before is None or not (Path(out) / f"{BACKBONE}.onnx").is_file()
    published = weights.find_backbone(recipe.backbone) if fresh else None
    if published:
        weights.read_backbone(published)
    trained = before is not None and (Path(out) / f"{OUTLINER}.onnx").is_file()
    # Once it is trained, a run needs its backgrounds no more, but any that are named must be those that it had.
    backgrounds = (read_recipe(changes, {}, **options) if trained else recipe).backgrounds
    if workplace := textures.workplace_photos(Path(backgrounds)) if backgrounds else []:
        pictures = checksum(repr([zlib.crc32(photo.tobytes()) for photo in workplace]).encode())

    simulated = [item.record.simulated for item in items] + ([before.simulated] if before else [])
    wanted = RunRecord(
        model=NAME,
        items=names,
        seed=seed,
        settings=recipe.model_dump() | {_PICTURES: pictures},
        data=checksum(repr(sorted(sources.items())).encode()),
        simulated=True if any(simulated) else None if None in simulated else False,
    )
    with training_run(out, wanted, overwrite, extend=True) as run:
        if not run.record.finished:
            if published:
                weights.save_backbone(run.folder, published)
            new = [item for item in items if Store(run.folder).source(item.key) != sources[item.key]]
            stages = ["props", "items", "identity"] if trained else list(_SHARES)
            if minutes:
                run.metrics.scores["limited_to_minutes"] = minutes
            _Training(run, recipe, workplace, _Timetable(start, minutes, stages), progress).go(items, new, sources)
        return run


class _Timetable:
    """Gives each stage its share of the time that is left."""

    def __init__(self, start: float, minutes: float | None, stages: Sequence[str]) -> None:
        self._end, self._stages = start + 60 * (minutes or np.inf), list(stages)

    def deadline(self, stage: str) -> float:
        share = _SHARES[stage] / sum(_SHARES[later] for later in self._stages[self._stages.index(stage) :])
        return _part_way(self._end, share)


def _part_way(deadline: float, share: float) -> float:
    now = time.monotonic()
    return now + share * max(deadline - now, 0)


class _Training:
    def __init__(
        self, run: Run, recipe: Recipe, workplace: list[np.ndarray], timetable: _Timetable, progress: Progress
    ) -> None:
        self.run, self.recipe, self.workplace, self.timetable = run, recipe, workplace, timetable
        self.progress, self.store = progress, Store(run.folder)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.trained = (run.folder / f"{OUTLINER}.onnx").is_file()

    def go(self, items: list[Item], new: list[Item], sources: Mapping[str, str]) -> None:
        if not self.trained:
            sprites = self._learn_items(items, {item.key for item in new}, sources)
            self._learn_strangers()
            self._learn_outlines(sprites)
        elif new:
            self._learn_items(new, {item.key for item in new}, sources)
        self.run.finish(self.run.metrics.scores | learn_identity(self.run, self.progress))

    @cached_property
    def backbone(self) -> Network:
        return open_network(self.run.folder, BACKBONE, self.device, threads=1)

    @cached_property
    def props(self) -> Props:
        count = min(self.recipe.scenes // 3 + 8, 120 if self.trained else 1500)
        return make_props(count, self._seed("props"), self.workplace, self.timetable.deadline("props"))

    def _seed(self, purpose: str) -> tuple[int, int]:
        return self.run.record.seed, zlib.crc32(purpose.encode())

    def _reporting(self, task: str, before: int = 0, total: int = 1) -> Callable[[float], None]:
        return lambda share: self.progress(task, before + share, total)

    def _learn_items(self, items: list[Item], new: set[str], sources: Mapping[str, str]) -> list[list[Sprite]]:
        """Describe close-ups of the `new` items, and return small sprites of all, for composing scenes."""
        props, backbone, end, small = self.props, self.backbone, self.timetable.deadline("items"), []
        for done, item in enumerate(items):
            deadline = _part_way(end, 1 / (len(items) - done))
            sprites = item_sprites(item, self.recipe.views, self._seed(item.key), _part_way(deadline, 0.25))
            small.append([sprite.shrunk(_SCENE_SCALE) for sprite in sprites[: _SCENE_SPRITES // len(items) + 1]])
            if item.key in new:
                made = make(
                    lambda rng, index, sprites=sprites: examples.item_example(rng, index, sprites, props, backbone),  # type: ignore[misc]
                    self.recipe.examples,
                    self._seed(f"examples of {item.key}"),
                    deadline,
                    _FEWEST_EXAMPLES,
                    self._reporting("Studying the items", done, len(items)),
                )
                self.store.put_print(item.key, learn_print(sprites))
                self.store.put(item.key, sources[item.key], examples.studied(made))
        return small

    def _learn_strangers(self) -> None:
        if not self.store.holds(STRANGERS):
            made = make(
                lambda rng, index: examples.stranger_example(rng, index, self.props, self.backbone),
                self.recipe.strangers,
                self._seed("strangers"),
                self.timetable.deadline("strangers"),
                _FEWEST_EXAMPLES,
                self._reporting("Studying other things"),
            )
            self.store.put(STRANGERS, "", examples.studied(made))

    def _learn_outlines(self, sprites: list[list[Sprite]]) -> None:
        lessons = make(
            lambda rng, _: lesson(rng, sprites, self.props, self.backbone),
            self.recipe.scenes,
            self._seed("scenes"),
            self.timetable.deadline("scenes"),
            8,
            self._reporting("Composing scenes"),
        )
        held_out = min(len(lessons) // 8, 40)
        trainer = OutlineTrainer(lessons[0].tokens.shape[-1], self.run.record.seed, self.device)
        checkpoint = self.run.folder / _CHECKPOINT
        if checkpoint.is_file():
            trainer.load(checkpoint)
        self.run.rewind(trainer.step)

        def report(loss: float | None) -> None:
            self.progress("Learning outlines", trainer.done, 1)
            if loss is not None:
                self.run.log(trainer.step, loss=loss, iou=trainer.score(lessons[: min(held_out, 12)]))
                self.run.save()
                trainer.save(checkpoint)

        steps = -(-self.recipe.epochs * self.recipe.scenes // BATCH)
        trainer.train(lessons[held_out:], steps, max(self.timetable.deadline("outliner") - time.monotonic(), 1), report)
        self.run.metrics.scores["outline_iou"] = trainer.score(lessons[:held_out])
        self.run.save()
        weights.save_outliner(self.run.folder, trainer.network)
        checkpoint.unlink(missing_ok=True)
