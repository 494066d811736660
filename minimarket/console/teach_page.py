"""The Teach page's routes: which items a run lacks, and training it on the dataset and on corrected scenes."""

import re
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

from minimarket.console.dataset_cache import DatasetCache, item_stamp
from minimarket.console.dataset_page import item_lines
from minimarket.console.discovery import Places, is_labelled
from minimarket.console.integrity import Integrity
from minimarket.console.jobs import Jobs
from minimarket.console.replies import Flag, Text, chosen, reply
from minimarket.console.trainer import train_apart
from minimarket.console.wording import readable
from minimarket.core.errors import MinimarketError
from minimarket.core.files import visible_folders
from minimarket.pipeline import runs

_TEACHABLE = "spotter"
_OBSTACLES = ("unfinished", "unreadable", "damaged", "duplicate")
_MOST_CONFUSIONS = 20


def teach_routes(
    places: Places, dataset: DatasetCache, integrity: Integrity, jobs: Jobs, recipe: Path | None, seed: int
) -> APIRouter:
    routes = APIRouter(prefix="/api/teach")

    def labelled_scenes() -> list[Path]:
        return list(filter(is_labelled, visible_folders(places.labelled))) if places.labelled.is_dir() else []

    def obstacles() -> list[dict[str, Any]]:
        return [line for line in item_lines(dataset, integrity) if line["state"] in _OBSTACLES]

    @routes.get("")
    def overview() -> Response:
        (opened, problems), scenes = places.open_runs(), labelled_scenes()
        described = {name: _describe(run, dataset) for name, run in opened.items() if run.record.model == _TEACHABLE}
        items = [{"folder": folder, "name": readable(item.name)} for folder, item in dataset.read().items()]
        facts = {"items": items, "obstacles": obstacles(), "scenes": len(scenes), "problems": problems}
        return reply(facts | {"runs": described})

    @routes.post("/start")
    def start(run: Text, new: Flag = False, scenes: Flag = False) -> None:
        jobs.refuse_if_busy("teach")
        if not dataset.read():
            raise MinimarketError("The dataset has no items yet. Capture some first.")
        if in_the_way := obstacles():
            item = in_the_way[0]
            raise MinimarketError(f"{item['name']} is {item['state']}. Mend or remove it on the Dataset page first.")
        if scenes and not labelled_scenes():
            raise MinimarketError("There is no corrected scene yet. Save one on the Try it page first.")
        folder = _new_run(places.run_roots[0], run) if new else chosen(run, places.runs())
        arguments: dict[str, Any] = {"data": str(dataset.path), "out": str(folder), "model": _TEACHABLE}
        # A run keeps the settings that it began with.
        arguments |= {"seed": seed, "recipe": recipe and str(recipe)} if new else {"seed": _seed_of(folder)}
        arguments |= {"scenes": str(places.labelled)} if scenes else {}

        jobs.start(
            "teach", lambda job: train_apart(arguments, job.progress), {"run": readable(folder), "scenes": scenes}
        )

    return routes


def _seed_of(folder: Path) -> int:
    return runs.open_run(folder).record.seed


def _new_run(root: Path, name: str) -> Path:
    if not re.fullmatch(r"\w(?:[\w -]{0,58}\w)?", name := name.strip()):
        raise MinimarketError("Name the run with up to 60 letters, digits, spaces and hyphens.")
    if (root / name).exists():
        raise MinimarketError(f"There is a folder named {name} already. Choose another name.")
    return root / name


def _changed_at(item: Path) -> int:
    """In nanoseconds. An older version that is swapped back has an old record, but its folder has just been moved."""
    return max(*item_stamp(item)[-1:], item.lstat().st_ctime_ns, 0)


def _describe(run: runs.Run, dataset: DatasetCache) -> dict[str, Any]:
    known, taught_at = run.record.items, (run.folder / runs.RECORD).stat().st_mtime_ns
    lacking, changed = [], []
    for folder, item in dataset.read().items():
        if item.key not in known or not run.record.finished:
            lacking.append(folder)
        elif _changed_at(dataset.path / item.folder) > taught_at:
            changed.append(folder)
    confusions = [
        each | {key: readable(known.get(each[key], each[key])) for key in ("item", "taken_for")}
        for each in run.metrics.scores.get("confusions", [])[:_MOST_CONFUSIONS]
    ]
    facts = {"items": len(known), "finished": run.record.finished, "scenes": run.metrics.scores.get("scenes")}
    return facts | {"lacking": lacking, "changed": changed, "confusions": confusions}
