"""The whole job on the simulated rig: capture, train, segment unseen scenes, and report."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, read_json, write_bytes, write_json
from minimarket.core.scene import read_scene, write_scene
from minimarket.dataset.folders import is_item
from minimarket.dataset.item import Item, open_item
from minimarket.demo import sections
from minimarket.demo.lesson import Course, Lesson
from minimarket.pipeline.evaluate import Evaluation, score_result, summarise
from minimarket.pipeline.finder import load_run
from minimarket.pipeline.page import page
from minimarket.pipeline.result import write_result
from minimarket.rig.capture.capturing import capture
from minimarket.rig.config import SIM, read_rig
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET, catalogue
from minimarket.rig.sim.scenes import make_scene

TEACHERS = {"spotter": "minimarket.demo.spotter", "pointnet2": "minimarket.demo.points"}
"""For each model, a module with `teach(course, progress) -> Lesson`. The first is the default."""

_MARKER = "demo.json"
_OURS = ("dataset", "chunks", "runs", "scenes", "results", "report.html")


@dataclass(frozen=True)
class _Size:
    items: int
    jar_steps: int
    other_steps: int
    scenes: int


_FULL, _QUICK = _Size(7, 50, 10, 6), _Size(3, 2, 2, 2)


@dataclass(frozen=True)
class Demo:
    report: Path
    run: Path
    headlines: dict[str, str]
    validation: dict[str, object]
    scenes: Evaluation


def run_demo(
    out: PathLike, *, model: str | None = None, seed: int = 0, quick: bool = False, progress: Progress = silent
) -> Demo:
    """Fill `out`, ending with `report.html`. Run again, it goes on from where it stopped.

    `quick` passes through every stage with too little data to learn from, to test an installation.
    """
    model = model or next(iter(TEACHERS))
    if model not in TEACHERS:
        raise MinimarketError(f"The demo has no model {model!r}. Give --model {' or '.join(TEACHERS)}.")
    teacher, folder, size = import_module(TEACHERS[model]), Path(out), _QUICK if quick else _FULL
    _claim(folder, {"format": FORMAT, "seed": seed, "quick": quick})
    course = Course(folder, folder / "dataset", folder / "runs" / model, PAPER_TARGET, PAPER_DISTRACTOR, seed, quick)
    items = _capture(course, size, progress)
    lesson: Lesson = teacher.teach(course, progress)

    finder, results = load_run(course.run), []
    for number in range(size.scenes):
        results.append(finder.label(read_scene(_stage(course, items, number))))
        write_result(folder / "results" / model, results[-1])
        progress("Segmenting scenes", number + 1, size.scenes)
    evaluation = summarise([score_result(result, finder.names) for result in results])

    headlines = lesson.headlines | {"IoU in camera frames": f"{evaluation.iou or 0:.2f}"}
    summary = (
        f"{len(items)} items were captured in {sum(len(item.views) for item in items):,} views, {model} learnt from "
        "them, and it then searched frames that it had never seen. The rig, the items and the frames are all simulated."
        + " This was a quick run, too short to learn anything."
        * quick
    )
    parts = [
        sections.rig_section(read_rig(SIM)),
        sections.views_section(items),
        *lesson.before_curve,
        sections.curve_section(lesson.run),
        *lesson.after_curve,
        sections.scenes_section(results, evaluation, finder.names, lesson.scene_note),
    ]
    title = "minimarket: from a barcode to a labelled frame"
    write_bytes(report := folder / "report.html", page(title, summary, headlines, parts).encode())
    return Demo(report, course.run, headlines, lesson.scores, evaluation)


def _claim(folder: Path, settings: dict[str, object]) -> None:
    if (folder / _MARKER).is_file():
        if read_json(folder / _MARKER, dict) != settings:
            raise MinimarketError(f"{folder}: holds a demo with another --seed or --quick. Choose another --out.")
    elif taken := [name for name in _OURS if (folder / name).exists()]:
        raise MinimarketError(f"{folder}: already has {', '.join(taken)}, which the demo writes. Choose another --out.")
    write_json(folder / _MARKER, settings)


def _capture(course: Course, size: _Size, progress: Progress) -> list[Item]:
    jars = course.target, course.look_alike
    plan = {each.code: size.jar_steps if each.code in jars else size.other_steps for each in catalogue(size.items)}
    items: list[Item] = []
    for code, steps in plan.items():

        def overall(task: str, done: float, total: float, steps: int = steps) -> None:
            progress("Capturing", sum(list(plan.values())[: len(items)]) + steps * done / total, sum(plan.values()))

        folder = course.dataset / code
        if not (is_item(folder) and (item := open_item(folder)).record.complete):
            item = capture(code, course.dataset, SIM, steps=steps, seed=course.seed, progress=overall).item
        overall("", 1, 1)
        items.append(item)
    return items


def _stage(course: Course, items: list[Item], number: int) -> Path:
    """A labelled scene with both jars, or, every third time, with the look-alike but not the target."""
    kind: Literal["table", "shelf"] = "shelf" if number % 2 else "table"
    folder = course.out / "scenes" / f"{number + 1}-{kind}"
    if not (folder / "scene.json").is_file():
        jars = [course.look_alike] if number % 3 == 2 else [course.target, course.look_alike]
        codes = jars + [item.key for item in items[2:]]
        write_scene(folder, make_scene(codes, 1000 * course.seed + number, kind, always=jars))
    return folder
