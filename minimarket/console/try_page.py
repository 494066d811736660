"""The Try it page's routes: see what a run finds, correct it, and keep it as a labelled scene."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body, Response
from pydantic import Field

from minimarket.console.annotation import Annotation, Sheet
from minimarket.console.corrections import IGNORED, Corrections
from minimarket.console.dataset_cache import DatasetCache
from minimarket.console.discovery import Places, is_labelled
from minimarket.console.jobs import Job, Jobs
from minimarket.console.replies import Flag, Number, Text, chosen, jpeg, reply
from minimarket.console.stream import SIMULATED, Stream, cameras, simulated_results
from minimarket.console.wording import counted, in_words
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.frame import Frame
from minimarket.core.scene import Scene, read_scene
from minimarket.dataset.index import stamp
from minimarket.following import follow
from minimarket.pipeline import runs
from minimarket.pipeline.evaluate import score_result
from minimarket.pipeline.finder import Finder, load_run
from minimarket.pipeline.result import Result

_Pixel = Annotated[int, Field(ge=-50_000, le=50_000)]
Place = Annotated[tuple[_Pixel, _Pixel], Body()]
Discard = Annotated[int | None, Body(embed=True)]


class LoadedRuns:
    """The run in use. While it is being taught, it goes on as it was."""

    def __init__(self, places: Places) -> None:
        self._places, self._lock = places, threading.Lock()
        self._loaded: tuple[Path, list[int], Finder] | None = None

    def get(self, name: str) -> Finder:
        folder = chosen(name, self._places.runs())
        with self._lock:
            changed, loaded = stamp(str(folder / runs.RECORD)), self._loaded
            if not loaded or loaded[0] != folder or (loaded[1] != changed and runs.open_run(folder).record.finished):
                loaded = self._loaded = folder, changed, load_run(folder)
            return loaded[2]

    def outline(self, name: str, frame: Frame) -> np.ndarray:
        outline = getattr(self.get(name), "outline", None)
        return outline(frame) if outline else np.empty(0)


def try_routes(
    places: Places,
    rig: PathLike,
    dataset: DatasetCache,
    loaded: LoadedRuns,
    annotation: Annotation,
    jobs: Jobs,
    mesh_of: Callable[[str], Path | None],
    seed: int,
) -> APIRouter:
    routes, stream = APIRouter(prefix="/api/try"), Stream()

    def item_names() -> dict[str, str]:
        """What an instance may be called, as of now."""
        known = {key: name for run in places.open_runs()[0].values() for key, name in run.record.items.items()}
        return known | dataset.names()

    def as_item(code: str) -> str:
        if code != IGNORED and code not in annotation.names() and code not in item_names():
            raise MinimarketError("Choose which item it is. One that is not listed has to be captured first.")
        return code

    def stop_camera() -> None:
        if (job := jobs.rival("follow")) and job.kind == "follow":
            job.stop()

    @routes.get("")
    def choices() -> Response:
        opened, problems = places.open_runs()
        listed = {
            name: {"model": run.record.model, "items": len(run.record.items), "finished": run.record.finished}
            for name, run in opened.items()
        }
        scenes, sources = {name: is_labelled(path) for name, path in places.scenes().items()}, {}
        try:
            sources = cameras(rig)
        except MinimarketError as error:
            problems.append(in_words(error))
        return reply(
            {"runs": listed, "problems": problems, "scenes": scenes, "cameras": sources, "names": item_names()}
        )

    @routes.get("/sheet")
    def sheet() -> Response:
        return reply(annotation.summary())

    @routes.get("/image")
    def image(sheet: int) -> Response:
        return jpeg(annotation.image(sheet), 92)

    @routes.post("/open")
    def open_scene(run: Text, scene: Text, afresh: Flag = False, discard: Discard = None) -> Response:
        """A labelled scene opens with its own labels, unless the run's result is asked for `afresh`."""
        path = chosen(scene, places.scenes())
        annotation.ask_if_unsaved(discard)
        framed, finder = _as_frame(read_scene(path)), loaded.get(run) if run else None
        result, has_labels = finder and finder.label(framed), framed.labels is not None
        opened = Sheet(name=framed.name, run=run, source=scene, origin="labels", labelled=has_labels)
        opened.names = {code: code for code in framed.items.values()} | dict(finder.names if finder else {})
        opened.saved_as = path.name if path.parent.resolve() == places.labelled.resolve() else None
        opened.remark = _score(result, finder) if result and finder and has_labels else ""
        if result and (afresh or not has_labels):
            opened.origin = "run"
            annotation.show_result(result, opened, discard)
        else:
            annotation.show_labels(framed, opened, discard)
        stop_camera()
        return sheet()

    @routes.post("/follow")
    def follow_camera(run: Text, camera: Text, discard: Discard = None) -> None:
        nonlocal stream
        if camera not in cameras(rig) or not run:
            raise MinimarketError("A camera needs a run to find the items. Choose one, or teach one on the Teach page.")
        jobs.refuse_if_busy("follow")
        annotation.ask_if_unsaved(discard)
        finder = loaded.get(run)
        annotation.close(discard)
        own = stream = Stream()

        def work(job: Job) -> None:
            simulated = simulated_results(finder, dataset, mesh_of, job, seed)
            try:
                own.watch(simulated if camera == SIMULATED else follow(finder, camera), job)
            finally:  # The camera failed, timed out or gave way. What it last showed can still be corrected.
                if own is stream and annotation.status() is None and (last := own.sent()):
                    with suppress(MinimarketError):
                        keep(last, job)

        jobs.start("follow", work, {"run": run, "source": camera})

    def keep(result: Result, job: Job) -> None:
        run, source = job.about["run"], job.about["source"]
        name = f"{source.partition(':')[0]}-{datetime.now():%Y%m%d-%H%M%S}"
        frozen = Sheet(name=name, run=run, source=source, origin="run")
        frozen.names = {each.code: each.name for each in result.things}
        annotation.show_result(result, frozen)

    @routes.get("/frame")
    def frame(after: int = 0) -> Response:
        if (newest := stream.newest(after)) is None:
            return Response(status_code=204)
        return Response(newest[1], 200, {"Cache-Control": "no-store", "X-Frame": str(newest[0])}, "image/jpeg")

    @routes.post("/freeze")
    def freeze(frame: Number) -> Response:
        if (job := jobs.last.get("follow")) is None or (result := stream.sent(frame)) is None:
            raise MinimarketError("That frame has gone by. Press Freeze again.")
        keep(result, job)
        job.stop()
        return sheet()

    def edit(number: int, edit_id: str, change: Callable[[Corrections], int | None]) -> Response:
        added = annotation.edit(number, edit_id, change)
        return reply((annotation.summary() or {}) | {"added": added})

    @routes.post("/add")
    def add(sheet: Number, code: Text, start: Place, end: Place, edit_id: Text = "") -> Response:
        return edit(sheet, edit_id, lambda corrections: corrections.add(as_item(code), start, end))

    @routes.post("/rename")
    def rename(sheet: Number, label: Number, code: Text, edit_id: Text = "") -> Response:
        return edit(sheet, edit_id, lambda corrections: corrections.rename(label, as_item(code)))

    @routes.post("/remove")
    def remove(sheet: Number, label: Number, edit_id: Text = "") -> Response:
        return edit(sheet, edit_id, lambda corrections: corrections.remove(label))

    @routes.post("/join")
    def join(sheet: Number, label: Number, other: Number, edit_id: Text = "") -> Response:
        return edit(sheet, edit_id, lambda corrections: corrections.join(label, other))

    @routes.post("/paint")
    def paint(
        sheet: Number,
        label: Number,
        stroke: Annotated[list[tuple[_Pixel, _Pixel]], Body(min_length=1)],
        radius: Annotated[int, Body(ge=1, le=1000)],
        erase: Flag,
        edit_id: Text = "",
    ) -> Response:
        return edit(sheet, edit_id, lambda corrections: corrections.paint(label, stroke, radius, erase))

    @routes.post("/undo")
    def undo(sheet: Number, edit_id: Text = "") -> Response:
        return edit(sheet, edit_id, Corrections.undo)

    @routes.post("/redo")
    def redo(sheet: Number, edit_id: Text = "") -> Response:
        return edit(sheet, edit_id, Corrections.redo)

    @routes.post("/save")
    def save(sheet: Number, name: Text, replace: Flag = False) -> Response:
        annotation.save(sheet, name, replace)
        return reply(annotation.summary())

    return routes


def _as_frame(scene: Scene) -> Scene:
    """Labels are kept as an image, so a cloud is first turned back into the frame that its camera saw."""
    if isinstance(scene.data, Frame):
        return scene
    from minimarket.core.reproject import framed

    if scene.data.colors is None or (seen := framed(scene.data)) is None:
        raise MinimarketError(f"{scene.name}: has no colour, or too few points to show anything. Choose another scene.")
    return Scene(scene.name, seen.frame)


def _score(result: Result, finder: Finder) -> str:
    present = score_result(result, finder.names).present
    copies, matched = sum(each.copies for each in present), sum(each.matched for each in present)
    return f"Of the {counted(copies, 'labelled item')} here that it knows, the run finds {matched:,}."
