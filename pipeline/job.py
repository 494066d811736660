"""Chunk, compose, train and evaluate from one YAML file, skipping what is already done."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, read_json, stamp, visible, write_bytes, write_json
from minimarket.core.settings import Settings, read_settings
from minimarket.dataset.index import finished_listing
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.chunk import chunk, remove_other_chunks
from minimarket.pipeline.compose import compose
from minimarket.pipeline.evaluate import Evaluation, evaluate, read_labelled
from minimarket.pipeline.points.recipe import Aliens, ChunkPoints, Percent, Voxel, read_recipe
from minimarket.pipeline.runs import METRICS, Run
from minimarket.pipeline.segment import scene_paths
from minimarket.pipeline.spotter.training import recipe as spotter
from minimarket.pipeline.torchrun import refuse_torchrun
from minimarket.pipeline.train import train


class _Chunking(Settings):
    points: ChunkPoints = 2048
    samples: PositiveInt | None = None
    voxel: Voxel | None = None


class _Composing(Settings):
    samples: PositiveInt
    aliens: Aliens = 9
    negatives: Percent = 0


class _Training(Settings):
    model: str = "pointnet2"
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    recipe: dict[str, Any] | None = None


class Job(Settings):
    """Paths are relative to the file."""

    dataset: Path
    out: Path
    target: str | None = None
    seed: NonNegativeInt = 0
    chunk: _Chunking | None = None
    compose: _Composing | None = None
    train: _Training = _Training()
    scenes: list[Path] | None = None

    @field_validator("scenes", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given


@dataclass(frozen=True)
class Outcome:
    run: Run
    evaluation: Evaluation | None


def run_job(path: PathLike, *, overwrite: bool = False, workers: int = 1, progress: Progress = silent) -> Outcome:
    """Do the stages in a YAML file, with `workers` processes to chunk and compose.

    `overwrite` composes and trains afresh, as a file that no longer matches its run needs.
    """
    refuse_torchrun("`minimarket run`")
    path = Path(path)
    job = read_settings(path, Job)
    data, out = (path.parent / place.expanduser() for place in (job.dataset, job.out))

    # Nobody is watching, so whatever could stop a later stage is checked first.
    scenes = scene_paths(path.parent / scene.expanduser() for scene in job.scenes or [])
    for scene in scenes:
        read_labelled(scene)
    target = job.target
    if job.chunk or job.compose:
        if job.train.model == spotter.NAME:
            raise MinimarketError(f"{path}: spotter learns from whole views. Remove `chunk` and `compose`.")
        read_recipe(job.train.model, job.train.recipe, job.train.epochs, f"{path}: train.recipe")
        listing = finished_listing(data)
        names = {listed.key: listed.name for listed in listing.values()}
        target = choose_item(_needed(target, path), names, data)
        cut = job.chunk or _Chunking()
        chunk(listing, out / "chunks", **cut.model_dump(), seed=job.seed, workers=workers, progress=progress)
        remove_other_chunks(data := out / "chunks", names)
        if job.compose:
            settings: dict[str, Any] = {**job.compose.model_dump(), "workers": workers, "overwrite": overwrite}
            data = compose(
                data, out / "samples.h5", target=target, **settings, seed=job.seed, refresh=True, progress=progress
            ).file
    settings = job.train.model_dump()
    if job.train.model == spotter.NAME:
        settings["recipe"] = _spotter_recipe(job.train.recipe or {}, path.parent)
    run = train(data, out / "run", target=target, **settings, seed=job.seed, overwrite=overwrite, progress=progress)
    return Outcome(run, _evaluate(run, scenes, out / "evaluation.json", progress) if scenes else None)


def _needed(target: str | None, path: Path) -> str:
    if target is None:
        raise MinimarketError(f"{path}: has no `target`. Add the code or name of the item to find.")
    return target


def _spotter_recipe(recipe: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With its folders as seen from the file, and no target left over from an earlier version of the file."""
    places = {
        key: folder / Path(str(recipe[key])).expanduser() for key in ("backgrounds", "backbone") if recipe.get(key)
    }
    return {"target": None} | recipe | {key: str(place.resolve()) for key, place in places.items() if place.is_dir()}


def _evaluate(run: Run, scenes: list[Path], path: Path, progress: Progress) -> Evaluation:
    files = [run.folder / METRICS, *(file for scene in scenes for file in (scene, *visible(scene)))]
    inputs, scored = repr([stamp(str(file)) for file in files]).encode(), path.with_name(".scored")
    if path.is_file() and scored.is_file() and scored.read_bytes() == inputs:
        return read_json(path, Evaluation)
    scored.unlink(missing_ok=True)
    write_json(path, evaluation := evaluate(run.folder, scenes, progress=progress))
    write_bytes(scored, inputs)
    return evaluation
