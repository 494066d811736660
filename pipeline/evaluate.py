"""Scores against labelled scenes, over the pixels that have depth."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike
from minimarket.core.scene import Scene, read_scene
from minimarket.pipeline.finder import Finder, as_finder
from minimarket.pipeline.result import Result
from minimarket.pipeline.segment import read_ahead, scene_paths

FOUND_AT = 0.5


class Sighting(msgspec.Struct, frozen=True):
    """An item that is in a scene, all its copies together."""

    code: str
    iou: float
    precision: float
    recall: float
    copies: int
    matched: int
    """Copies that have a thing of their own at IoU 0.5."""


class SceneScore(msgspec.Struct, frozen=True):
    scene: str
    present: list[Sighting]
    absent: int
    """How many of the run's items are not in the scene."""
    false_alarms: list[str]
    """Those of them that were reported."""
    unknown: list[str]
    """Labelled items that the run never learnt, which count as background."""


class Evaluation(msgspec.Struct, kw_only=True, frozen=True):
    """Means are over the (scene, item) pairs present. A score with no pairs to judge is None."""

    format: int = FORMAT
    iou: float | None
    precision: float | None
    recall: float | None
    found: float | None
    """The share of present pairs with IoU 0.5 or more."""
    copies_matched: float | None
    false_alarms: float | None
    """The share of absent pairs that were reported."""
    present: int
    absent: int
    items: dict[str, dict[str, float]]
    scenes: list[SceneScore]


def evaluate(
    run: PathLike | Finder, scenes: PathLike | Iterable[PathLike], *, progress: Progress = silent
) -> Evaluation:
    """Score a run on labelled scenes."""
    paths, finder = scene_paths(scenes), as_finder(run)
    scores = []
    for done, scene in enumerate(read_ahead(paths, read_labelled), 1):
        scores.append(score_result(finder.label(scene), finder.names))
        progress("Evaluating", done, len(paths))
    return summarise(scores)


def read_labelled(path: Path) -> Scene:
    scene = read_scene(path)
    if scene.labels is None:
        raise MinimarketError(
            f"{path}: has no labels. Give a scene folder with label.png and, in scene.json, `items`; "
            "or use `minimarket segment` to look at the result."
        )
    if scene.labels.any() and not scene.items:
        raise MinimarketError(f"{path}: scene.json has no `items`. Add each value of label.png with its code.")
    return scene


def score_result(result: Result, known: Iterable[str]) -> SceneScore:
    """Score what was found in a labelled scene by a run that knows these items."""
    scene, known = result.scene, set(known)
    if scene.labels is None:
        raise ValueError(f"{scene.name} has no labels")
    true_codes = np.array([*scene.items.values(), ""])
    found_codes = np.array([*(thing.code for thing in result.things), ""])
    rows = _positions(scene.labels, list(scene.items))
    columns = _positions(result.labels, [thing.label for thing in result.things])
    columns[~scene.cloud.measured()] = len(found_codes)  # One more column counts the points with no depth.
    shape = len(true_codes), len(found_codes) + 1
    sizes = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
    overlap = sizes[:, :-1]
    true_sizes, found_sizes = overlap.sum(axis=1), overlap.sum(axis=0)

    present = []
    for code in sorted(known.intersection(true_codes[true_sizes > 0].tolist())):
        copies, things = (true_codes == code) & (true_sizes > 0), found_codes == code
        shared = overlap[np.ix_(copies, things)]
        both, true, found = int(shared.sum()), int(true_sizes[copies].sum()), int(found_sizes[things].sum())
        close = shared >= FOUND_AT * (true_sizes[copies, None] + found_sizes[things] - shared)
        matched = int(min(close.any(axis=0).sum(), close.any(axis=1).sum()))
        iou = both / (true + found - both)
        present.append(Sighting(code, iou, both / max(found, 1), both / true, int(copies.sum()), matched))
    # An item that is labelled but gives no depth is neither present nor absent.
    in_view = set(true_codes[:-1][sizes[:-1].any(axis=1)].tolist())
    absent = known - in_view
    alarms = absent.intersection(found_codes.tolist())
    return SceneScore(scene.name, present, len(absent), sorted(alarms), sorted(in_view - known))


def _positions(labels: np.ndarray, listed: list[int]) -> np.ndarray:
    """Each label's place in `listed`, and one past the end for the rest."""
    table = np.full(int(labels.max(initial=0)) + 1, len(listed), np.int32)
    for place, label in enumerate(listed):
        if 0 <= label < len(table):
            table[label] = place
    return table.take(labels)


def summarise(scenes: Sequence[SceneScore]) -> Evaluation:
    sightings = [sighting for scene in scenes for sighting in scene.present]
    by_item = defaultdict(list)
    for sighting in sightings:
        by_item[sighting.code].append(sighting)
    absent = sum(scene.absent for scene in scenes)
    means = _means(sightings) if sightings else {}
    return Evaluation(
        iou=means.get("iou"),
        precision=means.get("precision"),
        recall=means.get("recall"),
        found=means.get("found"),
        copies_matched=means.get("copies_matched"),
        false_alarms=sum(len(scene.false_alarms) for scene in scenes) / absent if absent else None,
        present=len(sightings),
        absent=absent,
        items={code: {"scenes": len(own)} | _means(own) for code, own in sorted(by_item.items())},
        scenes=list(scenes),
    )


def _means(sightings: list[Sighting]) -> dict[str, float]:
    return {
        "iou": fmean(sighting.iou for sighting in sightings),
        "precision": fmean(sighting.precision for sighting in sightings),
        "recall": fmean(sighting.recall for sighting in sightings),
        "found": fmean(sighting.iou >= FOUND_AT for sighting in sightings),
        "copies_matched": sum(each.matched for each in sightings) / sum(each.copies for each in sightings),
    }
