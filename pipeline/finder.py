"""What every trained model can do."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from minimarket.core.files import PathLike
from minimarket.core.scene import Scene
from minimarket.pipeline.result import Result
from minimarket.pipeline.runs import open_run


class Finder(Protocol):
    @property
    def folder(self) -> Path:
        """The run that it was loaded from."""

    @property
    def names(self) -> Mapping[str, str]:
        """The key and name of each item that it finds."""

    def label(self, scene: Scene, item: str | None = None) -> Result:
        """Find every item that it knows, or only the one with this key."""


def load_run(path: PathLike, device: str = "cpu") -> Finder:
    """The model in a run folder, ready to label scenes. `device` is for spotter; point networks take a GPU if any."""
    run = open_run(path)
    if run.record.model == "spotter":
        from minimarket.pipeline.spotter.finder import Spotter

        return Spotter(run, device)
    from minimarket.pipeline.points.finder import PointFinder

    return PointFinder(run)


def as_finder(run: PathLike | Finder) -> Finder:
    return load_run(run) if isinstance(run, str | os.PathLike) else run
