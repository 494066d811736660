"""Train a model, chosen by name."""

from collections.abc import Mapping
from typing import Any

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike
from minimarket.pipeline.runs import Run

DEFAULT_MODEL = "pointnet2"


def train(
    data: PathLike,
    out: PathLike,
    *,
    model: str | None = None,
    target: str | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    recipe: PathLike | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """Train on a dataset, a chunk folder or a composed file. Called again with the same `out`, it resumes.

    `recipe` is a YAML file, or a mapping, of settings that replace the model's own.
    """
    for option, value in (("--epochs", epochs), ("--minutes", minutes)):
        if value is not None and not 0 < value < float("inf"):
            raise MinimarketError(f"{option} is {value:g}. Give a number above 0.")
    from minimarket.pipeline.points.recipe import read_recipe
    from minimarket.pipeline.points.trainer import train_points

    settings = read_recipe(model or (None if recipe else DEFAULT_MODEL), recipe, epochs)
    return train_points(data, out, settings, target, minutes, seed, overwrite, progress)


def list_models() -> list[dict[str, Any]]:
    """The `name` and number of `parameters` of each model that `train` takes."""
    from minimarket.models import registry

    return [{"name": name, "parameters": registry.parameter_count(name)} for name in registry.names()]
