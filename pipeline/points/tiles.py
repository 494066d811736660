"""Tiles of a cloud that are as dense and as large as samples of chunks."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.parallel import in_order
from minimarket.pipeline.density import filled_in, spacing
from minimarket.pipeline.points.sample import Classifier, Sample

_VOXELS_PER_SPACING = 1.5**0.5
"""A plane at a random slant passes through 1.5 voxels for each square of their side."""
_MOST_FILLING = 4
_BATCH_POINTS = 20_000
_BLOCK = 10.0
"""No tile is wider than this many metres, which the finest voxel grid of a network still spans."""


class Tiles:
    def __init__(self, spacing: float, sample_points: float) -> None:
        self.spacing, self.voxel = spacing, _VOXELS_PER_SPACING * spacing
        self._tile_points = max(int(1.4 * sample_points), 64)  # Halving leaves tiles 70% full on average.

    def chances(
        self, cloud: Cloud, classify: Classifier, items: int, from_camera: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the probability of each item, and the area that it stands for."""
        chances, areas = np.zeros((len(cloud), items), np.float32), np.zeros(len(cloud), np.float32)

        def prepare(tiles: list[tuple[np.ndarray, float]]) -> list[tuple[np.ndarray, Sample]]:
            prepared = []
            for rows, filling in tiles:
                tile = filled_in(cloud.select(rows), int(filling * len(rows))) if filling > 1 else cloud.select(rows)
                assert tile.colors is not None
                areas[rows] = filling * self.spacing**2
                prepared.append((rows, Sample.unlabelled(tile.points, tile.colors)))
            return prepared

        tiles = (tile for rows in _blocks(cloud.points) for tile in self._tiles(cloud.points, rows))
        batches = iter(lambda: list(islice(tiles, max(_BATCH_POINTS // self._tile_points, 1))), [])
        for batch in in_order(prepare, batches):
            for (rows, _), own in zip(batch, classify([sample for _, sample in batch]), strict=True):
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
