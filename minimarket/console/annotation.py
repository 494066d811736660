"""The one scene that is being corrected. Every tab shows it, and it outlives a reload and a restart."""

import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from minimarket.console.corrections import IGNORED, Corrections, Mark
from minimarket.console.replies import Question
from minimarket.console.store import Store, new_number
from minimarket.console.wording import readable
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.core.scene import Scene, read_scene, write_scene
from minimarket.pipeline.detection import BOX_EDGES, Detection
from minimarket.pipeline.drawing import label_color
from minimarket.pipeline.result import Result

Outliner = Callable[[str, Frame], np.ndarray]
"""Given a run's name, numbers every instance in a frame, known or not."""

_NEAREST_CORNER = 0.02
"""Metres."""
_EDITS_REMEMBERED = 50


class Sheet(msgspec.Struct, kw_only=True):
    """All of an open scene but its pixels."""

    number: int = msgspec.field(default_factory=new_number)
    version: int = 0
    name: str
    run: str
    source: str
    """The scene or the camera, as the page's list names it."""
    origin: Literal["run", "labels"]
    marks: dict[int, Mark] = {}
    names: dict[str, str] = {}
    """Of the run's items and the scene's, which the dataset may lack."""
    remark: str = ""
    labelled: bool = False
    """Whether the source has labels of its own."""
    saved_as: str | None = None
    """Its name among the labelled scenes."""
    unsaved: bool = False
    edits: list[str] = []
    """The ids of the last changes. A page that got no answer sends its change again."""


