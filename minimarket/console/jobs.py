"""Long work. It runs on threads of the console, so no page needs to stay open for it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal

import msgspec

from minimarket.console.live import LiveImages
from minimarket.console.store import Store, new_number
from minimarket.console.wording import for_operator, in_words
from minimarket.core.errors import MinimarketError
from minimarket.rig.devices import Snapshot

Kind = Literal["capture", "doctor", "calibrate", "look", "follow", "teach", "check", "import", "export"]
State = Literal["running", "pausing", "paused", "asking", "stopping", "done", "stopped", "failed"]
Work = Callable[["Job"], Any]

RIG_KINDS: tuple[Kind, ...] = ("capture", "doctor", "calibrate", "look", "follow")
"""These share the rig. Each other kind runs beside them, one of its own at a time."""
_BUSY = {
    "capture": "The rig is capturing an item",
    "doctor": "The rig is being tested",
    "calibrate": "The rig is being calibrated",
    "teach": "A run is being taught",
    "check": "The dataset is being checked",
    "import": "An archive is being imported",
    "export": "An archive is being made",
}
"""The kinds that are not here only show images, and give way to any new job."""
_ENDED = ("done", "stopped", "failed")


class _Stopped(Exception):
    """Unwinds the work, which puts the light out and frees the rig."""


class _Outcome(msgspec.Struct):
    """What a restart keeps of a job."""

    number: int
    about: dict[str, Any]
    state: State
    result: Any
    error: str
    notes: list[str]


class Job:
    """The rig's `Attendant`, and the `Progress` of whatever it runs."""

    def __init__(self, kind: Kind, about: dict[str, Any] | None = None) -> None:
        self.kind, self.about, self.number, self.live = kind, about or {}, new_number(), LiveImages()
        self.state: State = "running"
        self.result: Any = None
        self.error = self._request = self._task = ""
        self._requests = 0
        self._notes: deque[str] = deque(maxlen=20)
        self._done = self._total = self._brightest = 0.0
        self._pace: deque[tuple[float, float]] = deque(maxlen=30)
        self._idle = 0.0
        self._changed = threading.Condition()

    @classmethod
    def restored(cls, kind: Kind, outcome: _Outcome) -> "Job":
        """One that was running when the console died counts as stopped."""
        job = cls(kind, outcome.about)
        job.number, job.result, job.error = outcome.number, outcome.result, outcome.error
        job.state = outcome.state if outcome.state in _ENDED else "stopped"
        job._notes.extend(outcome.notes)
        return job

    def outcome(self) -> _Outcome:
        with self._changed:
            return _Outcome(self.number, self.about, self.state, self.result, self.error, list(self._notes))

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    def summary(self) -> dict[str, Any]:
        with self._changed:
            return {
                "kind": self.kind,
                "number": self.number,
                "about": self.about,
                "state": self.state,
                "ended": self.ended,
                "task": self._task,
                "done": self._done,
                "total": self._total,
                "seconds_left": self._seconds_left(),
                "notes": list(self._notes),
                "request": self._request,
                "requests": self._requests,
                "images": self.live.numbers(),
                "result": self.result,
                "error": self.error,
            }

    # For the pages.

    def pause(self) -> None:
        self._change("pausing", "running")

    def resume(self) -> None:
        self._change("running", "pausing", "paused")

    def answer(self, request: int) -> None:
        """A key pressed twice, or in two tabs, must not answer a request that nobody has read yet."""
        with self._changed:
            if request == self._requests:
                self._change("running", "asking")

    def stop(self) -> None:
        self._change("stopping", "running", "pausing", "paused", "asking")

    # For the work. Each may raise to stop it.

    def progress(self, task: str, done: float, total: float) -> None:
        """Work reports its progress between moves, so this is where it pauses."""
        with self._changed:
            if task != self._task or done < self._done:
                self._pace.clear()
            if not self._pace or done != self._done:
                self._pace.append((time.monotonic() - self._idle, done))
            self._task, self._done, self._total = task, done, total
            self._change("paused", "pausing")
            paused_at = time.monotonic()
            self._wait_while("paused", "pausing")
            self._idle += time.monotonic() - paused_at

    def note(self, text: object) -> None:
        with self._changed:
            self._notes.append(for_operator(text))

    def ask(self, request: str) -> None:
        with self._changed:
            self._request, self._requests = for_operator(request), self._requests + 1
            self._change("asking", "running", "pausing")
            self._wait_while("asking")

    def rest(self, seconds: float) -> None:
        with self._changed:
            if self._changed.wait_for(lambda: self.state == "stopping", seconds):
                raise _Stopped

    def watching(self, level: float, snapshots: Mapping[str, Future[Snapshot]]) -> None:
        self.rest(0)
        if level >= self._brightest:  # Showing every level would flicker.
            self._brightest = level
            for camera, snapshot in snapshots.items():
                snapshot.add_done_callback(partial(self._show, camera))

    def _show(self, camera: str, snapshot: Future[Snapshot]) -> None:
        if not snapshot.cancelled() and snapshot.exception() is None:
            self.live.show(camera, snapshot.result().color, snapshot.result().depth)

    def _wait_while(self, *states: State) -> None:
        while self.state in states:
            self._change("paused", "pausing")
            self._changed.wait()
        self.rest(0)

    def _change(self, new: State, *old: State) -> None:
        with self._changed:
            if self.state in old:
                self.state = new
                self._changed.notify_all()

    def _seconds_left(self) -> float | None:
        if len(self._pace) < 3:
            return None
        (then, before), (now, done) = self._pace[1], self._pace[-1]  # The first stretch includes the start-up.
        return (self._total - done) * (now - then) / (done - before) if done > before else None

    def run(self, work: Work) -> None:
        state: State = "done"
        result, error = None, ""
        try:
            result = work(self)
        except _Stopped:
            state = "stopped"
        except Exception as fault:  # Whatever it is, the page must hear that the work has ended.
            state, error = "failed", in_words(fault)
        with self._changed:
            self.result, self.error, self.state = result, error, state


