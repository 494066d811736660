"""The score to beat: a classifier that sees nothing but each point's colour."""

from collections.abc import Iterable

import numpy as np

from minimarket.pipeline.points.sample import Sample

_LEVELS = 32


class ColorClassifier:
    """Picks the cells of the colour cube that together give the best IoU on the samples that it is shown."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        seen, hits = np.zeros((2, _LEVELS**3))
        for sample in samples:
            cells = _cells(sample.colors)
            np.add.at(seen, cells, 1.0)
            np.add.at(hits, cells[sample.is_target], 1.0)
        purest_first = np.argsort(-hits / (seen + 1), kind="stable")
        ious = hits[purest_first].cumsum() / (max(hits.sum(), 1) + (seen - hits)[purest_first].cumsum())
        self._chosen = np.zeros(_LEVELS**3, bool)
        self._chosen[purest_first[: ious.argmax() + 1]] = True

    def is_target(self, sample: Sample) -> np.ndarray:
        return self._chosen[_cells(sample.colors)]


def _cells(colors: np.ndarray) -> np.ndarray:
    return (colors * _LEVELS).astype(np.int64).clip(0, _LEVELS - 1) @ (_LEVELS**2, _LEVELS, 1)