class Annotation:
    def __init__(self, store: Store, labelled: Path, outliner: Outliner) -> None:
        self._store, self._labelled, self._outliner, self._lock = store, labelled, outliner, threading.RLock()
        self._drafts = store.folder / "scene"
        self._open: tuple[Sheet, Corrections] | None = None
        if sheet := store.read("scene", Sheet | None, None):
            with suppress(MinimarketError, OSError, ValueError, KeyError):
                frame = read_scene(self._drafts / str(sheet.number)).data
                with np.load(self._labels_file(sheet)) as arrays:
                    self._open = sheet, self._corrections(sheet, frame, arrays["labels"])

    def status(self) -> dict[str, Any] | None:
        """Enough for a page to know whether it shows the latest."""
        if (opened := self._open) is None:
            return None
        return {"number": opened[0].number, "version": opened[0].version, "unsaved": opened[0].unsaved}

    def summary(self) -> dict[str, Any] | None:
        with self._lock:
            if self._open is None:
                return None
            sheet, corrections = self._open
            instances = [
                {"label": label, "color": label_color(label), "outlines": corrections.outlines(label)}
                | {"code": mark.code, "score": mark.score, "box": mark.box}
                for label, mark in corrections.marks.items()
            ]
            height, width = corrections.labels.shape
            shown = {"instances": instances, "width": width, "height": height, "marks": None, "edits": None}
            history = {"can_undo": corrections.can_undo, "can_redo": corrections.can_redo}
            return msgspec.structs.asdict(sheet) | shown | history

    def names(self) -> dict[str, str]:
        return opened[0].names if (opened := self._open) else {}

    def image(self, number: int) -> np.ndarray:
        return self._current(number)[1].frame.color

    def ask_if_unsaved(self, discard: int | None) -> None:
        """`discard` is the version that the operator has agreed to lose."""
        if (opened := self._open) and (sheet := opened[0]).unsaved and discard != sheet.version:
            raise Question(
                f"The corrections to {sheet.name} are not saved. Throw them away?",
                {"Throw them away": {"discard": sheet.version}},
            )

    def show_result(self, result: Result, sheet: Sheet, discard: int | None = None) -> None:
        frame = result.scene.data
        assert isinstance(frame, Frame)
        sheet.marks = {each.label: Mark(each.code, each.score, _box_edges(each, frame)) for each in result.things}
        self._show(sheet, frame, result.labels, discard)

    def show_labels(self, scene: Scene, sheet: Sheet, discard: int | None = None) -> None:
        labels = np.zeros(len(scene.cloud), np.uint16) if scene.labels is None else scene.labels
        for label, code in (scene.items | dict.fromkeys(scene.ignore, IGNORED)).items():
            if label and (labels == label).any():
                pose = scene.poses.get(label)
                sheet.marks[label] = Mark(code, true_pose=None if pose is None else pose.tolist())
        self._show(sheet, scene.data, labels, discard)

    def close(self, discard: int | None) -> None:
        with self._lock:
            self.ask_if_unsaved(discard)
            self._open = None
            self._store.write("scene", None)
            shutil.rmtree(self._drafts, ignore_errors=True)

    def edit(self, number: int, edit_id: str, change: Callable[[Corrections], int | None]) -> int | None:
        """Returns the label that the change added, if any."""
        with self._lock:
            sheet, corrections = self._current(number)
            if edit_id and edit_id in sheet.edits:
                return None
            added = change(corrections)
            sheet.edits, sheet.unsaved = [*sheet.edits, edit_id][-_EDITS_REMEMBERED:], True
            self._keep()
            return added

    def save(self, number: int, name: str, replace: bool) -> Path:
        if not re.fullmatch(r"\w(?:[\w .()-]{0,58}[\w)])?", name := name.strip()):
            raise MinimarketError("Name the scene with up to 60 letters, digits, spaces and hyphens.")
        with self._lock:
            (sheet, corrections), folder = self._current(number), self._labelled / name
            if folder.exists() and name == sheet.saved_as and not sheet.unsaved and sheet.origin == "labels":
                return folder
            if folder.exists() and name != sheet.saved_as and not replace:
                raise Question(
                    f"Another labelled scene is named {name}. Replace it? The old one is kept, and no longer counts.",
                    {"Replace it": {"replace": True}},
                )
            write_scene(folder, corrections.scene(name), overwrite=True)
            sheet.name = sheet.saved_as = name
            sheet.source, sheet.origin, sheet.remark = readable(folder), "labels", ""
            sheet.labelled, sheet.unsaved = True, False
            self._keep()
            return folder

    def _current(self, number: int) -> tuple[Sheet, Corrections]:
        if (opened := self._open) is None or opened[0].number != number:
            raise MinimarketError("That scene is no longer open, so the change was not made.")
        return opened

    def _corrections(self, sheet: Sheet, frame: object, labels: np.ndarray) -> Corrections:
        assert isinstance(frame, Frame)
        outline = (lambda frame: self._outliner(sheet.run, frame)) if sheet.run else None
        return Corrections(frame, labels, sheet.marks, outline)

    def _show(self, sheet: Sheet, frame: object, labels: np.ndarray, discard: int | None) -> None:
        with self._lock:
            self.close(discard)
            self._open = sheet, self._corrections(sheet, frame, labels)
            self._keep()

    def _keep(self) -> None:
        """The record goes last and names its labels' file, so a kill leaves one whole version or the one before."""
        assert self._open
        (sheet, corrections), folder = self._open, self._drafts / str(self._open[0].number)
        before = self._labels_file(sheet)
        sheet.version, sheet.marks = new_number(), corrections.marks
        with self._store.writing():
            if not (folder / "scene.json").exists():
                write_scene(folder, Scene(sheet.name, corrections.frame))
            np.savez_compressed(self._labels_file(sheet), labels=corrections.labels)
            self._store.write_or_raise("scene", sheet)
            before.unlink(missing_ok=True)

    def _labels_file(self, sheet: Sheet) -> Path:
        return self._drafts / f"{sheet.version}.npz"


def _box_edges(detection: Detection, frame: Frame) -> list[list[list[float]]] | None:
    if detection.box is None or (corners := detection.box.corners())[:, 2].min() < _NEAREST_CORNER:
        return None
    return frame.camera.project(corners).round(1)[np.array(BOX_EDGES)].tolist()