class Jobs:
    """The last job of each kind."""

    def __init__(self, store: Store) -> None:
        outcomes: dict[Kind, _Outcome] = store.read("jobs", dict[Kind, _Outcome], {})
        self.last = {kind: Job.restored(kind, outcome) for kind, outcome in outcomes.items()}
        self._store, self._closed = store, False
        self._threads: dict[Kind, threading.Thread] = {}
        self._starting, self._saving = threading.Lock(), threading.Lock()

    def rival(self, kind: Kind) -> Job | None:
        """The running job that one of this kind would collide with."""
        kinds = RIG_KINDS if kind in RIG_KINDS else (kind,)
        return next((job for job in self.last.copy().values() if job.kind in kinds and not job.ended), None)

    def busy(self, kind: Kind) -> str | None:
        """Why a job of this kind cannot start, if so."""
        return _BUSY.get(job.kind) if (job := self.rival(kind)) else None

    def refuse_if_busy(self, kind: Kind) -> None:
        if cause := self.busy(kind):
            raise MinimarketError(f"{cause}. Wait for that to end, or stop it.")

    def start(self, kind: Kind, work: Work, about: dict[str, Any] | None = None) -> Job:
        def run() -> None:
            job.run(work)
            self._save()

        with self._starting:
            if self._closed:
                raise MinimarketError("The console is closing. Start it again.")
            self.refuse_if_busy(kind)
            if rival := self.rival(kind):
                self._end(rival)
            job = self.last[kind] = Job(kind, about)
            self._save()
            self._threads[kind] = threading.Thread(target=run, name=kind)
            self._threads[kind].start()
            return job

    def numbered(self, number: int) -> Job | None:
        return next((job for job in self.last.copy().values() if job.number == number), None)

    def dismiss(self, job: Job) -> None:
        with self._starting:
            if job.ended and self.last.get(job.kind) is job:
                del self.last[job.kind]
                self._save()

    def close(self) -> None:
        """Return once the rig is safe."""
        with self._starting:
            self._closed = True
            for job in self.last.values():
                job.stop()
            for thread in self._threads.values():
                thread.join()

    def _end(self, job: Job) -> None:
        job.stop()
        self._threads[job.kind].join()

    def _save(self) -> None:
        with self._saving:
            self._store.write("jobs", {kind: job.outcome() for kind, job in self.last.copy().items() if kind in _BUSY})
