"""One example for a point network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from minimarket.pipeline.composer import Placed
from minimarket.pipeline.points.recipe import Inputs
from minimarket.pipeline.points.smoothing import smoothed

_GREY = 0.5


@dataclass(frozen=True)
class Sample:
    """Real points only."""

    points: np.ndarray
    colors: np.ndarray
    labels: np.ndarray
    """0 for the background and aliens, and from 1 for the items sought. For one target, a mask will do."""

    @classmethod
    def of(cls, objects: Sequence[Placed], target: int) -> "Sample":
        none = np.empty((0, 3), np.float32)
        return cls(
            np.concatenate([none, *(each.points for each in objects)]),
            np.concatenate([none, *(each.colors for each in objects)]),
            np.repeat([each.item == target for each in objects], [len(each.points) for each in objects]),
        )

    @classmethod
    def unlabelled(cls, points: np.ndarray, colors: np.ndarray) -> "Sample":
        """From a cloud's bytes of colour."""
        return cls(points, colors / np.float32(255), np.zeros(len(points), bool))

    @property
    def is_target(self) -> np.ndarray:
        return self.labels == 1

    def shown(self, inputs: Inputs) -> "Sample":
        """The same rows, as a recipe's network sees them."""
        points = smoothed(self.points) if inputs.smooth else self.points
        return Sample(points, self.colors if inputs.color else np.full_like(self.colors, _GREY), self.labels)


Classifier = Callable[[Sequence[Sample]], list[np.ndarray]]
"""For each sample, N×K: the probability that each point is each of the K items sought."""


def likeliest(chances: np.ndarray) -> np.ndarray:
    """Each point's label: its likeliest item, if it is more likely to be an item than not."""
    return np.where(chances.sum(axis=1) > 0.5, chances.argmax(axis=1) + 1, 0)
