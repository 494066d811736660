"""Train `spotter`: study each item that is new or changed, and write what the run then knows."""

import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from minimarket.core.errors import Progress
from minimarket.core.files import PathLike, checksum, write_bytes, write_json
from minimarket.dataset.item import Item, finished_items
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.runs import Run, RunRecord, is_run, open_run, training_run
from minimarket.pipeline.spotter import format_1
from minimarket.pipeline.spotter.catalogue import MANIFEST, Entry, Manifest, read_manifest
from minimarket.pipeline.spotter.config import SpotterConfig
from minimarket.pipeline.spotter.gallery import versioned, write_gallery
from minimarket.pipeline.spotter.projection import PROJECTION, read_projection
from minimarket.pipeline.spotter.runtime import BACKBONE, SHIPPED_SEGMENTER, open_backbone
from minimarket.pipeline.spotter.training.changes import is_sound, plan_changes
from minimarket.pipeline.spotter.training.corrections import learn_corrections, read_corrected
from minimarket.pipeline.spotter.training.foundation import lay_foundation, published_backbone
from minimarket.pipeline.spotter.training.recipe import NAME, Recipe, read_recipe
from minimarket.pipeline.spotter.training.surfaces import item_surfaces
from minimarket.pipeline.spotter.training.templates import build_gallery
from minimarket.pipeline.spotter.training.validate import scores_of, validated
from minimarket.pipeline.synth import textures

_FEWEST_TEMPLATES = 60
_TUNING_SHARE = 0.6
"""Of a limit on time, if the segmenter is tuned."""
_VERSIONED = ("gallery-*", "segmenter-*", "negatives-*", "distractors-*", *format_1.FILES)


@dataclass(frozen=True)
class Request:
    """What `train` was asked, besides the recipe."""

    data: PathLike
    forget: Sequence[str]
    scenes: PathLike | None
    minutes: float | None
    seed: int
    progress: Progress


def train_spotter(
    request: Request,
    out: PathLike,
    changes: PathLike | Mapping[str, Any] | None,
    options: Mapping[str, Any],
    overwrite: bool,
) -> Run:
    """Learn every item of the data. A run that is already in `out` keeps what it knows and learns the rest."""
    deadline = time.monotonic() + 60 * (request.minutes or np.inf)
    # Whatever can fail for a reason outside the run is tried before the run is touched.
    items, corrected = finished_items(request.data), read_corrected(request.scenes)
    before = open_run(out) if is_run(Path(out)) and not overwrite else None
    recipe = read_recipe(changes, _earlier_settings(before), **options)
    if recipe.target is not None and before is None:
        choose_item(recipe.target, {item.key: item.name for item in items}, request.data)
    published = None if before and (before.folder / f"{BACKBONE}.onnx").is_file() else published_backbone(recipe)
    workplace = textures.workplace_photos(Path(recipe.backgrounds)) if recipe.backgrounds else []
    settings = recipe.model_dump() | {"backgrounds": None}  # A path would say where its maker keeps things.

    wanted = RunRecord(model=NAME, items={}, seed=request.seed, settings=settings)
    with training_run(out, wanted, overwrite, extend=True) as run:
        lay_foundation(run, recipe, published, request.progress)
        old = read_manifest(run.folder) if (run.folder / MANIFEST).is_file() else _first_manifest(run)
        kept, new, renamed, changed = plan_changes(old.items, items, request.data, request.forget, recipe, run.folder)
        names = {entry.code: entry.name for entry in (*kept, *(entry for entry, _ in new))}
        target = recipe.target and choose_item(renamed.get(recipe.target, recipe.target), names, request.data)

        studying = (
            deadline - (deadline - time.monotonic()) * _TUNING_SHARE if recipe.tuning and request.minutes else deadline
        )
        entries = {entry.code: entry for entry in (*kept, *_studied(run, new, studying, request.progress))}
        order = [key for key in dict.fromkeys([*(entry.code for entry in old.items), *entries]) if key in entries]
        manifest = replace(old, items=[entries[key] for key in order], target=target)
        if all(any(entry.effort) for entry in manifest.items):
            manifest.distractors = None
        manifest = _with_segmenter(run, manifest, recipe, items, workplace, deadline, request.progress)
        manifest = validated(run.folder, manifest, [entry.code for entry, _ in new], request.progress)
        manifest, taught = learn_corrections(run.folder, manifest, corrected, request.progress)
        scores = scores_of(manifest) | {"changes": changed} | ({"scenes": taught} if taught else {})
        if request.minutes:
            scores["limited_to_minutes"] = request.minutes
        _commit(run, manifest, settings | {"target": target}, scores)
    return run


