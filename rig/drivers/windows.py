"""Picking, from streams of late frames, the ones that were exposed while the rig stood still."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from minimarket.rig.devices import DeviceFault, FrameMissed, Optics, Snapshot

STREAMS = ("depth", "color")


@dataclass
class _Window:
    start: float
    end: float
    future: Future[Snapshot] = field(default_factory=Future)
    pictures: dict[str, np.ndarray] = field(default_factory=dict)


class Windows:
    """The windows of time that one camera has been asked to watch."""

    def __init__(self, camera: str, optics: Optics) -> None:
        self._camera, self._optics = camera, optics
        self._open: list[_Window] = []
        self._fault: str | None = None
        self._lock = threading.RLock()

    def watch(self, start: float, end: float) -> Future[Snapshot]:
        window = _Window(start, end)
        window.future.set_running_or_notify_cancel()
        with self._lock:
            if self._fault:
                window.future.set_exception(DeviceFault(self._fault))
            else:
                self._open.append(window)
        return window.future

    def offer(self, stream: str, first: float, last: float, pixels: Callable[[], np.ndarray]) -> None:
        """A frame arrived whose exposure lay between `first` and `last`. Its pixels are copied only if wanted."""
        with self._lock:
            for window in [window for window in self._open if stream not in window.pictures]:
                if last > window.end:
                    self._open.remove(window)
                    missed = f"{self._camera} dropped a frame. If that is frequent, run `minimarket doctor`."
                    window.future.set_exception(FrameMissed(missed))
                elif first >= window.start:
                    window.pictures[stream] = pixels()
                    if len(window.pictures) == len(STREAMS):
                        self._open.remove(window)
                        window.future.set_result(Snapshot(**window.pictures, optics=self._optics))

    def fail(self, fault: str) -> None:
        """End every window, and all later ones."""
        with self._lock:
            self._fault = self._fault or fault
            while self._open:
                self._open.pop().future.set_exception(DeviceFault(self._fault))
