"""Scoring a classifier on samples that it never saw, and on scenes."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from minimarket.core.errors import Progress
from minimarket.core.parallel import in_order
from minimarket.core.scene import read_scene
from minimarket.pipeline.benchmark.pictures import draw_mask
from minimarket.pipeline.benchmark.records import ALARM_SHARE, Judging, SceneScores, Scores
from minimarket.pipeline.composer import Composer, Placed
from minimarket.pipeline.evaluate import SceneScore, score_result, summarise
from minimarket.pipeline.finder import Finder
from minimarket.pipeline.points.colors import ColorClassifier
from minimarket.pipeline.points.finder import TiledFinder
from minimarket.pipeline.points.network import point_scores
from minimarket.pipeline.points.sample import Classifier, Sample
from minimarket.pipeline.points.samples import Fresh

_UNTRAINED = 10**12
"""Training never comes to this sample."""
_BATCH_POINTS = 8192
_RESAMPLINGS = 200


def paper_score(accuracy: float) -> float:
    """What the paper's authors' scripts call IoU."""
    return accuracy / (2 - accuracy)


def unseen_composer(samples: Fresh) -> Composer:
    """Its validation samples are of the groups that `samples` set aside, at every light level."""
    own = samples.composer
    return Composer(samples.whole, samples.target, own.aliens, own.negatives, own.seed, "the chunks")


def most_alike(samples: Fresh) -> str:
    """The item whose training points the colour classifier most often takes for the target's."""
    composer, count = samples.composer, 20 * len(samples.whole)
    colors = ColorClassifier(map(samples.training, range(count)))
    taken, seen = np.zeros((2, len(samples.whole)))
    for index in range(count, 2 * count):
        for each in composer.sample(index, False):
            taken[each.item] += colors.is_target(Sample.of([each], composer.target)).sum()
            seen[each.item] += len(each.points)
    taken[composer.target] = -1
    return composer.sources[int((taken / seen.clip(1)).argmax())].key


def score_samples(classify: Classifier, samples: Fresh, judging: Judging, progress: Progress) -> Scores:
    own, count, fewer = samples.composer, judging.samples, max(judging.samples // 4, 4)
    rows = (own.aliens + 1) * own.size
    by_key = {source.key: source for source in samples.whole}
    two = [by_key[samples.target], by_key[judging.look_alike]]
    test, pair = unseen_composer(samples), Composer(two, samples.target, 2, 50, own.seed, "the chunks")
    answers = _Answers(classify, max(_BATCH_POINTS // rows, 1), count + 2 * fewer, progress)

    # These come first, so that loading kernels is not in the time taken on the test samples.
    wrong = targets = 0
    for truth, said in answers.to(lambda index: own.sample(_UNTRAINED + index, False), own.target, fewer):
        wrong, targets = wrong + int((truth != said).sum()), targets + int(truth.sum())
    answers.seconds = 0.0
    tested = list(answers.to(lambda index: test.sample(index, True), test.target, count))
    seconds_per_million = 1e6 * answers.seconds / sum(len(truth) for truth, _ in tested)
    alarms = [said.mean() > ALARM_SHARE for truth, said in tested if len(truth) and not truth.any()]
    look_alike = None
    if pair.can_validate:
        paired = answers.to(lambda index: pair.sample(index, True), pair.target, fewer)
        look_alike = float(np.concatenate([said[~truth] for truth, said in paired]).mean())
    return Scores(
        **point_scores(tested),
        iou_error=_iou_error(tested),
        look_alike=look_alike,
        false_alarms=float(np.mean(alarms)) if alarms else None,
        paper_style=paper_score(1 - wrong / (fewer * rows)),
        paper_floor=paper_score(1 - targets / (fewer * rows)),
        seconds_per_million=seconds_per_million,
    )


class _Answers:
    def __init__(self, classify: Classifier, together: int, total: int, progress: Progress) -> None:
        self.classify, self.together, self.total, self.progress = classify, together, total, progress
        self.done, self.seconds = 0, 0.0

    def to(
        self, draw: Callable[[int], list[Placed]], target: int, count: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each sample, which points are the target and which are taken for it."""

        def compose(first: int) -> list[Sample]:
            return [Sample.of(draw(index), target) for index in range(first, min(first + self.together, count))]

        for batch in in_order(compose, range(0, count, self.together)):
            began = time.perf_counter()
            chances = self.classify(batch)
            self.seconds, self.done = self.seconds + time.perf_counter() - began, self.done + len(batch)
            self.progress("Testing", self.done, self.total)
            yield from ((sample.is_target, own[:, 0] > 0.5) for sample, own in zip(batch, chances, strict=True))


def _iou_error(answers: list[tuple[np.ndarray, np.ndarray]]) -> float:
    counts = np.array([((truth & said).sum(), (truth | said).sum()) for truth, said in answers])
    rng = np.random.default_rng(0)
    both, either = np.transpose([rng.choice(counts, len(counts)).sum(axis=0) for _ in range(_RESAMPLINGS)])
    return float(np.std(both / either.clip(1)))


def score_scenes(
    finder: Finder | TiledFinder, target: str, judging: Judging, picture: Callable[[int], Path], progress: Progress
) -> SceneScores:
    """Draw what is found of the target in every scene, and score it in those that are labelled."""
    scores, captions, seconds = [], [], 0.0
    for at, path in enumerate(judging.scenes):
        scene, began = read_scene(path), time.perf_counter()
        result = finder.label(scene, target)
        seconds += time.perf_counter() - began
        draw_mask(picture(at), scene, result.labels > 0)
        if scene.labels is None:
            captions.append(f"{len(result.things)} found")
        else:
            scores.append(score_result(result, [target], finder.min_score))
            captions.append(_verdict(scores[-1]))
        progress("Scenes", at + 1, len(judging.scenes))
    return SceneScores(seconds / len(judging.scenes), summarise(scores), captions)


def _verdict(score: SceneScore) -> str:
    if score.present:
        return f"IoU {score.present[0].iou:.2f}"
    return "false alarm" if score.false_alarms else "rightly nothing" if score.absent else "the target has no depth"
