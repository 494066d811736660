"""Our own method in the demo: `spotter`, which learns every item at once."""

import numpy as np

from minimarket.core.camera import look_at
from minimarket.core.errors import Progress
from minimarket.demo.lesson import Course, Lesson
from minimarket.pipeline.drawing import BACKDROP
from minimarket.pipeline.page import Html, figure, row, section, table
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter.catalogue import read_manifest
from minimarket.pipeline.spotter.gallery import read_gallery
from minimarket.pipeline.spotter.training.templates import shoot
from minimarket.pipeline.train import train

_QUICK = {"views": 8, "examples": 25, "strangers": 25}


def teach(course: Course, progress: Progress) -> Lesson:
    recipe = _QUICK if course.quick else None
    run = train(course.dataset, course.run, model="spotter", recipe=recipe, seed=course.seed, progress=progress)
    scores = run.metrics.scores
    return Lesson(
        run,
        {"of rendered trial views are named rightly": f"{scores['named_rightly']:.0%}"},
        [_surfaces_section(run)],
        [_confusions_section(run)],
        "No scene is labelled for training, and no network is trained.",
        scores,
    )


def _surfaces_section(run: Run) -> Html:
    figures = []
    for entry in read_manifest(run.folder).items:
        surface = read_gallery(run.folder / entry.gallery)[2]().surfaces[0]
        if shot := shoot(surface, look_at(np.array([0.5, -1, 0.5]), np.zeros(3))[:3, :3].T, (14, 14)):
            frame = shot.region.frame
            figures.append(figure(np.where(frame.depth[..., None] > 0, frame.color, np.uint8(BACKDROP)), entry.name))
    text = (
        "Each item's views are fused into one coloured surface. To verify a detection, spotter renders that surface "
        "at the pose that it has estimated, and compares the rendering with the frame."
    )
    return section("Samples", text, row(*figures))


def _confusions_section(run: Run) -> Html:
    names, confusions = run.record.items, run.metrics.scores["confusions"]
    text = "Items that another fits about as well from some sides. A copy that shows only such a side is not reported."
    rows = [(names[pair["item"]], names[pair["taken_for"]], f"{pair['share']:.0%}") for pair in confusions]
    return section("Confusions", text, table(("Item", "Taken for", "How often"), rows or [("None", None, None)]))
