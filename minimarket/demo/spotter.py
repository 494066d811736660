"""Our own method in the demo: `spotter`, which learns every item at once."""

import numpy as np

from minimarket.core.errors import Progress
from minimarket.dataset.item import finished_items
from minimarket.demo.lesson import Course, Lesson
from minimarket.pipeline.drawing import annotate
from minimarket.pipeline.page import Html, figure, row, section, table
from minimarket.pipeline.runs import Run
from minimarket.pipeline.synth.cutouts import item_sprites
from minimarket.pipeline.synth.scenes import make_props, scene
from minimarket.pipeline.train import train

_SHORT = {"views": 100, "examples": 300, "strangers": 500, "scenes": 700, "epochs": 4}
_QUICK = {"views": 8, "examples": 25, "strangers": 25, "scenes": 8, "epochs": 1}


def teach(course: Course, progress: Progress) -> Lesson:
    recipe = _QUICK if course.quick else _SHORT
    run = train(course.dataset, course.run, model="spotter", recipe=recipe, seed=course.seed, progress=progress)
    scores = run.metrics.scores
    return Lesson(
        run,
        {
            "IoU of outlines in composed scenes": f"{scores['outline_iou']:.2f}",
            "of close-ups from unseen views are named rightly": f"{scores['named_rightly']:.0%}",
        },
        [_sample_section(course)],
        [_confusions_section(run)],
        "The demo trains for about a sixth of the usual time.",
        scores,
    )


def _sample_section(course: Course) -> Html:
    seed = (course.seed,)
    items = [item_sprites(item, 16, seed) for item in finished_items(course.dataset)]
    props = make_props(24, seed)
    scenes = [scene(np.random.default_rng([course.seed, number]), items, props, 224) for number in range(5)]
    outlined = [annotate(frame.color, owner, dict.fromkeys(range(1, owner.max() + 1), "")) for frame, owner in scenes]
    text = (
        "No scene is labelled for training. The views are placed on tables, in piles and on shelves among made-up "
        "products, then lit and given a camera's flaws. One network outlines every thing, and another names each."
    )
    return section(
        "Samples",
        text,
        row(figure(np.hstack([frame.color for frame, _ in scenes]), "Composed scenes.")),
        row(figure(np.hstack(outlined), "The outlines to learn.")),
    )


def _confusions_section(run: Run) -> Html:
    names, confusions = run.record.items, run.metrics.scores["confusions"]
    text = "Items that are taken for each other in 3% or more of close-ups, many of them dim, far or partly hidden."
    rows = [(names[pair["item"]], names[pair["taken_for"]], f"{pair['share']:.0%}") for pair in confusions]
    return section("Confusions", text, table(("Item", "Taken for", "How often"), rows or [("None", None, None)]))
