"""Train and score one row. It keeps its row on disk as it goes."""

import os
import threading
import time
import traceback
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np
import torch

from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.machine import peak_memory
from minimarket.pipeline.benchmark.plan import COLORS
from minimarket.pipeline.benchmark.records import Folder, Row, Study
from minimarket.pipeline.benchmark.scoring import score_samples, score_scenes
from minimarket.pipeline.finder import load_run
from minimarket.pipeline.out_of_memory import exhausted_memory
from minimarket.pipeline.points.colors import ColorClassifier
from minimarket.pipeline.points.finder import PointFinder, TiledFinder
from minimarket.pipeline.points.recipe import Recipe
from minimarket.pipeline.points.samples import Fresh
from minimarket.pipeline.train import train

_COLOR_SAMPLES = 4000
_SECONDS_BETWEEN_NOTES = 5


class _Meter:
    """Adds what this process spends to a row's effort, often enough that a killed one leaves a record."""

    def __init__(self, folder: Folder, row: Row, progress: Progress) -> None:
        self.folder, self.row, self.progress = folder, row, progress
        self.cpu, self.noted = time.process_time(), time.monotonic()

    def __call__(self, task: str, done: float, total: float) -> None:
        if time.monotonic() - self.noted > _SECONDS_BETWEEN_NOTES:
            self.note()
        self.progress(task, done, total)

    def note(self) -> None:
        effort, cpu = self.row.effort, time.process_time()
        effort.cpu_seconds, effort.peak_bytes = (
            effort.cpu_seconds + cpu - self.cpu,
            max(effort.peak_bytes, peak_memory()),
        )
        if torch.cuda.is_initialized():
            effort.gpu_bytes = max(effort.gpu_bytes or 0, torch.cuda.max_memory_allocated())
        self.cpu, self.noted = cpu, time.monotonic()
        self.folder.save_row(self.row)


def work(folder: Folder, row: Row, progress: Progress) -> None:
    study = folder.study()
    assert study
    try:
        finder = load_run(row.job.run) if row.job.run else _train_and_score(folder, study, row, progress)
        if row.job.judging.scenes:
            picture = partial(folder.picture, row.job.name)
            row.scenes = score_scenes(finder, study.target, row.job.judging, picture, progress)
        row.status = "done"
    except Exception as error:
        traceback.print_exc()
        row.status = "out of memory" if exhausted_memory(error) else "failed"
        row.note = str(error) if isinstance(error, MinimarketError) else f"{type(error).__name__}: {error}"
    folder.save_row(row)


def _train_and_score(folder: Folder, study: Study, row: Row, progress: Progress) -> TiledFinder:
    recipe, judging, meter = Recipe.model_validate(row.job.recipe), row.job.judging, _Meter(folder, row, progress)
    samples = Fresh(folder.chunks, study.target, recipe.samples, study.seed, progress)
    try:
        finder = _colors(samples, recipe) if recipe.model == COLORS else _network(folder, study, row, meter)
    finally:
        meter.note()
    if row.scores is None:
        row.scores = score_samples(finder.classify, samples, judging, progress)
        folder.save_row(row)
    return finder


def _colors(samples: Fresh, recipe: Recipe) -> TiledFinder:
    colors = ColorClassifier(map(samples.training, range(min(recipe.epochs * samples.per_epoch, _COLOR_SAMPLES))))
    return TiledFinder(
        lambda batch: [colors.is_target(sample).astype(np.float32)[:, None] for sample in batch],
        samples.names,
        samples.density(),
    )


def _network(folder: Folder, study: Study, row: Row, progress: Progress) -> TiledFinder:
    job, effort = row.job, row.effort
    run = train(
        study.dataset if job.recipe.get("scene_samples") else folder.chunks,
        folder.run(job.name),
        target=study.target,
        recipe=job.recipe,
        minutes=job.minutes,
        seed=study.seed,
        progress=progress,
    )
    finder, scores = PointFinder(run), run.metrics.scores
    effort.parameters = sum(weight.numel() for weight in finder.network.parameters())
    effort.epochs, effort.device = scores["epochs"], scores["device"]
    effort.best_epoch = min(scores["best_epoch"], scores["epochs"])  # A time limit ends the last one early.
    # The first steps are the slowest, so a few of them say little of a whole epoch.
    effort.epoch_seconds = scores["seconds"] / scores["epochs"] if scores["epochs"] >= 1 else None
    return finder


def _follow_supervisor() -> None:
    """Standard input closes when the supervisor ends, however it ends."""
    os.read(0, 1)
    os._exit(1)


def main(folder: Folder, name: str) -> None:
    threading.Thread(target=_follow_supervisor, daemon=True).start()
    line = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a network prints goes to the log.

    def progress(task: str, done: float, total: float) -> None:
        with suppress(BrokenPipeError):
            line.write(msgspec.json.encode((task, float(done), float(total))) + b"\n")

    row = folder.row(name)
    assert row
    work(folder, row, progress)
