"""The Try it page: see what a run finds, correct it, and keep it as a labelled scene."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Response
from pydantic import Field

from minimarket.console.correcting import Corrections, Mark
from minimarket.console.finding import find_runs, find_scenes
from minimarket.console.jobs import Job, Jobs
from minimarket.console.replies import jpeg, reply
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.frame import Frame
from minimarket.core.scene import Scene, read_scene
from minimarket.following import CAMERA, follow
from minimarket.pipeline import runs
from minimarket.pipeline.drawing import label_color
from minimarket.pipeline.evaluate import score_result
from minimarket.pipeline.finder import Finder, load_run
from minimarket.pipeline.result import Result
from minimarket.rig.config import read_rig

FOLLOW_SECONDS = 600

Text = Annotated[str, Body(embed=True, max_length=4096)]
Number = Annotated[int, Body(embed=True)]
_Pixel = Annotated[int, Field(ge=-50_000, le=50_000)]
Place = Annotated[tuple[_Pixel, _Pixel], Body()]


@dataclass(frozen=True)
class Places:
    """Where runs and scenes are looked for, and where labelled scenes go."""

    dataset: Path
    runs: Sequence[Path]
    scenes: Sequence[Path]
    labelled: Path


@dataclass
class _Sheet:
    number: int
    name: str
    corrections: Corrections
    items: Mapping[str, str]
    """What a thing may be called: keys and names."""
    remark: str
    unsaved: bool = False

    def summary(self) -> dict[str, Any]:
        corrections = self.corrections
        things = [
            vars(mark) | {"label": label, "color": label_color(label), "outlines": corrections.outlines(label)}
            for label, mark in corrections.marks.items()
        ]
        height, width = corrections.labels.shape
        shown = {"things": things, "width": width, "height": height, "can_undo": corrections.can_undo}
        return vars(self) | shown | {"corrections": None}

    def item(self, code: str) -> str:
        if code not in self.items:
            raise MinimarketError("Choose which item it is. One that is not listed has to be captured first.")
        return code


class Easel:
    """The one scene that is being corrected. It outlives a reload of the page."""

    def __init__(self, dataset_names: Callable[[], Mapping[str, str]]) -> None:
        self._dataset_names, self._lock = dataset_names, threading.Lock()
        self._numbers = itertools.count(time.time_ns() // 1_000_000)
        self.sheet: _Sheet | None = None

    def show_result(self, result: Result, finder: Finder) -> None:
        scene, remark = result.scene, ""
        if scene.labels is not None and (present := score_result(result, finder.names).present):
            iou = np.mean([sighting.iou for sighting in present])
            remark = f"Against the scene's own labels, the run has an IoU of {iou:.2f}."
        marks = {thing.label: Mark(thing.code, thing.score) for thing in result.things}
        self._show(scene, result.labels, marks, remark, finder)

    def show_own_labels(self, scene: Scene) -> None:
        labels = np.zeros(len(scene.cloud), np.uint16) if scene.labels is None else scene.labels
        marks = {label: Mark(code) for label, code in scene.items.items() if label and (labels == label).any()}
        self._show(scene, labels, marks, "", None)

    @contextmanager
    def editing(self, number: int) -> Iterator[_Sheet]:
        with self._lock:
            if self.sheet is None or self.sheet.number != number:
                raise MinimarketError("Another tab has opened another scene. Reload this page.")
            yield self.sheet

    def _show(
        self, scene: Scene, labels: np.ndarray, marks: dict[int, Mark], remark: str, finder: Finder | None
    ) -> None:
        assert isinstance(scene.data, Frame)
        corrections = Corrections(scene.data, labels, marks, getattr(finder, "outline", None))
        items = {code: code for code in scene.items.values()} | dict(finder.names if finder else {})
        with self._lock:
            self.sheet = _Sheet(
                next(self._numbers), scene.name, corrections, {**items, **self._dataset_names()}, remark
            )


def try_routes(places: Places, rig: PathLike, easel: Easel, jobs: Jobs, seed: int) -> APIRouter:
    routes = APIRouter(prefix="/api/try")

    def all_scenes() -> dict[str, Path]:
        return find_scenes([places.labelled, *places.scenes], places.dataset)

    def chosen_run(name: str) -> Finder:
        folder = _chosen(name, find_runs(places.runs, places.dataset))
        return _loaded(folder, (folder / runs.RECORD).stat().st_mtime_ns)

    @routes.get("")
    def choices() -> Response:
        listed = {}
        for name, folder in find_runs(places.runs, places.dataset).items():
            with suppress(MinimarketError, OSError):
                record = runs.open_run(folder).record
                listed[name] = {"model": record.model, "items": len(record.items), "finished": record.finished}
        return reply({"runs": listed, "scenes": list(all_scenes()), "cameras": _cameras(rig), "places": places})

    @routes.get("/sheet")
    def sheet() -> Response:
        return reply(easel.sheet and easel.sheet.summary())

    @routes.get("/picture")
    def picture(sheet: int) -> Response:
        with easel.editing(sheet) as shown:
            return jpeg(shown.corrections.frame.color, 92)

    @routes.post("/open")
    def open_scene(run: Text, scene: Text) -> Response:
        framed = _as_frame(read_scene(_chosen(scene, all_scenes())))
        if run:
            finder = chosen_run(run)
            easel.show_result(finder.label(framed), finder)
        else:
            easel.show_own_labels(framed)
        return sheet()

    @routes.post("/follow")
    def follow_camera(run: Text, camera: Text) -> None:
        if camera not in _cameras(rig) or not run:
            raise MinimarketError("Choose a run and a camera from the lists.")
        jobs.start("follow", lambda job: _follow(chosen_run(run), camera, easel, job, seed))

    def edit(number: int, change: Callable[[_Sheet], int | None]) -> Response:
        with easel.editing(number) as shown:
            chosen, shown.unsaved = change(shown), True
            return reply(shown.summary() | {"chosen": chosen})

    @routes.post("/add")
    def add(sheet: Number, code: Text, start: Place, end: Place) -> Response:
        return edit(sheet, lambda shown: shown.corrections.add(shown.item(code), start, end))

    @routes.post("/rename")
    def rename(sheet: Number, label: Number, code: Text) -> Response:
        return edit(sheet, lambda shown: shown.corrections.rename(label, shown.item(code)))

    @routes.post("/remove")
    def remove(sheet: Number, label: Number) -> Response:
        return edit(sheet, lambda shown: shown.corrections.remove(label))

    @routes.post("/join")
    def join(sheet: Number, label: Number, other: Number) -> Response:
        return edit(sheet, lambda shown: shown.corrections.join(label, other))

    @routes.post("/paint")
    def paint(
        sheet: Number,
        label: Number,
        stroke: Annotated[list[tuple[_Pixel, _Pixel]], Body(min_length=1)],
        radius: Annotated[int, Body(ge=1, le=1000)],
        erase: Annotated[bool, Body()],
    ) -> Response:
        return edit(sheet, lambda shown: shown.corrections.paint(label, stroke, radius, erase))

    @routes.post("/undo")
    def undo(sheet: Number) -> Response:
        return edit(sheet, lambda shown: shown.corrections.undo())

    @routes.post("/save")
    def save(sheet: Number, name: Text) -> Response:
        if not re.fullmatch(r"\w(?:[\w .()-]{0,58}[\w)])?", name := name.strip()):
            raise MinimarketError("Name the scene with up to 60 letters, digits, spaces and hyphens.")
        with easel.editing(sheet) as shown:
            shown.corrections.save(places.labelled / name)
            shown.unsaved = False
            return reply(shown.summary() | {"saved": places.labelled / name})

    return routes


def _chosen(name: str, listed: Mapping[str, Path]) -> Path:
    if name not in listed:
        raise MinimarketError(f"{name}: is not in the list any more. Reload the page, and choose again.")
    return listed[name]


@lru_cache(maxsize=1)
def _loaded(folder: Path, changed: int) -> Finder:
    return load_run(folder)


def _as_frame(scene: Scene) -> Scene:
    """Labels are kept as a picture, so a cloud is first turned back into the frame that its camera saw."""
    if isinstance(scene.data, Frame):
        return scene
    from minimarket.core.reproject import framed

    if scene.data.colors is None or (seen := framed(scene.data)) is None:
        raise MinimarketError(f"{scene.name}: has no colour, or too few points to show anything. Choose another scene.")
    return Scene(scene.name, seen.frame)


_SIMULATED = "simulated"


def _cameras(rig: PathLike) -> dict[str, str]:
    """Sources of frames, and what the page calls them."""
    config = read_rig(rig)
    own = {f"{CAMERA}:{each.serial}": f'Camera "{each.name}"' for each in config.cameras if each.driver == "realsense"}
    return own or {CAMERA: "The camera that is plugged in"} | (
        {_SIMULATED: "A simulated camera"} if config.simulated else {}
    )


def _follow(finder: Finder, source: str, easel: Easel, job: Job, seed: int) -> None:
    """The frame on show when it ends is the one to correct."""
    last, end = None, time.monotonic() + FOLLOW_SECONDS
    results = _simulated(finder, job, seed) if source == _SIMULATED else follow(finder, source)
    try:
        with closing(results):
            for last in results:
                job.live.show(CAMERA, last.picture(), width=960)
                job.rest(0)
                if time.monotonic() > end:
                    break
    finally:
        if last:
            name = f"{source.partition(':')[0]}-{datetime.now():%Y%m%d-%H%M%S}"
            easel.show_result(Result(Scene(name, last.scene.data), last.labels, last.things), finder)


def _simulated(finder: Finder, job: Job, seed: int) -> Generator[Result, None, None]:
    from minimarket.core.code import as_code
    from minimarket.rig.sim.scenes import make_scene

    for number in itertools.count(seed):
        yield finder.label(make_scene(filter(as_code, finder.names), number))
        job.rest(2)
