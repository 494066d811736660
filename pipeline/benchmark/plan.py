"""What a benchmark trains: its YAML file and a size, unrolled into a recipe for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from minimarket import configs
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, visible
from minimarket.core.settings import Settings, read_settings, validate
from minimarket.pipeline.points.recipe import Composing, Recipe, laid_over, read_recipe

BENCHMARKS = Path(configs.__file__).parent / "benchmarks"
FULL, REDUCED = "full", "reduced"
COLORS = "colour-classifier"
"""The name of the baseline's row."""

_REDUCED_FILE = BENCHMARKS / "reduced.size.yaml"
_SHARED = {"points", "voxel", "aliens", "negatives", "keep_test"}
_Changes = dict[str, Any]
_Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Published(Settings):
    """A row of the paper's tables."""

    parameters: PositiveFloat
    """In millions."""
    epoch_seconds: PositiveFloat
    miou: PositiveFloat
    best_epoch: PositiveInt
    epochs: PositiveInt
    seconds_per_million: PositiveFloat | None = None


class Benchmark(Settings):
    title: str
    networks: Annotated[list[str], Field(min_length=1)]
    recipe: _Changes = Field(default_factory=dict)
    """Laid over each network's own."""
    variants: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")], _Changes | None] = Field(
        default_factory=dict
    )
    """Each network is trained once for each of these, which are laid over everything else."""
    reduced: _Changes = Field(default_factory=dict)
    """Laid over the reduced size, where that would not ask this benchmark's question."""
    test_samples: _Count = 1000
    paper: dict[str, Published] = Field(default_factory=dict)


class Size(Settings):
    recipe: _Changes = Field(default_factory=dict)
    networks: dict[str, _Changes] = Field(default_factory=dict)
    test_samples: _Count | None = None


@dataclass(frozen=True)
class Entry:
    """A row to train."""

    name: str
    variant: str
    recipe: Recipe


@dataclass(frozen=True)
class Plan:
    name: str
    size: str
    benchmark: Benchmark
    baseline: Recipe
    """What all rows share. The colour classifier learns from its samples."""
    test_samples: int
    entries: list[Entry]

    @property
    def shared(self) -> dict[str, Any]:
        return self.baseline.samples.model_dump(include=_SHARED)


def benchmark_names() -> list[str]:
    return [file.stem for file in visible(BENCHMARKS, ".yaml") if file != _REDUCED_FILE]


def read_plan(name: PathLike, size: PathLike, networks: Sequence[str] | None, epochs: int | None) -> Plan:
    """`name` is a benchmark that ships or a file, and `size` is full, reduced or a file."""
    path = BENCHMARKS / f"{name}.yaml" if name in benchmark_names() else Path(name)
    if not path.is_file():
        raise MinimarketError(f"{name}: is no benchmark. Give a YAML file, or one of {', '.join(benchmark_names())}.")
    if size not in (FULL, REDUCED) and not Path(size).is_file():
        raise MinimarketError(f"--size is {size}. Give {FULL}, {REDUCED} or a YAML file.")
    benchmark, source = read_settings(path, Benchmark), str(path) if size == FULL else f"{path} at --size {size}"
    scale = Size() if size == FULL else read_settings(_REDUCED_FILE if size == REDUCED else Path(size), Size)
    common = laid_over(benchmark.recipe, scale.recipe)
    last = laid_over(benchmark.reduced if size == REDUCED else {}, {"samples": {"keep_test": True}})
    baseline = validate(Recipe, laid_over(common, last, {"model": COLORS}), source)

    entries = []
    for model in dict.fromkeys(networks or benchmark.networks):
        for variant, changes in (benchmark.variants or {"": None}).items():
            layers = laid_over(common, scale.networks.get(model, {}), last, changes or {})
            entry = Entry(f"{model}-{variant}".rstrip("-"), variant, read_recipe(model, layers, epochs, source))
            _check_shared(entry, baseline.samples, source)
            entries.append(entry)
    return Plan(path.stem, Path(size).stem, benchmark, baseline, scale.test_samples or benchmark.test_samples, entries)


def _check_shared(entry: Entry, shared: Composing, source: str) -> None:
    if own := sorted(key for key in _SHARED if getattr(entry.recipe.samples, key) != getattr(shared, key)):
        raise MinimarketError(
            f"{source}: {entry.name} has its own samples.{own[0]}, but all rows are scored on the same samples. "
            "Set it in the `recipe` that they share."
        )