def _earlier_settings(before: Run | None) -> dict[str, Any]:
    if before is None or before.record.model != NAME:
        return {}
    # The amounts in a format 1 recipe were for another method.
    keys = ("backbone", "target") if format_1.is_format_1(before.folder) else Recipe.model_fields
    return {key: value for key, value in before.record.settings.items() if key in keys}


def _first_manifest(run: Run) -> Manifest:
    """Empty or, for a format 1 run, with the galleries that can be made of what it holds."""
    manifest = Manifest(config=SpotterConfig().model_dump())
    if not format_1.is_format_1(run.folder):
        return manifest
    return format_1.write_migrated(run, manifest, run.folder)


def _studied(run: Run, new: Sequence[tuple[Entry, Item]], deadline: float, progress: Progress) -> list[Entry]:
    """Write each one's gallery, unless a stopped training has. Short of time, they get fewer templates."""
    if not new:
        return []
    backbone, projection = open_backbone(run.folder), read_projection(run.folder / PROJECTION)
    entries, seconds_a_template = [], 0.0
    for done, (entry, item) in enumerate(new):
        progress("Studying the items", done, len(new))
        (views, count), start = entry.effort, time.monotonic()
        if seconds_a_template:
            affordable = (deadline - start) / (len(new) - done) / seconds_a_template
            count = int(min(count, max(affordable, _FEWEST_TEMPLATES)))
        name = versioned("gallery", entry.code, entry.source, views, count)
        if not is_sound(run.folder / name):
            seed = run.record.seed, zlib.crc32(entry.code.encode())
            surfaces, shape = item_surfaces(item, views, seed)
            patches = SpotterConfig().crop_patches
            write_gallery(run.folder / name, build_gallery(surfaces, shape, count, backbone, projection, patches, seed))
            seconds_a_template = (time.monotonic() - start) / count
        entries.append(replace(entry, gallery=name, effort=(views, count)))
    progress("Studying the items", len(new), len(new))
    return entries


def _with_segmenter(
    run: Run,
    manifest: Manifest,
    recipe: Recipe,
    items: Sequence[Item],
    workplace: Sequence[np.ndarray],
    deadline: float,
    progress: Progress,
) -> Manifest:
    """The run keeps the segmenter that it has, unless it is asked for another tuning."""
    amount = repr(recipe.tuning) if recipe.tuning else ""
    tuning = f"{amount} {checksum(b''.join(photo.tobytes() for photo in workplace))[:16]}" if workplace else amount
    if (run.folder / manifest.segmenter).is_file() and manifest.tuning.startswith(tuning):
        return manifest
    name = versioned("segmenter", tuning, run.record.seed, suffix=".onnx")
    if recipe.tuning:
        from minimarket.pipeline.spotter.training.segmenter import tune_on_items

        tune_on_items(run.folder / name, items, workplace, *recipe.tuning, run.record.seed, deadline, progress)
    else:
        write_bytes(run.folder / name, SHIPPED_SEGMENTER.read_bytes())
    return replace(manifest, segmenter=name, tuning=tuning)


def _commit(run: Run, manifest: Manifest, settings: dict[str, Any], scores: dict[str, Any]) -> None:
    """The manifest is replaced in one step, and only then do the files go that it no longer names."""
    write_json(run.folder / MANIFEST, manifest)
    simulated = [entry.simulated for entry in manifest.items]
    run.record.items, run.record.settings = {entry.code: entry.name for entry in manifest.items}, settings
    run.record.data = checksum(repr(sorted((entry.code, entry.source) for entry in manifest.items)).encode())
    run.record.simulated = True if any(simulated) else None if None in simulated else False
    if "named_rightly" in scores and any(scores["changes"][kind] for kind in ("added", "replaced")):
        run.log(len(run.metrics.history), items=len(manifest.items), named_rightly=scores["named_rightly"])
    run.finish(scores)
    for file in {
        file for pattern in _VERSIONED for file in run.folder.glob(pattern) if file.suffix in (".onnx", ".safetensors")
    }:
        if file.name not in manifest.files():
            file.unlink()
