"""Scores by instance: which detections are right, which copies are found, and how near the poses are."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import msgspec
import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.camera import moved
from minimarket.pipeline.result import Result

FOUND_AT = 0.5
"""The mask IoU at which a copy counts as found."""
FEWEST_POINTS = 300
"""A labelled copy counts only if more of its pixels than this have depth."""
AUC_LIMIT = 0.1
"""Metres: the largest pose error that earns anything, as in the YCB-Video benchmark."""
SWEEP = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Judged(msgspec.Struct, frozen=True):
    """A detection, against a scene's labels."""

    label: int
    code: str
    score: float
    wrong: bool
    """Under half of it lies on copies of its item."""
    copy: int | None = None
    """The true label of the copy that it found."""
    iou: float | None = None
    add: float | None = None
    """Metres: the mean distance between the item's points at the estimated pose and at the true one."""
    add_s: float | None = None
    """The same to the nearest point, which forgives a symmetry."""


class Instances(msgspec.Struct, frozen=True):
    """A score with nothing to judge is None."""

    min_score: float
    copies: int
    found: int
    detections: int
    wrong: int
    recall: float | None
    precision: float | None
    wrong_per_frame: float | None
    mask_iou: float | None
    """The mean over the copies found."""
    posed: int
    """How many of the copies found have both a true pose and an estimated one."""
    add_auc: float | None
    add_s_auc: float | None


class Overlaps:
    """How many points with depth each labelled copy shares with each detection."""

    def __init__(self, result: Result) -> None:
        scene = result.scene
        if scene.labels is None:
            raise ValueError(f"{scene.name} has no labels")
        self.true_labels = [label for label in scene.items if label not in scene.ignore]
        self.true_codes = np.array([*(scene.items[label] for label in self.true_labels), ""])
        self.found_codes = np.array([*(thing.code for thing in result.things), ""])
        rows = _positions(scene.labels, [*self.true_labels, *scene.ignore])
        columns = _positions(result.labels, [thing.label for thing in result.things])
        columns[~scene.cloud.measured()] = len(self.found_codes)  # One more column counts the points with no depth.
        shape = len(self.true_codes) + len(scene.ignore), len(self.found_codes) + 1
        counts = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
        ignored = np.arange(len(self.true_labels), shape[0] - 1)
        counted = np.delete(counts, ignored, axis=0)
        self.shared = counted[:, :-1]
        """A row for each copy and a column for each detection, and a last one of each for the rest."""
        self.in_view: np.ndarray = counted.sum(axis=1) > 0
        self.ignored = counts[ignored, :-1].sum(axis=0) > self.shared.sum(axis=0)
        """For each detection, whether it lies mostly on `ignore` labels."""
        self.true_sizes, self.found_sizes = self.shared.sum(axis=1), self.shared.sum(axis=0)
        self.iou = self.shared / np.maximum(self.true_sizes[:, None] + self.found_sizes - self.shared, 1)


def judge(result: Result, overlaps: Overlaps, known: Iterable[str]) -> tuple[int, list[Judged]]:
    """How many copies of the `known` items count, and a verdict on each detection that counts."""
    counted = np.isin(overlaps.true_codes, list(known)) & (overlaps.true_sizes > FEWEST_POINTS)
    unfound, judged = counted.copy(), []
    for column, thing in sorted(enumerate(result.things), key=lambda pair: -pair[1].score):
        if overlaps.ignored[column]:
            continue
        own = overlaps.true_codes == thing.code
        wrong = bool(2 * overlaps.shared[own, column].sum() < max(overlaps.found_sizes[column], 1))
        verdict = Judged(thing.label, thing.code, thing.score, wrong)
        ious = overlaps.iou[:, column] * (own & unfound)
        if ious[row := int(ious.argmax())] >= FOUND_AT:
            unfound[row], copy = False, overlaps.true_labels[row]
            verdict = msgspec.structs.replace(verdict, copy=copy, iou=round(float(ious[row]), 4))
            if thing.placement and (truth := result.scene.poses.get(copy)) is not None:
                add, add_s = pose_errors(thing.placement.model, thing.placement.pose, truth)
                verdict = msgspec.structs.replace(verdict, add=round(add, 5), add_s=round(add_s, 5))
        judged.append(verdict)
    return int(counted.sum()), judged


def pose_errors(model: np.ndarray, estimated: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    """ADD and ADD-S, in metres."""
    here, there = (moved(model.astype(np.float64), pose) for pose in (estimated, true))
    return float(np.linalg.norm(here - there, axis=1).mean()), float(KDTree(here).query(there)[0].mean())


def instances(frames: int, copies: int, judged: Sequence[Judged], min_score: float) -> Instances:
    kept = [one for one in judged if one.score >= min_score]
    ious, wrong = [one.iou for one in kept if one.iou is not None], sum(one.wrong for one in kept)
    add, add_s = ([error for one in kept if (error := getattr(one, name)) is not None] for name in ("add", "add_s"))
    return Instances(
        min_score=min_score,
        copies=copies,
        found=len(ious),
        detections=len(kept),
        wrong=wrong,
        recall=len(ious) / copies if copies else None,
        precision=1 - wrong / len(kept) if kept else None,
        wrong_per_frame=wrong / frames if frames else None,
        mask_iou=fmean(ious) if ious else None,
        posed=len(add),
        add_auc=_auc(add),
        add_s_auc=_auc(add_s),
    )


def _auc(errors: list[float]) -> float | None:
    """The area, from 0 to 100, under the share of poses within each distance up to the limit."""
    return 100 * fmean(max(0, 1 - error / AUC_LIMIT) for error in errors) if errors else None


def _positions(labels: np.ndarray, listed: list[int]) -> np.ndarray:
    """Each label's place in `listed`, and one past the end for the rest."""
    table = np.full(int(labels.max(initial=0)) + 1, len(listed), np.int32)
    for place, label in enumerate(listed):
        if 0 <= label < len(table):
            table[label] = place
    return table.take(labels)
