"""Whether a cloud is in metres, centimetres or millimetres, which no cloud format records.

Three things tell: its size, how far it is from its origin, and how closely its points lie.
"""

from functools import cached_property

import numpy as np

from minimarket.core.cloud import Cloud

METRE, CENTIMETRE, MILLIMETRE = 1.0, 0.01, 0.001

UNITS = {"m": METRE, "cm": CENTIMETRE, "mm": MILLIMETRE}
FEWEST_TELLING = 100
"""Points. A view with fewer is a crumb, whose unit matters little and says nothing of the others'."""

_THINNED = 1.5
"""Centimetres between the points of a thinned view, at most."""
_FINEST, _COARSEST = 0.02, 0.3
"""A depth camera's points lie between these apart in centimetres: closer in metres, and further in millimetres."""


class Measures:
    """In the cloud's own unit, over a spread of its real points. It must have some."""

    def __init__(self, cloud: Cloud, sample: np.ndarray) -> None:
        self._cloud, self.sample = cloud, sample.astype(np.float64)
        median = np.sort(self.sample, axis=0)[len(sample) // 2]
        middle = self.sample[np.abs(self.sample - median).max(axis=1).argmin()]
        self.away = float(np.linalg.norm(middle))
        self.radius = _median_gap(np.linalg.norm(self.sample - middle, axis=1))
        """Half of the points lie nearer than this to the middle."""

    @cached_property
    def spacing(self) -> float:
        """The usual distance to the nearest other point. It costs more than the rest, and is seldom needed."""
        x, y, z = self._cloud.without_holes().points.T
        nearest = []
        for a, b, c in self.sample[:: len(self.sample) // 24 + 1].astype(x.dtype):
            squares = (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2
            nearest.append(squares.min(where=squares > 0, initial=np.inf))
        return _median_gap(np.sqrt(nearest))


def unit_of_view(view: Measures) -> float | None:
    """Metres in one unit of an item's view, or None if it could as well be centimetres as millimetres."""
    if view.radius > 25 or (view.radius > 2 and view.away > 200):
        return MILLIMETRE
    if view.radius <= 2 and ((view.radius <= 0.5 and view.away <= 10) or view.spacing < _FINEST):
        return METRE
    if view.spacing < _COARSEST and view.away <= 200:
        # About its own origin, a large pack from a depth camera looks like a small one from a fine scanner.
        return CENTIMETRE if view.radius < 10 or view.away > 2.5 * view.radius else None
    # A patch of an item in millimetres looks like a whole one that was thinned, unless it is a mere crumb.
    return MILLIMETRE if view.spacing > _THINNED or view.away > 200 or len(view.sample) < FEWEST_TELLING else None


def unit_of_scene(scene: Measures) -> float | None:
    """As `unit_of_view`. A scene is searched from 15 cm to 4 m away."""
    if scene.radius <= 10 and (scene.away <= 15 or scene.spacing < _FINEST):
        return METRE
    x, y, z = np.abs(scene.sample).T
    if scene.away < 150 and (np.maximum(x, y) < 1.5 * z).all():  # Its origin is its camera.
        return CENTIMETRE
    # Depth cameras count in whole millimetres.
    return MILLIMETRE if scene.away >= 400 or scene.radius >= 200 or np.abs(z - z.round()).max() < 0.001 else None


def _median_gap(distances: np.ndarray) -> float:
    """Holes that were moved with their cloud are all at one spot, which may well be the middle."""
    gaps = np.sort(distances[(distances > 0) & (distances < np.inf)])
    return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 0.0
