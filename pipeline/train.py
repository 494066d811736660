"""Train a model, chosen by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, visible
from minimarket.core.settings import read_yaml
from minimarket.dataset.folders import is_item
from minimarket.dataset.schema import RECORD
from minimarket.pipeline.hdf5 import is_hdf5
from minimarket.pipeline.points.recipe import read_recipe, shipped_recipe
from minimarket.pipeline.runs import Run, is_run, open_run
from minimarket.pipeline.spotter.training import recipe as spotter
from minimarket.pipeline.torchrun import refuse_torchrun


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
    backbone: str | None = None,
    backgrounds: PathLike | None = None,
    forget: Sequence[str] = (),
    scenes: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Run:
    """Train on a dataset, a chunk folder or a composed file. Called again with the same `out`, it resumes.

    The model is `spotter` for a dataset and `pointnet2` for chunks or samples, unless another is named. A spotter
    run keeps the items that it knows and learns those of `data` too, but drops those that were removed from `data`
    or are named in `forget`. It also learns from the corrected `scenes`, in place of any that it had before.
    `recipe` is a YAML file, or a mapping, of settings that replace the model's own. Under
    torchrun, the processes train a point network together.
    """
    check_budget(epochs, minutes)
    source, recipe = Path(data), shipped_recipe(recipe)
    paths = visible(source) if source.is_dir() else [source]
    cut_up = any(map(is_hdf5, paths)) and not ((source / RECORD).is_file() or any(map(is_item, paths)))
    changes = recipe if recipe is None or isinstance(recipe, Mapping) else read_yaml(Path(recipe))
    begun = open_run(out).record.model if is_run(Path(out)) and not overwrite else None
    model = model or (changes or {}).get("model") or begun or ("pointnet2" if cut_up else spotter.NAME)
    if model == spotter.NAME:
        refuse_torchrun("Training spotter")
        if cut_up:
            raise MinimarketError(f"{data}: spotter learns from whole views. Give the dataset, or another --model.")
        from minimarket.pipeline.spotter.training.pipeline import Request, train_spotter

        folder = None if backgrounds is None else str(Path(backgrounds).resolve())
        forget = [forget] if isinstance(forget, str) else forget
        options = {"target": target, "epochs": epochs, "backbone": backbone, "backgrounds": folder}
        return train_spotter(Request(data, forget, scenes, minutes, seed, progress), out, recipe, options, overwrite)
    if backbone or backgrounds or forget or scenes:
        raise MinimarketError(
            f"--backbone, --backgrounds, --forget and --scenes are for spotter, not {model}. Leave them out."
        )

    from minimarket.pipeline.points.trainer import train_points

    return train_points(data, out, read_recipe(model, recipe, epochs), target, minutes, seed, overwrite, progress)


def check_budget(epochs: int | None, minutes: float | None) -> None:
    for option, value in (("--epochs", epochs), ("--minutes", minutes)):
        if value is not None and not 0 < value < float("inf"):
            raise MinimarketError(f"{option} is {value:g}. Give a number above 0.")


def list_models() -> list[dict[str, Any]]:
    """The `name` and number of `parameters` of each model that `train` takes."""
    from minimarket.models import registry

    counts = {name: registry.parameter_count(name) for name in registry.names()} | {spotter.NAME: spotter.PARAMETERS}
    return [{"name": name, "parameters": count} for name, count in counts.items()]
