"""spotter: find the items in an RGB-D frame, and verify each against its captured surface. `predict` is the method."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from minimarket.core.alignment import refuse_unaligned
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame, as_frame
from minimarket.core.machine import cores
from minimarket.core.reproject import Framed, framed
from minimarket.core.scene import Scene
from minimarket.pipeline.detection import Detection
from minimarket.pipeline.finder import Items, chosen_keys, least_score
from minimarket.pipeline.result import Result, Shown, make_things
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter.catalogue import Catalogue, Manifest
from minimarket.pipeline.spotter.mistakes import refuse_mistaken
from minimarket.pipeline.spotter.opening import current_layout
from minimarket.pipeline.spotter.proposals import propose
from minimarket.pipeline.spotter.recognise import Recogniser, Recognition
from minimarket.pipeline.spotter.rectify import Rectified
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.resolve import parted, resolve
from minimarket.pipeline.spotter.runtime import open_backbone, open_segmenter


class Spotter:
    def __init__(self, run: Path, files: Path, manifest: Manifest, device: str = "cpu") -> None:
        """`files` is the folder with what the manifest names."""
        self.folder, catalogue = run, Catalogue.read(files, manifest)
        self.names = {key: name for key, name in catalogue.names.items() if manifest.target in (None, key)}
        self.config, self.min_score = catalogue.config, catalogue.config.min_score
        self.recogniser = Recogniser(catalogue, open_backbone(run, device))
        self._segmenter = open_segmenter(files / manifest.segmenter, device)

    @classmethod
    def open(cls, run: Run, device: str = "cpu") -> "Spotter":
        with current_layout(run) as (files, manifest):
            return cls(run.folder, files, manifest, device)

    def find(
        self,
        color: np.ndarray,
        depth: np.ndarray,
        intrinsics: Any,
        item: Items = None,
        *,
        depth_scale: float | None = None,
        min_score: float | None = None,
        channels: str = "rgb",
    ) -> list[Detection]:
        """Every copy of every known item, or of those with these codes or names, the surest first.

        `color` is H×W×3 uint8, red first unless `channels` is "bgr", and `depth` is H×W on the same pixels. Whole
        numbers are millimetres and floats are metres, unless `depth_scale` gives the metres in a unit. `intrinsics`
        is (fx, fy, cx, cy), a 3×3 matrix, a `Pinhole`, RealSense's own, or ROS's `CameraInfo`.
        """
        if channels not in ("rgb", "bgr"):
            raise MinimarketError(f'channels is {channels!r}. Give "rgb", or "bgr" for a picture from OpenCV.')
        frame = as_frame(color, depth, intrinsics, depth_scale)
        if channels == "bgr":
            frame = replace(frame, color=cv2.cvtColor(frame.color, cv2.COLOR_BGR2RGB))
        return self.label(Scene("frame", frame), item, min_score=min_score).things

    def predict(self, frame: Frame) -> list[Recognition]:
        """For each object in a frame without distortion, the items that it may be, the likeliest first."""
        regions, labels = self.propose(frame)

        def recognise(
            region: Region, labels: np.ndarray = labels, rounds: int = self.config.rounds
        ) -> list[Recognition]:
            whole = self.recogniser.recognise(region, labels)  # Embed, retrieve, estimate the pose and verify.
            # Touching copies that were proposed as one are parted by the posed item, and go round again.
            parts = parted(whole, self.config) if rounds > 1 else []
            labels = _relabelled(labels, parts)
            return [whole, *(one for part in parts for one in recognise(part, labels, rounds - 1))]

        with ThreadPoolExecutor(cores()) as pool:  # One that was kept would have no threads in a forked process.
            return [one for own in pool.map(recognise, regions) for one in own]

    def propose(self, frame: Frame) -> tuple[list[Region], np.ndarray]:
        """The objects that are worth naming, known or not, and the H×W labels of all."""
        proposals, config = propose(frame, self._segmenter), self.config
        surest = np.argsort(-proposals.objectness, kind="stable")[: config.max_proposals]
        regions = Region.all_of(frame, proposals.labels, surest[proposals.objectness[surest] >= config.min_objectness])
        largest = config.max_size_ratio * self.recogniser.catalogue.largest
        regions = [one for one in regions if one.area >= config.min_pixels and one.size < largest]
        return sorted(regions, key=lambda one: -one.area), proposals.labels

    def outline(self, frame: Frame) -> np.ndarray:
        """H×W: a number for every object, known or not, and 0 for the background."""
        return propose(frame, self._segmenter).labels

    def label(self, scene: Scene, item: Items = None, *, min_score: float | None = None) -> Result:
        keys, least = chosen_keys(item, self.names, self.folder), least_score(min_score, self.min_score)
        if isinstance(scene.data, Cloud) and scene.data.colors is None:
            raise MinimarketError(f"{scene.name}: has no colour, and items are known by it. Export it with rgb.")
        try:
            seen = Framed(scene.data) if isinstance(scene.data, Frame) else framed(scene.data)
            if seen is None:
                return Result(scene, np.zeros(len(scene.cloud), np.int16), [])
            ideal = Rectified(seen.frame)
            with ThreadPoolExecutor(1) as beside:
                aligned = beside.submit(refuse_unaligned, ideal.frame) if isinstance(scene.data, Frame) else None
                found = self.predict(ideal.frame)
            if aligned:
                aligned.result()
            refuse_mistaken(self, ideal.frame, found)
        except MinimarketError as error:
            raise MinimarketError(f"{scene.name}: {error}") from None

        image, instances = resolve(found, seen.frame.depth.shape, least, self.config.min_visible)
        image, to_scene = ideal.restored(image), seen.to_cloud
        labels = seen.per_point(image)
        scores = {label: (one.key, one.score) for label, one in enumerate(instances, 1)}
        things = []
        for thing in make_things(scene.cloud, labels, scores, self.recogniser.catalogue.names):
            one = instances[thing.label - 1]
            placement = one.placement and one.placement.transformed(to_scene)
            if placement and thing.centre and not placement.box.holds(thing.centre):
                thing = replace(thing, centre=None, extent=None)  # A clear pack gives the depth of what is behind it.
            things.append(replace(thing, placement=placement, visible=one.visible, truncated=one.truncated))
        shown = None if isinstance(scene.data, Frame) else Shown(seen.frame, image, np.linalg.inv(to_scene))
        return Result(scene, labels, things, shown).selected(self.names if keys is None else keys)


def _relabelled(labels: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    labels = labels.copy() if regions else labels
    for number, region in enumerate(regions, int(labels.max()) + 1):
        labels[region.box][region.inside > 0] = number
    return labels
