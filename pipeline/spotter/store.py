"""What a run keeps of each item, so that learning one more redoes none of the others."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minimarket.pipeline.spotter.describe import Descriptions
from minimarket.pipeline.spotter.marks import Marks
from minimarket.pipeline.tensors import read_notes, read_tensors, write_tensors

STRANGERS = ""
"""The key of the things that are no item."""


@dataclass(frozen=True)
class Study:
    examples: Descriptions
    trials: Marks
    """The marks in the close-ups that are kept for testing, each with its example's number for a view."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def source(self, key: str) -> str | None:
        """The fingerprint of the views that this item's examples were made from, if it has any."""
        return read_notes(self._path("examples", key))["source"] if self.holds(key) else None

    def holds(self, key: str) -> bool:
        return self._path("examples", key).is_file()

    def put(self, key: str, source: str, study: Study) -> None:
        arrays = {name: array.astype(np.float16) for name, array in vars(study.examples).items()}
        arrays |= {"trial_looks": study.trials.looks, "trial_places": study.trials.places}
        write_tensors(self._path("examples", key), arrays, {"item": key, "source": source})

    def get(self, key: str) -> Study:
        arrays = read_tensors(self._path("examples", key))[0]
        trials = Marks(arrays.pop("trial_looks"), arrays.pop("trial_places"))
        return Study(Descriptions(**{name: array.astype(np.float32) for name, array in arrays.items()}), trials)

    def put_print(self, key: str, marks: Marks) -> None:
        write_tensors(self.print_file(key), vars(marks), {"item": key})

    def get_print(self, key: str) -> Marks:
        return Marks(**read_tensors(self.print_file(key))[0])

    def print_file(self, key: str) -> Path:
        return self._path("print", key)

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.safetensors"
