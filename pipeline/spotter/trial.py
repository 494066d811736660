"""Try the naming on close-ups from views that it has not learnt from, and find out which items it confuses."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from minimarket.pipeline.spotter.examples import FOLDS, is_trial
from minimarket.pipeline.spotter.marks import VIEW, Marks
from minimarket.pipeline.spotter.prints import Print
from minimarket.pipeline.spotter.store import STRANGERS, Store, Study
from minimarket.pipeline.spotter.weighing import CHANCE_SPOTS, weigh
from minimarket.pipeline.synth.seeded import make

_CONFUSED_AT = 0.03
_LEGIBLE_ON = 24


class Trial:
    """`studies` are the items', in the order of `keys`, and then the strangers'."""

    def __init__(self, store: Store, keys: Sequence[str], studies: Sequence[Study]) -> None:
        self._keys, self._studies = keys, studies
        self.cases = [
            (item, int(example))
            for item, (key, study) in enumerate(zip([*keys, STRANGERS], studies, strict=True))
            for example in np.flatnonzero(is_trial(np.arange(len(study.examples)), key == STRANGERS))
        ]
        """The item, or one past the last for none, and the number of its example."""

        @lru_cache(maxsize=64)
        def print_of(item: int) -> Print:
            marks = store.get_print(keys[item])
            return Print(marks[marks.places[:, VIEW] % FOLDS > 0])

        self._print = print_of
        self.legible = make(lambda _, item: self._legible(item), len(keys), (0,))

    def scores(self, opinions: np.ndarray) -> dict[str, Any]:
        """`opinions` are the namer's, of each case."""
        keys, none = self._keys, len(self._keys)

        def said(_: object, case: int) -> int:
            evidence = weigh(
                opinions[case], partial(self._marks, *self.cases[case]), self._print, self.legible
            ).evidence
            return int(evidence.argmax()) if evidence.max() > 0 else none

        table = np.zeros((none + 1, none + 1))
        np.add.at(table, ([item for item, _ in self.cases], make(said, len(self.cases), (0,))), 1)
        shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
        pairs = np.argwhere((shares[:none, :none] >= _CONFUSED_AT) & (table[:none, :none] > 1))
        return {
            "named_rightly": float(np.diagonal(shares)[:none].mean()),
            "strangers_accepted": float(1 - shares[none, none]),
            "confusions": [
                {"item": keys[item], "taken_for": keys[other], "share": round(float(shares[item, other]), 3)}
                for item, other in sorted(pairs.tolist(), key=lambda pair: -shares[tuple(pair)])
                if item != other
            ],
        }

    def _marks(self, item: int, example: int) -> Marks:
        trials = self._studies[item].trials
        return trials[trials.places[:, VIEW] == example]

    def _legible(self, item: int) -> float:
        examples = np.flatnonzero(is_trial(np.arange(len(self._studies[item].examples)), False))[:_LEGIBLE_ON]
        return float(np.mean([self._print(item).fit(self._marks(item, one)).spots > CHANCE_SPOTS for one in examples]))
