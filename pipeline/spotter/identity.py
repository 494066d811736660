"""A run's knowledge of which item is which."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.pipeline.spotter.describe import Descriptions
from minimarket.pipeline.spotter.marks import Marks
from minimarket.pipeline.spotter.prints import Print
from minimarket.pipeline.spotter.runtime import IDENTITY, open_session
from minimarket.pipeline.spotter.store import Store
from minimarket.pipeline.spotter.weighing import Weighed, weigh
from minimarket.pipeline.tensors import hold_tensors

THRESHOLD = 0.5
"""The least score at which a thing is reported."""


class Identity:
    """The file names its own items, so a run that was stopped while it learnt one more still works as before."""

    def __init__(self, folder: Path) -> None:
        path = folder / f"{IDENTITY}.onnx"
        if not path.is_file():
            raise MinimarketError(f"{folder}: its training is unfinished. Run the same `minimarket train` again.")
        self._session = open_session(path, threads=1)
        notes = json.loads(self._session.get_modelmeta().custom_metadata_map["minimarket"])
        self.names: dict[str, str] = notes["names"]
        self.target: str | None = notes["target"]
        self.largest = np.array(notes["largest"])
        """For each item: the most that its length, width and root area measure in any view, in metres."""
        self.legible: list[float] = notes["legible"]
        files = [hold_tensors(Store(folder).print_file(key)) for key in self.names]
        self._print = cache(lambda item: Print(Marks(**files[item]())))

    def weigh(self, thing: Descriptions, marks: Callable[[], Marks]) -> Weighed:
        """`marks` is called only if the thing's print could change the answer."""
        return weigh(self._session.run(None, vars(thing))[0][0], marks, self._print, self.legible)
