"""The run folder: `run.json`, `metrics.json`, a TensorBoard log, and whatever weights the model keeps beside them."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, read_json, visible, write_json
from minimarket.core.kinds import RUN_RECORD
from minimarket.core.replace import previous, replaceable, settle, staging, swap_in

RECORD = RUN_RECORD
METRICS = "metrics.json"
LOG = "tensorboard"
_WEIGHTS = (".safetensors", ".onnx")
_LOCK = ".lock"


class RunRecord(msgspec.Struct, kw_only=True):
    """The content of `run.json`."""

    format: int = FORMAT
    model: str
    items: dict[str, str]
    """The key and name of each item that the run finds."""
    seed: int
    settings: dict[str, Any] = {}
    """Resolved, defaults included."""
    budget: dict[str, float | None] = {}
    """How long to train, such as `epochs` and `minutes`. Unlike the rest, it may change when the run resumes."""
    data: str = ""
    """A fingerprint of the training data."""
    simulated: bool | None = None
    finished: bool = False
    versions: dict[str, str] = {}
    """Of minimarket and torch, when it last trained."""


class Metrics(msgspec.Struct, kw_only=True):
    """The content of `metrics.json`."""

    format: int = FORMAT
    history: list[dict[str, float | None]] = []
    """Each has `step`, and any of `loss`, `iou` and the like."""
    scores: dict[str, Any] = {}


@dataclass
class Run:
    folder: Path
    record: RunRecord
    metrics: Metrics
    _board: BinaryIO | None = field(default=None, repr=False, compare=False)

    def log(self, step: int, **values: float) -> None:
        """Add to the history. TensorBoard shows it at once, and `save` keeps it."""
        self.metrics.history.append({"step": step} | {name: float(value) for name, value in values.items()})
        self._show(self.metrics.history[-1:])

    def rewind(self, step: int) -> None:
        """Forget what was logged after the checkpoint that training resumes from."""
        self.close()
        self.metrics.history = [entry for entry in self.metrics.history if (entry["step"] or 0) <= step]

    def save(self) -> None:
        write_json(self.folder / METRICS, self.metrics)
        write_json(self.folder / RECORD, self.record)

    def finish(self, scores: dict[str, Any]) -> None:
        self.metrics.scores, self.record.finished = scores, True
        self.save()

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
            self._board = None

    def _show(self, entries: list[dict[str, float | None]]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.record_writer import RecordWriter  # Its threaded one hangs on a full disk.

        events = []
        if self._board is None:  # The log is begun again from the history, so that a resumed run has one curve.
            shutil.rmtree(self.folder / LOG, ignore_errors=True)
            (self.folder / LOG).mkdir()
            self._board = (self.folder / LOG / f"events.out.tfevents.{int(time.time())}.minimarket").open("wb", 0)
            events, entries = [Event(wall_time=time.time(), file_version="brain.Event:2")], self.metrics.history
        for entry in entries:
            values = [Summary.Value(tag=name, simple_value=value) for name, value in entry.items() if name != "step"]
            events.append(Event(wall_time=time.time(), step=int(entry["step"] or 0), summary=Summary(value=values)))
        for event in events:
            RecordWriter(self._board).write(event.SerializeToString())


def is_run(path: Path) -> bool:
    settle(path.resolve())
    return (path / RECORD).is_file()


def open_run(path: PathLike) -> Run:
    folder = Path(path)
    if not is_run(folder):
        raise MinimarketError(f"{folder}: is not a run: it has no {RECORD}. Give the --out of `minimarket train`.")
    metrics = read_json(folder / METRICS, Metrics) if (folder / METRICS).is_file() else Metrics()
    return Run(folder, read_json(folder / RECORD, RunRecord), metrics)


@contextmanager
def training_run(path: PathLike, wanted: RunRecord, overwrite: bool = False, extend: bool = False) -> Iterator[Run]:
    """The run to train, locked against a second trainer: a new one, or the one in `path` if it is the same job.

    If its `record.finished` is set, there is nothing left to do. Another job's run is refused, unless `extend` asks
    for it as it is, with the same seed and backbone. A folder with other files in it is always refused.

    With `overwrite`, `run.folder` is a hidden one beside the old run, which works until the new one is finished and
    then goes into `.removed`. So use `run.folder`, and not `path`, for every file. A stopped replacement is resumed.
    """
    folder = Path(path)
    if is_run(folder) and overwrite:
        with _replacement(folder, wanted) as run:
            yield run
    else:
        with locked(folder, RECORD, "run"), closing(_begin(folder, wanted, extend)) as run:
            yield run


@contextmanager
def locked(folder: Path, record: str, kind: str) -> Iterator[None]:
    """Hold a folder that is new, empty or has this `record`, so that no second process trains in it."""
    from minimarket.core.locks import exclusive, is_held, lock_file  # `info` does without its import.

    settle(home := folder.resolve())
    if folder.exists() and not (folder / record).is_file() and (folder.is_file() or visible(folder)):
        raise MinimarketError(f"{folder}: already exists and is not a {kind}. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / _LOCK, _busy(folder)):
        if is_held(lock_file(home.parent, home.name)):
            raise MinimarketError(f"{_busy(folder)}. Wait for it to end, or stop it.")
        yield


@contextmanager
def holding(folder: Path) -> Iterator[Path]:
    """Keep trainers out of a run that is to be swapped, by a lock that does not move with it. Yields its real place."""
    from minimarket.core.locks import exclusive, is_held, lock_file

    home = replaceable(folder)
    with exclusive(lock_file(home.parent, home.name), _busy(folder)):
        if is_held(home / _LOCK):
            raise MinimarketError(f"{_busy(folder)}. Wait for it to end, or stop it.")
        yield home


def keep_users_files(home: Path) -> None:
    """Bring back the notes and results that were kept in the run that has just been swapped out of `home`."""
    for path in visible(previous(home)):
        if path.suffix not in _WEIGHTS and path.name not in (METRICS, LOG) and not os.path.lexists(home / path.name):
            path.rename(home / path.name)


def _busy(folder: Path) -> str:
    return f"{folder}: is being trained by another process"


@contextmanager
def _replacement(folder: Path, wanted: RunRecord) -> Iterator[Run]:
    with holding(folder) as home:
        new = staging(home)
        try:
            run = _begin(new, wanted, extend=False)
        except MinimarketError:  # What a stopped replacement left is of another job.
            shutil.rmtree(new)
            run = _begin(new, wanted, extend=False)
        with closing(run):
            yield run
        if run.record.finished:
            swap_in(new, home)
            keep_users_files(home)
            run.folder = folder


def _begin(folder: Path, wanted: RunRecord, extend: bool) -> Run:
    run = Run(folder, msgspec.json.decode(msgspec.json.encode(wanted), type=RunRecord), Metrics())
    if is_run(folder):
        before = open_run(folder)
        if changes := _changes(before.record, run.record, extend):
            raise MinimarketError(
                f"{folder}: holds a run that differs in {', '.join(changes)}. "
                "Choose another --out, or pass --overwrite to train it afresh."
            )
        if extend:
            return before
        run.metrics = before.metrics
        run.record.versions = before.record.versions
        run.record.finished = before.record == msgspec.structs.replace(run.record, finished=True)
    if not run.record.finished:
        run.record.versions = _versions()
        write_json(folder / RECORD, run.record)
    return run


def _changes(before: RunRecord, now: RunRecord, extend: bool) -> list[str]:
    if before.model != now.model:
        return [f"its model ({before.model})"]
    changes = [f"its seed ({before.seed})"] * (before.seed != now.seed)
    if not extend:
        changes += ["its items"] * (before.items.keys() != now.items.keys())
        changes += ["its training data"] * (before.data != now.data)
    # A setting that only one of them has is of another release.
    keys = sorted(before.settings.keys() & ({"backbone"} if extend else now.settings.keys()))
    return changes + [f"the setting {key}" for key in keys if before.settings[key] != now.settings[key]]


def _versions() -> dict[str, str]:
    from importlib.metadata import distributions  # `info` does without its import.

    return {name: found.version for name in ("minimarket", "torch") for found in list(distributions(name=name))[:1]}
