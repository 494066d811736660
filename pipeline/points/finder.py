"""Label a scene of any size with a point network: resample it, cut it into tiles, and join the answers into things."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.parallel import in_order
from minimarket.core.scene import Scene
from minimarket.core.settings import validate
from minimarket.models import registry
from minimarket.pipeline.density import filled_in, spacing, thinned
from minimarket.pipeline.finder import Items, chosen_keys, least_score
from minimarket.pipeline.groups import components
from minimarket.pipeline.points import network as net
from minimarket.pipeline.points.recipe import Recipe
from minimarket.pipeline.points.samples import Sample
from minimarket.pipeline.result import Result, make_things
from minimarket.pipeline.runs import RECORD, Run
from minimarket.pipeline.tensors import read_tensors

_VOXELS_PER_SPACING = 1.5**0.5
"""A plane at a random slant passes through 1.5 voxels for each square of their side."""
_MOST_FILLING = 4
_BATCH_POINTS = 20_000
_SMALLEST_THING = 0.025**2
"""In square metres."""
_BLOCK = 10.0
"""No tile is wider than this many metres, which the finest voxel grid of a network still spans."""

Classifier = Callable[[Sequence[Sample]], list[np.ndarray]]
"""For each sample, the probability that each point is the target."""


class TiledFinder:
    """Shows a scene to a classifier in tiles that are as dense and as large as the samples that it learnt from."""

    min_score = 0.5

    def __init__(self, classify: Classifier, names: Mapping[str, str], density: Mapping[str, float]) -> None:
        self.classify, self.names, self.spacing = classify, names, density["spacing"]
        self._tile_points = max(int(1.4 * density["sample_points"]), 64)  # Halving leaves tiles 70% full on average.

    def label(self, scene: Scene, item: Items = None, *, min_score: float | None = None) -> Result:
        labels, measured = np.zeros(len(scene.cloud), np.int32), scene.cloud.measured()
        if not measured.any():
            return Result(scene, labels, [])
        if scene.cloud.colors is None:
            raise MinimarketError(f"{scene.name}: has no colours, which the network needs. Export it with rgb.")
        cloud, owner = thinned(scene.cloud.select(measured), _VOXELS_PER_SPACING * self.spacing)
        chances, areas = self._chances(cloud)
        parts = self._parts(cloud.points, chances > 0.5, areas)
        labels[measured] = parts[owner]
        scores = np.bincount(parts, chances) / np.bincount(parts).clip(1)
        found = {label: (next(iter(self.names)), scores[label]) for label in range(1, len(scores))}
        result = Result(scene, labels, make_things(scene.cloud, labels, found, self.names))
        return result.selected(chosen_keys(item, self.names, "the run"), least_score(min_score, self.min_score))

    def _chances(self, cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the probability that it is the target, and the area that it stands for."""
        chances, areas = np.zeros((2, len(cloud)), np.float32)

        def prepare(tiles: list[tuple[np.ndarray, float]]) -> list[tuple[np.ndarray, Sample]]:
            prepared = []
            for rows, filling in tiles:
                tile = filled_in(cloud.select(rows), int(filling * len(rows))) if filling > 1 else cloud.select(rows)
                assert tile.colors is not None
                areas[rows] = filling * self.spacing**2
                prepared.append((rows, Sample(tile.points, tile.colors / np.float32(255), np.zeros(len(tile), bool))))
            return prepared

        tiles = (tile for rows in _blocks(cloud.points) for tile in self._tiles(cloud.points, rows))
        batches = iter(lambda: list(islice(tiles, max(_BATCH_POINTS // self._tile_points, 1))), [])
        for batch in in_order(prepare, batches):
            for (rows, _), own in zip(batch, self.classify([sample for _, sample in batch]), strict=True):
                chances[rows] = own[: len(rows)]
        return chances, areas

    def _tiles(self, points: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Halve the longest side until a part, once filled in to the training density, is as large as a sample."""
        own = points.take(rows, axis=0)
        if len(rows) <= self._tile_points:
            sparse = (spacing(own) / self.spacing) ** 2
            filling = min(sparse, _MOST_FILLING) if sparse > 1.5 else 1.0
            if filling * len(rows) <= self._tile_points:
                yield rows, filling
                return
        order = own[:, np.argmax([axis.std() for axis in own.T])].argpartition(len(rows) // 2)
        for half in np.split(rows[order], [len(rows) // 2]):
            yield from self._tiles(points, half)

    def _parts(self, points: np.ndarray, chosen: np.ndarray, areas: np.ndarray) -> np.ndarray:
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


class PointFinder(TiledFinder):
    def __init__(self, run: Run) -> None:
        if not (path := run.folder / net.WEIGHTS).is_file():
            raise MinimarketError(f"{run.folder}: has no {net.WEIGHTS} yet. Run `minimarket train` again to go on.")
        try:
            self.network = registry.build(run.record.model, run.record.settings.get("network"))
        except ValueError as error:
            raise MinimarketError(f"{run.folder / RECORD}: {error}") from None
        tensors, notes = read_tensors(path, "torch")
        net.load_weights(self.network, tensors, path)
        self.network.to(net.best_device())
        given = {key: value for key, value in run.record.settings.items() if key in ("inputs", "precision")}
        recipe = validate(Recipe, given | {"model": run.record.model}, run.folder / RECORD)
        self.folder, self.inputs, self.precision = run.folder, recipe.inputs, recipe.precision
        super().__init__(self._classify, run.record.items, notes)

    def _classify(self, samples: Sequence[Sample]) -> list[np.ndarray]:
        return net.target_chances(self.network, [sample.shown(self.inputs) for sample in samples], self.precision)


def _blocks(points: np.ndarray) -> list[np.ndarray]:
    """The rows in each cube of a coarse grid that is centred on the scene, less the cubes with only a stray or two.

    In a tile with the scene's own points, a far stray would pull the tile's centre away from them.
    """
    cubes = np.rint((points - np.median(points[:: len(points) // 4096 + 1], axis=0)) / _BLOCK)
    is_far = cubes.any(axis=1)
    far = np.flatnonzero(is_far)
    _, cube, counts = np.unique(cubes[far] + 0.0, axis=0, return_inverse=True, return_counts=True)
    blocks = [np.flatnonzero(~is_far), *np.split(far[cube.ravel().argsort(kind="stable")], counts.cumsum()[:-1])]
    return [rows for rows in blocks if len(rows) > 2]
