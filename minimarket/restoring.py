"""Putting back a run, a scene or an export that was replaced."""

from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.kinds import Kind, kind_of
from minimarket.core.replace import previous, replaceable, settle, take_back
from minimarket.pipeline.runs import holding, is_run, keep_users_files


def restore_previous(path: PathLike) -> Path:
    """Exchange the run, scene or export at `path` for the one that it replaced. Called again, it changes back."""
    settle(home := replaceable(path))
    kind = kind_of(earlier := previous(home))
    if kind in (Kind.ITEM, Kind.VIEWS):
        raise MinimarketError(f"{path}: is an item. Give its code or name, and --dataset {Path(path).parent}.")
    if kind is Kind.RUN and is_run(home):
        with holding(Path(path)):
            take_back(earlier, home)
            keep_users_files(home)
    else:
        take_back(earlier, home)
    return Path(path)
