"""What a model found in a scene, and the three files that record it."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from minimarket.core.camera import moved
from minimarket.core.cloud import Cloud
from minimarket.core.files import FORMAT, write_json
from minimarket.core.frame import Frame
from minimarket.core.partial import together
from minimarket.core.pcd import write_pcd
from minimarket.core.pictures import write_picture
from minimarket.core.scene import Scene
from minimarket.pipeline.detection import Detection, Support, Vector, as_vector
from minimarket.pipeline.drawing import annotate, as_picture, draw_box

SUFFIXES = (".pcd", ".json", ".png")

WORKING_RANGE = (0.3, 2.0)
"""Metres from the camera."""
_MEASURED_ON = 2048
_FEWEST_POINTS = 10
_LEAST_DEPTH = 0.1
"""With depth on less of a thing than this, the depth is probably of what lies behind it."""


@dataclass(frozen=True)
class Result:
    scene: Scene
    labels: np.ndarray
    """For each point of `scene.cloud`: 0, or a thing's label."""
    things: list[Detection]
    shown: "Shown | None" = None
    """What to draw in place of a scene that is not a frame."""
    frame: int | None = None
    """Its number in a stream, from 0."""
    time: float | None = None
    """When a stream gave it, in seconds since 1970."""

    @property
    def in_range(self) -> float | None:
        """The share of the frame that has depth within the working range. None if the scene has no camera."""
        seen = self.shown.frame if self.shown else self.scene.data
        if not isinstance(seen, Frame):
            return None
        depths = seen.depth[::4, ::4]
        return round(float(((depths >= WORKING_RANGE[0]) & (depths <= WORKING_RANGE[1])).mean()), 3)

    def mask(self, thing: Detection) -> np.ndarray:
        """H×W if the scene is a frame or an organised cloud, else one for each point."""
        return (self.labels == thing.label).reshape(self.scene.cloud.grid or -1)

    def cloud(self, thing: Detection) -> Cloud:
        """The detection's points that have depth."""
        return self.scene.cloud.select(self.labels == thing.label).without_holes()

    def selected(self, keys: Collection[str] | None = None, min_score: float | None = None) -> "Result":
        """Only the detections of these items, with at least this score."""
        things = [t for t in self.things if (keys is None or t.code in keys) and t.score >= (min_score or 0)]
        if len(things) == len(self.things):
            return self
        return replace(self, labels=self.labels * np.isin(self.labels, [t.label for t in things]), things=things)

    def picture(self) -> np.ndarray:
        captions = {thing.label: f"{thing.name} {thing.score:.2f}" for thing in self.things}
        shown, data = self.shown, self.scene.data
        if isinstance(data, Frame):
            shown = Shown(data, self.labels.reshape(data.depth.shape), np.eye(4))
        if shown is None:
            return annotate(*as_picture(self.scene.cloud, self.labels), captions)
        image = shown.frame.color.copy()
        for thing in self.things:
            if thing.box:
                draw_box(image, moved(thing.box.corners(), shown.to_camera), shown.frame.camera, thing.label)
        return annotate(image, shown.labels, captions)


@dataclass(frozen=True)
class Shown:
    frame: Frame
    labels: np.ndarray
    """H×W."""
    to_camera: np.ndarray
    """4×4, from the scene's frame to this camera's."""


def make_things(
    cloud: Cloud, labels: np.ndarray, found: Mapping[int, tuple[str, float]], names: Mapping[str, str]
) -> list[Detection]:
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
            points = Cloud(cloud.points.take(own, axis=0)).without_holes().points
            support = Support(own.astype(np.int32), points, cloud.grid or (len(cloud),))
            measures = round(float(score), 4), len(own), centre, extent
            things.append(Detection(int(label), code, names.get(code, code), *measures, support=support))
    return things


def _measure(cloud: Cloud) -> tuple[Vector | None, Vector | None]:
    points = np.ascontiguousarray(cloud.without_holes().points.T)
    count = points.shape[1]
    if count < max(_FEWEST_POINTS, _LEAST_DEPTH * len(cloud)):
        return None, None
    # A mask's rim spills onto whatever is behind the thing, which may be a metre away.
    away = np.square(points - np.sort(points)[:, count // 2, None]).sum(axis=0)
    points = points.compress(away <= 2.0**2 * np.sort(away)[count * 3 // 4], axis=1)
    return as_vector(points.mean(axis=1)), as_vector(np.ptp(points, axis=1))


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
        items = [thing.record() for thing in result.things]
        stream = {} if result.frame is None else {"frame": result.frame, "time": result.time}
        write_json(
            record,
            {"format": FORMAT, "scene": result.scene.name, **stream, "in_range": result.in_range, "items": items},
        )
