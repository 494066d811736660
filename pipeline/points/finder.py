"""Label a scene of any size with a point network: resample it, cut it up, and join the answers into detections."""

from collections.abc import Mapping, Sequence

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.core.scene import Scene
from minimarket.core.settings import validate
from minimarket.models import registry
from minimarket.pipeline.density import thinned
from minimarket.pipeline.devices import torch_device
from minimarket.pipeline.finder import Items, chosen_keys, least_score
from minimarket.pipeline.groups import components
from minimarket.pipeline.points import network as net
from minimarket.pipeline.points.crops import Crops
from minimarket.pipeline.points.recipe import Recipe
from minimarket.pipeline.points.sample import Classifier, Sample, likeliest
from minimarket.pipeline.points.tiles import Tiles
from minimarket.pipeline.result import Result, make_things
from minimarket.pipeline.runs import RECORD, Run
from minimarket.pipeline.tensors import read_tensors

_SMALLEST_THING = 0.025**2
"""In square metres."""


class TiledFinder:
    """Shows a scene to a classifier in pieces like the samples that it learnt from, whose `density` says how."""

    min_score = 0.5

    def __init__(self, classify: Classifier, names: Mapping[str, str], density: Mapping[str, float]) -> None:
        self.classify, self.names = classify, names
        self._pieces = (
            Crops(density["voxel"], density["crop_points"])
            if "crop_points" in density
            else Tiles(density["spacing"], density["sample_points"])
        )

    def label(self, scene: Scene, item: Items = None, *, min_score: float | None = None) -> Result:
        labels, measured = np.zeros(len(scene.cloud), np.int32), scene.cloud.measured()
        if not measured.any():
            return Result(scene, labels, [])
        if scene.cloud.colors is None:
            raise MinimarketError(f"{scene.name}: has no colours, which the network needs. Export it with rgb.")
        cloud, owner = thinned(scene.cloud.select(measured), self._pieces.voxel)
        chances, areas = self._pieces.chances(cloud, self.classify, len(self.names), isinstance(scene.data, Frame))
        said, parts = likeliest(chances), np.zeros(len(cloud), np.int32)
        found: dict[int, tuple[str, float]] = {}
        for column, key in enumerate(self.names):
            own, before = _patches(cloud.points, said == column + 1, areas), len(found)
            scores = np.bincount(own, chances[:, column]) / np.bincount(own).clip(1)
            found |= {before + patch: (key, scores[patch]) for patch in range(1, len(scores))}
            parts += np.where(own, own + before, 0)
        labels[measured] = parts[owner]
        result = Result(scene, labels, make_things(scene.cloud, labels, found, self.names))
        return result.selected(chosen_keys(item, self.names, "the run"), least_score(min_score, self.min_score))


class PointFinder(TiledFinder):
    def __init__(self, run: Run, device: str | None = None) -> None:
        where = torch_device(device)
        if not (path := run.folder / net.WEIGHTS).is_file():
            raise MinimarketError(f"{run.folder}: has no {net.WEIGHTS} yet. Run `minimarket train` again to go on.")
        try:
            self.network = registry.build(
                run.record.model, run.record.settings.get("network"), len(run.record.items) + 1
            )
        except ValueError as error:
            raise MinimarketError(f"{run.folder / RECORD}: {error}") from None
        tensors, notes = read_tensors(path, "torch")
        net.load_weights(self.network, tensors, path)
        self.network.to(where)
        given = {key: value for key, value in run.record.settings.items() if key in ("inputs", "precision")}
        recipe = validate(Recipe, given | {"model": run.record.model}, run.folder / RECORD)
        self.folder, self.inputs, self.precision = run.folder, recipe.inputs, recipe.precision
        super().__init__(self._classify, run.record.items, notes)

    def _classify(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        return net.item_chances(self.network, [sample.shown(self.inputs) for sample in samples], self.precision)


def _patches(points: np.ndarray, chosen: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Number the connected patches of chosen points from 1, largest first. Specks get 0, as the rest do."""
    parts = np.zeros(len(points), np.int32)
    if len(rows := np.flatnonzero(chosen)) < 2:
        return parts
    # Joining coarse cells bridges the small holes that a patch has.
    side = max(0.005, 1.5 * float(np.sqrt(np.median(areas[rows]))))
    cells, owner = thinned(Cloud(points[rows], np.zeros((len(rows), 3), np.uint8)), side)
    distances, near = KDTree(cells.points).query(cells.points, 12)
    starts, picks = np.nonzero(distances < 2 * side)
    patches = components(len(cells), starts, near[starts, picks])[owner]
    sizes = np.bincount(patches, areas[rows])
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    parts[rows] = np.where(sizes >= _SMALLEST_THING, ranks, 0)[patches]
    return parts
