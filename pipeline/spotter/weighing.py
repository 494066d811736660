"""From the namer's opinion of a thing and its print, to the odds that it is each item.

The namer knows an item by its overall look, which a rival's pack can share and which hard light can spoil. Print that
fits a view, spot for spot, is nearly proof; but only some items have any, and it shows only from near enough.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from minimarket.pipeline.spotter.marks import Marks
from minimarket.pipeline.spotter.prints import Fit, Print

_BEYOND_DOUBT, _HOPELESS = 5, -6
"""Log-odds that no reading of the print would overturn."""
_CANDIDATES, _WITHIN = 3, 5
_FEW_SPOTS, CHANCE_SPOTS, _MANY_SPOTS, _MOST_GAIN = 3.5, 6, 11, 6
"""Another product's print usually fits at few spots, and rarely at more than chance. Many are worth these log-odds."""
_REPACKED = 0.08
"""The chance that an item's print does not fit because its pack has changed."""
_PRINTED, _CLOSE, _NOISE = 0.3, 2.5, 1.5
"""Items at least this legible are look-alikes if the namer's log-odds are close, and a gap within its noise is none."""
_PER_MISFIT, _CAUTION = 0.25, 2.0
"""Between look-alikes: the log-odds for a unit of misfit, and the lead that is needed, as a wrong pick is the worse."""


@dataclass(frozen=True)
class Weighed:
    evidence: np.ndarray
    """For each item: the log-odds that the thing is that item, and not another or none."""
    looks: np.ndarray
    """For each item: the namer's own log-odds against none, which go on rising after the evidence is beyond doubt."""
    fit: Fit | None = None
    """Of the print that fits best, if any was read."""
    fitted: int = 0
    """Whose print that is."""


def weigh(
    opinion: np.ndarray, marks: Callable[[], Marks], print_of: Callable[[int], Print], legible: Sequence[float]
) -> Weighed:
    """`opinion` is the namer's 3×items. `legible` is the share of each item's close-ups that its print fits."""
    likely, alike, doubt = opinion.astype(np.float64)
    against_none, against_others = likely + alike - doubt, likely - doubt
    evidence, first, looks = _combined(against_none, against_others), likely + alike, against_none.copy()
    if evidence.max() > _BEYOND_DOUBT or first.max() < _HOPELESS:
        return Weighed(evidence, looks)

    seen, order = marks(), np.argsort(-np.maximum(first - doubt, first - 3), kind="stable")[:_CANDIDATES].tolist()
    fits = {item: print_of(item).fit(seen) for item in order if first[item] > first[order[0]] - _WITHIN}
    for item, fit in fits.items():
        lost = np.log(1 - legible[item] * (1 - _REPACKED))
        worth = np.interp(fit.spots, (_FEW_SPOTS, CHANCE_SPOTS, _MANY_SPOTS), (lost, 0, _MOST_GAIN))
        against_none[item] += worth
        against_others[item] += worth

    rivals, guess = _look_alikes(fits, looks, legible), likely - doubt
    # Look-alikes share most of their print, so only the marks that are nearer to one's than to another's can tell.
    misfits = np.array([fits[item].misfits.sum() for item in rivals])
    standing = np.minimum(guess[rivals] + _NOISE, guess[rivals].max()) - _PER_MISFIT * misfits
    leader = rivals[int(standing.argmax())]
    others = [item for item in rivals if item != leader]
    against_others[rivals] = standing - standing.max() + against_others[rivals].max()
    against_others[others] = np.minimum(against_others[others] + _CAUTION, against_others[leader] + 0.1)
    evidence = _combined(against_none, against_others)
    evidence[others] = np.minimum(evidence[others], min(evidence[leader], 0) - 0.01)
    return Weighed(evidence, looks, fits[leader], leader)


def _look_alikes(fits: Mapping[int, Fit], looks: np.ndarray, legible: Sequence[float]) -> list[int]:
    """The likeliest item, and those whose print fits too or which the namer can hardly tell from it."""
    best = max(fits, key=lambda item: (max(fits[item].spots, CHANCE_SPOTS), looks[item]))
    return [
        item
        for item, fit in fits.items()
        if item == best
        or (fits[best].spots > CHANCE_SPOTS and fit.spots > 0.35 * fits[best].spots)
        or (min(legible[item], legible[best]) > _PRINTED and looks[best] - looks[item] < _CLOSE)
    ]


def _combined(against_none: np.ndarray, against_others: np.ndarray) -> np.ndarray:
    shares = np.exp((against_others - against_others.max()).clip(-30))
    return -np.log(np.exp(-against_none.clip(-30, 30)) + (shares.sum() - shares) / shares)
