"""How a point network is trained: its YAML recipe, with the user's changes laid over it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from minimarket import configs
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.settings import Settings, read_yaml, validate
from minimarket.models import registry

RECIPES = Path(configs.__file__).parent / "recipes"

ChunkPoints = Annotated[int, Field(ge=1, le=1_000_000)]
Voxel = Annotated[float, Field(ge=1e-5, le=0.1)]
Aliens = Annotated[int, Field(ge=0, le=1000)]
Percent = Annotated[float, Field(ge=0, le=100)]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
_Share = Annotated[float, Field(ge=0, lt=1)]


class Optimizer(Settings):
    name: Literal["adam", "adamw", "sgd", "muon"] = "adam"
    rate: PositiveFloat = 0.001
    """The highest learning rate of the schedule."""
    momentum: _Share = 0.9
    weight_decay: NonNegativeFloat = 1e-4
    clip: PositiveFloat | None = 1.0


class Schedule(Settings):
    name: Literal["cyclic", "step", "cosine"] = "cosine"
    low: NonNegativeFloat = 1e-4
    steps: PositiveInt = 2000
    """Cyclic: this many batches from `low` up to the rate, and as many down."""
    every: PositiveInt = 20
    factor: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Step: the rate is multiplied by this after `every` epochs."""
    warm_up: _Share = 0.1
    """Cosine: the share of training over which the rate first rises."""

    def rate(self, highest: float, step: int, epoch: int, share_done: float) -> float:
        if self.name == "cyclic":
            return self.low + (highest - self.low) * (1 - abs(step / self.steps % 2 - 1))
        if self.name == "step":
            return highest * self.factor ** (epoch // self.every)
        if share_done < self.warm_up:
            return highest * share_done / self.warm_up
        return highest * (1 + math.cos(math.pi * min(1, (share_done - self.warm_up) / (1 - self.warm_up)))) / 2


class LossTerms(Settings):
    focal: NonNegativeFloat | None = 1.0
    dice: bool = True
    cross_entropy: bool = False
    weighted: bool = False

    @model_validator(mode="after")
    def _has_a_term(self) -> "LossTerms":
        if self.focal is None and not self.dice and not self.cross_entropy:
            raise ValueError("has no term: turn on focal, dice or cross_entropy")
        return self


class Composing(Settings):
    """How samples are composed on the fly. `points` and `voxel` are for a dataset; chunks are already cut."""

    points: ChunkPoints = 2048
    voxel: Voxel | None = None
    aliens: Aliens = 9
    negatives: Percent = 10
    per_epoch: PositiveInt | None = None
    """By default, one sample for each of the target's training chunks or views."""
    validation: PositiveInt | None = None
    """By default, a quarter as many, from 16 to 400."""
    keep_test: bool = False
    """First set a fifth of each item's groups aside, which neither train nor choose the epoch."""
    light: Literal["all", "brightest"] = "all"

    def validation_count(self, per_epoch: int) -> int:
        return self.validation or min(max(per_epoch // 4, 16), 400)


class SceneCrops(Settings):
    """Samples that are crops of synthetic RGB-D frames, in place of floating chunks."""

    points: Annotated[int, Field(ge=16, le=100_000)] = 2048
    """A crop is this many voxels, the nearest to its centre."""
    voxel: Annotated[float, Field(ge=0.002, le=0.03)] = 0.007
    crops_per_scene: Annotated[int, Field(ge=1, le=1000)] = 24
    views: Annotated[int, Field(ge=1, le=10_000)] = 128
    """The most cut-outs of each item."""
    distractors: Annotated[int, Field(ge=8, le=100_000)] = 600
    """How many made-up products, and as many surfaces, the scenes also hold."""


class Inputs(Settings):
    """What the network is shown of a sample, and later of a scene."""

    color: bool = True
    smooth: bool = False


class Recipe(Settings):
    model: str
    epochs: PositiveInt = 50
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 2
    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    loss: LossTerms = LossTerms()
    samples: Composing = Composing()
    scene_samples: SceneCrops | None = None
    inputs: Inputs = Inputs()
    precision: Precision = "auto"
    deterministic: bool = False
    """On a GPU, add in a fixed order, so that a training repeats and resumes to the same bits."""
    network: dict[str, Any] = Field(default_factory=dict)


def shipped_recipe(recipe: PathLike | Mapping[str, Any] | None) -> PathLike | Mapping[str, Any] | None:
    """The file of the recipe that ships under this name, unless the user has such a file. Others pass through."""
    if recipe is None or isinstance(recipe, Mapping) or Path(recipe).exists():
        return recipe
    return next((file for file in RECIPES.iterdir() if file.stem == str(recipe)), recipe)


def laid_over(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Recipes as one. A later one's keys win, within sections such as `optimizer` too."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if both else value
    return merged


def read_recipe(
    model: str | None, changes: PathLike | Mapping[str, Any] | None, epochs: int | None, source: object = "the recipe"
) -> Recipe:
    """A network's own recipe with `changes` laid over it, and every default filled in."""
    if changes is not None and not isinstance(changes, Mapping):
        source, changes = changes, read_yaml(Path(changes))
    given = dict(changes or {})
    name = str(model or given.get("model") or "pointnet2")
    if given.setdefault("model", name) != name:
        raise MinimarketError(f"{source}: is for {given['model']}, and --model is {name}. Leave one of them out.")
    if name not in registry.names():
        raise MinimarketError(f"There is no point network called {name!r}. `minimarket models` lists them.")
    own = RECIPES / f"{name}.yaml"
    merged = laid_over(read_yaml(own) if own.is_file() else {}, given, {"epochs": epochs} if epochs else {})
    recipe = validate(Recipe, merged, source)
    try:
        return recipe.model_copy(update={"network": registry.settings(name, recipe.network)})
    except ValueError as error:
        raise MinimarketError(f"{source}: {error}") from None
