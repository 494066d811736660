"""Find the items in a frame: outline every thing, then ask of each which item it is, if any."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame, as_frame
from minimarket.core.machine import cores
from minimarket.core.reproject import Framed, framed
from minimarket.core.scene import Scene
from minimarket.pipeline.detection import Detection
from minimarket.pipeline.finder import Items, chosen_keys
from minimarket.pipeline.result import Result, Shown, make_things
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter.grouping import group
from minimarket.pipeline.spotter.identity import Identity
from minimarket.pipeline.spotter.inputs import grid_for, outliner_inputs, patch_tokens
from minimarket.pipeline.spotter.naming import name_things
from minimarket.pipeline.spotter.runtime import BACKBONE, OUTLINER, open_network


class Spotter:
    min_score = 0.5

    def __init__(self, run: Run, device: str = "cpu") -> None:
        self.folder, self.identity = run.folder, Identity(run.folder)
        self.names = {key: name for key, name in self.identity.names.items() if self.identity.target in (None, key)}
        self._backbone, self._outliner = (open_network(run.folder, name, device) for name in (BACKBONE, OUTLINER))
        # A crop is too small to share among cores, so each core takes whole crops.
        self._crop_backbone = open_network(run.folder, BACKBONE, threads=1) if device == "cpu" else self._backbone

    def find(
        self,
        color: np.ndarray,
        depth: np.ndarray,
        intrinsics: Any,
        item: str | None = None,
        *,
        depth_scale: float | None = None,
    ) -> list[Detection]:
        """Every copy of every known item, or of the one with this code or name, the surest first.

        `color` is H×W×3 uint8, red first, and `depth` is H×W on the same pixels. Whole numbers are millimetres and
        floats are metres, unless `depth_scale` gives the metres in a unit. `intrinsics` is (fx, fy, cx, cy), a 3×3
        matrix, a `Pinhole`, or RealSense's own.
        """
        return self.label(Scene("frame", as_frame(color, depth, intrinsics, depth_scale)), item).things

    def label(self, scene: Scene, item: Items = None, *, min_score: float | None = None) -> Result:
        keys = chosen_keys(item, self.names, self.folder) or self.names
        if isinstance(scene.data, Cloud) and scene.data.colors is None:
            raise MinimarketError(f"{scene.name}: has no colour, and items are known by it. Export it with rgb.")
        seen = Framed(scene.data) if isinstance(scene.data, Frame) else framed(scene.data)
        if seen is None:
            return Result(scene, np.zeros(len(scene.cloud), np.int16), [])
        with ThreadPoolExecutor(cores()) as pool:  # One that was kept would have no threads in a forked process.
            outlines, things = name_things(seen.frame, self.maps(seen.frame), self.identity, self._crop_backbone, pool)
        numbers = np.zeros(outlines.max() + 1, np.int16)
        found: dict[int, tuple[str, float]] = {}
        for named in things:
            if named.key in self.names and named.key in keys:
                numbers[named.parts] = len(found) + 1
                found[len(found) + 1] = named.key, named.score
        picture = numbers.take(outlines)
        labels = seen.per_point(picture)
        result = Result(scene, labels, make_things(scene.cloud, labels, found, self.names))
        return result if isinstance(scene.data, Frame) else replace(result, shown=Shown(seen.frame, picture, np.eye(4)))

    def outline(self, frame: Frame) -> np.ndarray:
        """H×W: a number for every thing, known or not, and 0 for the background."""
        return group(self.maps(frame), frame.camera.width, frame.camera.height).numbered()

    def maps(self, frame: Frame) -> np.ndarray:
        """The outliner's output."""
        picture, relief = outliner_inputs(frame, *grid_for(frame))
        return self._outliner(picture[None], relief[None], patch_tokens(picture, relief, self._backbone)[None])[0]
