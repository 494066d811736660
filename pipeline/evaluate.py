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
from minimarket.pipeline.finder import Finder, as_finder, least_score
from minimarket.pipeline.metrics import FOUND_AT, SWEEP, Instances, Judged, Overlaps, instances, judge
from minimarket.pipeline.result import Result
from minimarket.pipeline.segment import read_ahead, scene_paths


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
    copies: int = 0
    detections: list[Judged] = []
    """Down to the lowest score of the sweep."""
    min_score: float = 0.0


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
    instances: Instances | None = None
    """Counted copy by copy and detection by detection."""
    sweep: list[Instances] = []
    """The same at other values of `min_score`."""


def evaluate(
    run: PathLike | Finder,
    scenes: PathLike | Iterable[PathLike],
    *,
    min_score: float | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score a run on labelled scenes."""
    paths, finder = scene_paths(scenes), as_finder(run)
    scores, least = [], least_score(min_score, finder.min_score)
    for done, scene in enumerate(read_ahead(paths, read_labelled), 1):
        scores.append(score_result(finder.label(scene, min_score=min(least, SWEEP[0])), finder.names, least))
        progress("Evaluating", done, len(paths))
    return summarise(scores)


def read_labelled(path: Path) -> Scene:
    scene = read_scene(path)
    if scene.labels is None:
        raise MinimarketError(
            f"{path}: has no labels. Give a scene folder with label.png and, in scene.json, `items`; "
            "or use `minimarket segment` to look at the result."
        )
    if not scene.items and not np.isin(scene.labels, (0, *scene.ignore)).all():
        raise MinimarketError(f"{path}: scene.json has no `items`. Add each value of label.png with its code.")
    return scene


def score_result(result: Result, known: Iterable[str], min_score: float = 0.0) -> SceneScore:
    """Score what was found in a labelled scene by a run that knows these items."""
    known, overlaps = set(known), Overlaps(result)
    counted, judged = judge(result, overlaps, known)
    overlap, true_codes = overlaps.shared, overlaps.true_codes
    true_sizes, found_sizes = overlaps.true_sizes, overlaps.found_sizes
    sure = np.array([thing.score >= min_score for thing in result.things] + [False])
    found_codes = np.where(sure & ~overlaps.ignored, overlaps.found_codes, "")

    present = []
    for code in sorted(known.intersection(true_codes[true_sizes > 0].tolist())):
        copies, things = (true_codes == code) & (true_sizes > 0), found_codes == code
        shared = overlap[np.ix_(copies, things)]
        both, true, found = int(shared.sum()), int(true_sizes[copies].sum()), int(found_sizes[things].sum())
        close = overlaps.iou[np.ix_(copies, things)] >= FOUND_AT
        matched = int(min(close.any(axis=0).sum(), close.any(axis=1).sum()))
        iou = both / (true + found - both)
        present.append(Sighting(code, iou, both / max(found, 1), both / true, int(copies.sum()), matched))
    # An item that is labelled but gives no depth is neither present nor absent.
    in_view = set(true_codes[:-1][overlaps.in_view[:-1]].tolist())
    absent = known - in_view
    alarms = absent.intersection(found_codes.tolist())
    unknown = sorted(in_view - known)
    return SceneScore(result.scene.name, present, len(absent), sorted(alarms), unknown, counted, judged, min_score)


def summarise(scenes: Sequence[SceneScore]) -> Evaluation:
    sightings = [sighting for scene in scenes for sighting in scene.present]
    by_item = defaultdict(list)
    for sighting in sightings:
        by_item[sighting.code].append(sighting)
    absent = sum(scene.absent for scene in scenes)
    means = _means(sightings) if sightings else {}
    copies, judged = sum(scene.copies for scene in scenes), [one for scene in scenes for one in scene.detections]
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
        instances=instances(len(scenes), copies, judged, max((scene.min_score for scene in scenes), default=0)),
        sweep=[instances(len(scenes), copies, judged, least) for least in SWEEP],
    )


def _means(sightings: list[Sighting]) -> dict[str, float]:
    return {
        "iou": fmean(sighting.iou for sighting in sightings),
        "precision": fmean(sighting.precision for sighting in sightings),
        "recall": fmean(sighting.recall for sighting in sightings),
        "found": fmean(sighting.iou >= FOUND_AT for sighting in sightings),
        "copies_matched": sum(each.matched for each in sightings) / sum(each.copies for each in sightings),
    }
