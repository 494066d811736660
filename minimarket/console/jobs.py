"""Work that holds the rig. It runs on a thread of the console, so no page needs to stay open for it."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal

from minimarket.console.live import LivePictures
from minimarket.console.replies import for_operator, in_words
from minimarket.core.errors import MinimarketError
from minimarket.rig.devices import Snapshot

Kind = Literal["capture", "doctor", "calibrate", "look", "follow"]
State = Literal["running", "pausing", "paused", "asking", "stopping", "done", "stopped", "failed"]

_DOING = {"capture": "capturing an item", "doctor": "being tested", "calibrate": "being calibrated"}
"""The other kinds only show pictures, and give way to any new job."""
_ENDED = ("done", "stopped", "failed")
_numbers = itertools.count(time.time_ns() // 1_000_000)


class _Stopped(Exception):
    """Unwinds the work, which puts the light out and frees the rig."""


class Job:
    """The rig's `Attendant`, and the `Progress` of whatever it runs."""

    def __init__(self, kind: Kind, work: Callable[["Job"], object], about: object = None) -> None:
        self.kind, self.about, self.number, self.live = kind, about, next(_numbers), LivePictures()
        self.state: State = "running"
        self._result: object = None
        self._error = self._request = self._task = ""
        self._requests = 0
        self._notes: deque[str] = deque(maxlen=20)
        self._done = self._total = self._brightest = 0.0
        self._pace: deque[tuple[float, float]] = deque(maxlen=30)
        self._idle = 0.0
        self._changed = threading.Condition()
        self.thread = threading.Thread(target=self._run, args=(work,), name=kind)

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
                "pictures": self.live.numbers(),
                "result": self._result,
                "error": self._error,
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
            self._task, self._done, self._total = task, done, total
            self._pace.append((time.monotonic() - self._idle, done))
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

    def _run(self, work: Callable[["Job"], object]) -> None:
        state: State = "done"
        result, error = None, ""
        try:
            result = work(self)
        except _Stopped:
            state = "stopped"
        except Exception as fault:  # Whatever it is, the page must hear that the work has ended.
            state, error = "failed", in_words(fault)
        with self._changed:
            self.state, self._result, self._error = state, result, error


class Jobs:
    """One job at a time, and the last of each kind."""

    def __init__(self) -> None:
        self.last: dict[Kind, Job] = {}
        self._starting, self._closed = threading.Lock(), False

    @property
    def running(self) -> Job | None:
        return next((job for job in self.last.copy().values() if not job.ended), None)

    @property
    def busy(self) -> str | None:
        """What the rig is doing, if that must not be disturbed."""
        return _DOING.get(job.kind) if (job := self.running) else None

    def refuse_if_busy(self) -> None:
        if doing := self.busy:
            raise MinimarketError(f"The rig is {doing}. Wait for that to end, or stop it.")

    def start(self, kind: Kind, work: Callable[[Job], object], about: object = None) -> Job:
        with self._starting:
            if self._closed:
                raise MinimarketError("The console is closing. Start it again.")
            self.refuse_if_busy()
            self._end()
            job = self.last[kind] = Job(kind, work, about)
            job.thread.start()
            return job

    def numbered(self, number: int) -> Job | None:
        return next((job for job in self.last.copy().values() if job.number == number), None)

    def close(self) -> None:
        """Return once the rig is safe."""
        with self._starting:
            self._closed = True
            self._end()

    def _end(self) -> None:
        if job := self.running:
            job.stop()
            job.thread.join()
