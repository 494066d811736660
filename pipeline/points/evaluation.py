"""A point network's scores on a file of samples."""

from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike
from minimarket.core.parallel import in_order
from minimarket.pipeline.points.finder import PointFinder
from minimarket.pipeline.points.network import point_scores
from minimarket.pipeline.points.sample import Sample, likeliest
from minimarket.pipeline.points.samples import SampleFile, Stored
from minimarket.pipeline.runs import open_run

_BATCH = 4


class SampleScores(msgspec.Struct, kw_only=True, frozen=True):
    """Pooled over the samples' real points."""

    format: int
    target: str
    samples: int
    iou: float
    mean_iou: float
    precision: float
    recall: float
    optimistic: str | None
    """Why the scores flatter the run, for its own file. Nothing records whether another's views trained it."""


def evaluate_samples(
    run: PathLike, samples: PathLike, *, device: str | None = None, progress: Progress = silent
) -> SampleScores:
    """Score a point network on every sample of a composed file, or on the validation samples of its training file."""
    trained, path = open_run(run), Path(samples)
    if trained.record.model == "spotter":
        raise MinimarketError(f"{run}: is a spotter run, which needs camera frames. Give scenes in place of {path}.")
    file, keys = SampleFile(path), list(trained.record.items)
    if file.target not in keys and (file.names_its_target or len(keys) > 1):
        raise MinimarketError(f"{path}: its target is {file.name}, which {run} never learnt. Give samples of its item.")
    target = file.target if file.target in keys else keys[0]
    rows, optimistic = np.arange(len(file)), None
    if file.fingerprint == trained.record.data:
        own = Stored(path, None, trained.record.seed, progress)
        rows, optimistic = own.validation_rows, own.optimistic
    finder, label = PointFinder(trained, device), keys.index(target) + 1

    def read(first: int) -> tuple[int, list[Sample]]:
        return first, [file.read(row) for row in rows[first : first + _BATCH]]

    def answer(numbered: tuple[int, list[Sample]]) -> list[tuple[np.ndarray, np.ndarray]]:
        first, batch = numbered
        pairs = list(zip(batch, finder.classify(batch), strict=True))
        progress("Evaluating", first + len(batch), len(rows))
        return [(sample.is_target, likeliest(chances) == label) for sample, chances in pairs]

    scores = point_scores(chain.from_iterable(map(answer, in_order(read, range(0, len(rows), _BATCH)))))
    return SampleScores(format=FORMAT, target=target, samples=len(rows), optimistic=optimistic, **scores)
