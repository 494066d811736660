"""What every trained model can do."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.scene import Scene
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.result import Result
from minimarket.pipeline.runs import open_run

Items = str | Iterable[str] | None


class Finder(Protocol):
    @property
    def folder(self) -> Path:
        """The run that it was loaded from."""

    @property
    def names(self) -> Mapping[str, str]:
        """The key and name of each item that it finds."""

    @property
    def min_score(self) -> float:
        """The least score that it reports unless told otherwise."""

    def label(self, scene: Scene, item: Items = None, *, min_score: float | None = None) -> Result:
        """Find every item that it knows, or only those with these codes or names."""


def chosen_keys(item: Items, names: Mapping[str, str], where: object) -> list[str] | None:
    """The keys of the items that a caller named, or None for all."""
    if item is None:
        return None
    several = isinstance(item, Iterable) and not isinstance(item, str)
    return [choose_item(one, names, where) for one in (item if several else [item])]  # type: ignore[arg-type]


def least_score(given: float | None, default: float) -> float:
    if given is not None and not 0 <= given <= 1:
        raise MinimarketError(f"--min-score is {given:g}. Give a probability from 0 to 1, such as 0.9.")
    return default if given is None else given


def load_run(path: PathLike, device: str | None = None) -> Finder:
    """The model in a run folder, ready to label scenes. With no `device`, only a point network takes a GPU."""
    run = open_run(path)
    if run.record.model == "spotter":
        from minimarket.pipeline.spotter.detector import Spotter

        return Spotter.open(run, device or "cpu")
    from minimarket.pipeline.points.finder import PointFinder

    return PointFinder(run, device)


def as_finder(run: PathLike | Finder) -> Finder:
    return load_run(run) if isinstance(run, str | os.PathLike) else run
