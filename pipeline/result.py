"""What a model found in a scene, and the three files that record it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.files import FORMAT, write_json
from minimarket.core.frame import Frame
from minimarket.core.partial import together
from minimarket.core.pcd import write_pcd
from minimarket.core.pictures import write_picture
from minimarket.core.scene import Scene
from minimarket.pipeline.drawing import annotate, as_picture

SUFFIXES = (".pcd", ".json", ".png")

_MEASURED_ON = 2048
_FEWEST_POINTS = 10
_LEAST_DEPTH = 0.1
"""With depth on less of a thing than this, the depth is probably of what lies behind it."""

Vector = tuple[float, float, float]


class Thing(msgspec.Struct, frozen=True):
    """One copy of an item."""

    label: int
    code: str
    name: str
    score: float
    points: int
    """How many of the scene's points carry the label."""
    centre: Vector | None
    extent: Vector | None
    """Its size along the scene's axes."""


@dataclass(frozen=True)
class Result:
    scene: Scene
    labels: np.ndarray
    """For each point of `scene.cloud`: 0, or a thing's label."""
    things: list[Thing]
    shown: tuple[Frame, np.ndarray] | None = None
    """A frame and its H×W labels, to draw in place of a scene that is not one."""

    def mask(self, thing: Thing) -> np.ndarray:
        """H×W if the scene is a frame or an organised cloud, else one for each point."""
        return (self.labels == thing.label).reshape(self.scene.cloud.grid or -1)

    def cloud(self, thing: Thing) -> Cloud:
        """The thing's points that have depth."""
        return self.scene.cloud.select(self.labels == thing.label).without_holes()

    def picture(self) -> np.ndarray:
        color, labels = as_picture(self.scene.cloud, self.labels) if self.shown is None else self.shown
        captions = {thing.label: f"{thing.name} {thing.score:.2f}" for thing in self.things}
        return annotate(color.color if isinstance(color, Frame) else color, labels, captions)


def make_things(
    cloud: Cloud, labels: np.ndarray, found: Mapping[int, tuple[str, float]], names: Mapping[str, str]
) -> list[Thing]:
    """Measure things. `found` gives each label's code and score; a label that no point carries is left out."""
    members = np.flatnonzero(labels != 0)
    # Sorting 16-bit keys is a radix sort.
    keys = labels.ravel()[members].astype(np.uint16 if max(found, default=0) < 2**16 else np.int64)
    order = keys.argsort(kind="stable")
    members, keys = members[order], keys[order]
    things = []
    for label, (code, score) in sorted(found.items()):
        key = keys.dtype.type(label)
        own = members[keys.searchsorted(key) : keys.searchsorted(key, "right")]
        if len(own):
            centre, extent = _measure(Cloud(cloud.points.take(own[:: len(own) // _MEASURED_ON | 1], axis=0)))
            name = names.get(code, code)
            things.append(Thing(int(label), code, name, round(float(score), 4), len(own), centre, extent))
    return things


def _measure(cloud: Cloud) -> tuple[Vector | None, Vector | None]:
    points = np.ascontiguousarray(cloud.without_holes().points.T)
    count = points.shape[1]
    if count < max(_FEWEST_POINTS, _LEAST_DEPTH * len(cloud)):
        return None, None
    # A mask's rim spills onto whatever is behind the thing, which may be a metre away.
    away = np.square(points - np.sort(points)[:, count // 2, None]).sum(axis=0)
    points = points.compress(away <= 2.0**2 * np.sort(away)[count * 3 // 4], axis=1)
    centre, extent = np.array([points.mean(axis=1), np.ptp(points, axis=1)], np.float64).round(5).tolist()
    return tuple(centre), tuple(extent)


def result_files(folder: Path, name: str) -> list[Path]:
    return [folder / f"{name}{suffix}" for suffix in SUFFIXES]


def write_result(folder: Path, result: Result) -> None:
    """Write `<scene>.pcd`, `.png` and, last, `.json`."""
    pcd, record, png = result_files(folder, result.scene.name)
    labelled = replace(result.scene.cloud, labels=result.labels)
    with together([pcd, png, record]) as (pcd, png, record), ThreadPoolExecutor(1) as pool:
        cloud_written = pool.submit(write_pcd, pcd, labelled)
        write_picture(png, result.picture(), compress=False)  # It is a sixth of the cloud even so.
        cloud_written.result()
        write_json(record, {"format": FORMAT, "scene": result.scene.name, "items": result.things})
