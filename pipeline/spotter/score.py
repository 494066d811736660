"""From measures to a calibrated score, by logistic regressions whose weights `benchmarks.spotter.fit` fits."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit

from minimarket.pipeline.spotter.candidate import Candidate
from minimarket.pipeline.spotter.runtime import ASSETS

WEIGHTS = ASSETS / "score.json"
Measures = Mapping[str, float]

_FEW_CELLS = 20
"""A gain in misfit, over cells of 2 mm, that noise alone can give."""
_CAUTION = 1.0
"""Log-odds by which an item must beat a rival to be even, since a wrong pick costs more than a miss."""
_TAUGHT = 40.0
"""Log-odds for a unit of cosine by which a proposal is nearer to a corrected scene's non-item than to the item."""


@cache
def weights() -> dict[str, dict[str, float]]:
    return json.loads(WEIGHTS.read_text())


def odds(model: str, measures: Measures) -> float:
    """Log-odds, by one of the regressions:

    - `product`: that it is this item or a near twin, and not something else;
    - `before_tokens`: the same, from what is known before the rendering goes through the backbone;
    - `flavour` and `size`: that it is this item, given that it is this or a twin in another flavour or size;
    - `calibrated`: that it is this item, from the weakest of those three, in real frames;
    - `unposed`: that it is this item, which has no surface;
    - `rival`: that it is the first of two items that both fit.
    """
    return sum(weight * (1.0 if name == "bias" else measures[name]) for name, weight in weights()[model].items())


def weaker(measures: Measures) -> float:
    return min(odds(model, measures) for model in ("product", "flavour", "size"))


def alone(candidate: Candidate) -> float:
    """The chance that it is right, were there no other candidate."""
    measures = candidate.measures
    own = odds("calibrated", {"weaker": weaker(measures)}) if candidate.comparison else odds("unposed", measures)
    return float(expit(own - _TAUGHT * measures["nearer_negative"]))


def contest(first: Candidate, second: Candidate) -> dict[str, float]:
    """How much better the first fits. Where the two items look the same their misfits cancel, and this is nothing."""
    assert first.comparison and second.comparison
    measures = {name: first.measures[name] - second.measures[name] for name in ("iou", "tokens", "worst_print")}
    gain = float(np.nansum(second.comparison.misfit - first.comparison.misfit))
    return measures | {"misfit": float(np.sign(gain) * np.log1p(abs(gain) / _FEW_CELLS))}


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """With their scores, the highest first. Each loses as much as a rival that also fits could be the right one."""
    own, scored = [alone(one) for one in candidates], []
    for one, score in zip(candidates, own, strict=True):
        for other, rival in zip(candidates, own, strict=True):
            if other.key != one.key and min(score, rival) > 0.01:
                both_posed = one.comparison and other.comparison
                ahead = float(expit(odds("rival", contest(one, other)) - _CAUTION) if both_posed else score > 2 * rival)
                score *= 1 - rival / max(own) * (1 - ahead)
        scored.append(replace(one, score=score))
    return sorted(scored, key=lambda one: -one.score)
