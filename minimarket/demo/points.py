"""The paper's method in the demo: PointNet++ on composed samples, beside a classifier of colours."""

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.errors import Progress
from minimarket.core.settings import read_yaml
from minimarket.demo.lesson import Course, Lesson
from minimarket.pipeline.chunk import chunk
from minimarket.pipeline.drawing import as_picture
from minimarket.pipeline.page import Html, figure, row, section, table
from minimarket.pipeline.points.colors import ColorClassifier
from minimarket.pipeline.points.finder import PointFinder
from minimarket.pipeline.points.network import point_scores, target_chances
from minimarket.pipeline.points.recipe import RECIPES, read_recipe
from minimarket.pipeline.points.sample import Sample
from minimarket.pipeline.points.samples import Fresh
from minimarket.pipeline.runs import Run
from minimarket.pipeline.train import train

RECIPE = RECIPES / "pointnet2-small.yaml"
_QUICK = {"per_epoch": 40, "validation": 8}
_JUDGED = 1000
_TARGET_INK, _ALIEN_INK = (220, 40, 40), (40, 90, 220)
_NETWORK, _COLOURS = "PointNet++", "Each point's colour"


def teach(course: Course, progress: Progress) -> Lesson:
    changes = read_yaml(RECIPE)
    if course.quick:
        changes |= {"epochs": 1, "samples": changes["samples"] | _QUICK}
    settings, chunks = read_recipe(None, changes, None).samples, course.out / "chunks"
    chunk(course.dataset, chunks, points=settings.points, voxel=settings.voxel, progress=progress)
    run = train(
        chunks, course.run, model="pointnet2", target=course.target, recipe=changes, seed=course.seed, progress=progress
    )
    samples = Fresh(chunks, course.target, settings, course.seed, progress)
    count = 40 if course.quick else _JUDGED
    scores, (sample, answer) = _compare(run, samples, course.look_alike, count, progress)
    return Lesson(
        run,
        {
            f"target IoU of {_NETWORK} on validation samples": f"{scores[_NETWORK]['iou']:.2f}",
            "target IoU from each point's colour alone": f"{scores[_COLOURS]['iou']:.2f}",
            "of the look-alike's points are taken for the target": f"{scores[_NETWORK]['look_alike']:.0%}",
        },
        [_sample_section(sample, answer, settings.points, settings.aliens)],
        [_scores_section(scores, count, samples.grouping)],
        "The paper's samples hold no table, no clutter and no camera, so its networks do worse here than on them.",
        dict(scores),
    )


def _compare(
    run: Run, samples: Fresh, look_alike: str, count: int, progress: Progress
) -> tuple[dict[str, dict[str, float]], tuple[Sample, np.ndarray]]:
    """Both classifiers' scores, and the fullest sample that has both jars, with the network's answer."""
    network, composer = PointFinder(run).network, samples.composer
    colours = ColorClassifier(map(samples.training, range(4 * count)))
    judged, alike, answers = [], [], []
    for first in range(0, count, 20):
        # These come after the samples that chose the best epoch.
        drawn = [composer.sample(samples.for_validation + first + index, True) for index in range(20)]
        judged += [Sample.of(objects, composer.target) for objects in drawn]
        alike += [Sample.of(objects, list(composer.names).index(look_alike)).is_target for objects in drawn]
        answers += [chances > 0.5 for chances in target_chances(network, judged[first:])]
        progress("Comparing with colour alone", len(judged), count)
    scores = {
        name: point_scores(zip((sample.is_target for sample in judged), said, strict=True))
        | {"look_alike": point_scores(zip(alike, said, strict=True))["recall"]}
        for name, said in ((_NETWORK, answers), (_COLOURS, list(map(colours.is_target, judged))))
    }
    shown = max(range(count), key=lambda at: (min(alike[at].sum(), judged[at].is_target.sum()), len(alike[at])))
    return scores, (judged[shown], answers[shown])


def _sample_section(sample: Sample, answer: np.ndarray, points: int, aliens: int) -> Html:
    def picture(colors: np.ndarray) -> np.ndarray:
        cloud = Cloud(sample.points - sample.points.mean(axis=0), colors.astype(np.uint8))
        return as_picture(cloud, np.zeros(len(cloud), np.uint8), (480, 400))[0]

    text = (
        f"Each view is thinned and cut into chunks of {points} points. A sample is one chunk of the target and 0 to "
        f"{aliens} of other items, turned at random and placed apart. This one has the look-alike in it."
    )
    pictures = (
        figure(picture(255 * sample.colors), "What the network sees."),
        figure(picture(np.where(sample.is_target[:, None], _TARGET_INK, _ALIEN_INK)), "The truth: the target is red."),
        figure(picture(np.where(answer[:, None], _TARGET_INK, _ALIEN_INK)), "The network's answer."),
    )
    return section("A sample", text, row(*pictures))


def _scores_section(scores: dict[str, dict[str, float]], count: int, grouping: str) -> Html:
    text = (
        f"On {count:,} samples, split from the training data by {grouping}. The colour classifier takes the cells of "
        "the colour cube that give it the best IoU on training samples."
    )
    rows = [
        (name, own["iou"], own["precision"], own["recall"], f"{own['look_alike']:.1%}") for name, own in scores.items()
    ]
    headings = ("Classifier", "Target IoU", "Precision", "Recall", "Look-alike taken for the target")
    return section("Validation", text, table(headings, rows))
