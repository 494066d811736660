"""When each of a RealSense camera's frames was exposed, on the clock of `time.monotonic`."""

import threading
import time
from concurrent.futures import Future

import numpy as np
import pyrealsense2 as rs

from minimarket.rig.config import CameraConfig
from minimarket.rig.devices import ListeningClock
from minimarket.rig.drivers.windows import STREAMS, Windows

_SETTLING_FRAMES = 6
"""A new exposure takes up to this many frames to show."""
_CLOCK_ERROR = 0.001


class FrameReader:
    """The thread that dates each frame of one camera, and offers it to the windows."""

    def __init__(
        self, queue: rs.frame_queue, config: CameraConfig, called: str, windows: Windows, patience: float
    ) -> None:
        self.windows = windows
        self.settled: Future[bool] = Future()
        self.stamped_on_arrival = False
        self._queue, self._config, self._called, self._patience = queue, config, called, patience
        self._wall_lead = wall_lead()
        self._clock, self._heard = ListeningClock(), dict.fromkeys(STREAMS, 0.0)
        self._numbers = dict.fromkeys(STREAMS, -1)
        self._counts = dict.fromkeys(STREAMS, 0)
        self._stopped = False
        self._thread = threading.Thread(target=self._read, name=called, daemon=True)
        self._thread.start()

    def stop(self, reason: str) -> None:
        self._stopped = True
        self.windows.fail(reason)
        self._thread.join(self._patience)

    def _read(self) -> None:
        fault = f"{self._called} stopped sending frames. Check its cable, and run `minimarket doctor`."
        try:
            while not self._stopped and self._clock.now() - min(self._heard.values()) < self._patience:
                arrived, frame = self._queue.try_wait_for_frame(50)
                least, most = wall_lead()
                if least > self._wall_lead[1] + _CLOCK_ERROR or most < self._wall_lead[0] - _CLOCK_ERROR:
                    # The SDK dates frames by the wall clock, and follows a jump of it only slowly.
                    fault = f"{self._called}: the computer's clock was set during the capture. Run it again."
                    break
                if arrived:
                    self._take(frame)
        finally:
            self.windows.fail(fault)
            if not self.settled.done():
                self.settled.set_result(False)

    def _take(self, frame: rs.frame) -> None:
        stream = "depth" if frame.profile.stream_type() == rs.stream.depth else "color"
        domain, stamp = frame.frame_timestamp_domain, frame.timestamp / 1000 - self._wall_lead[0]
        undated = domain == rs.timestamp_domain.hardware_clock or not -0.05 < time.monotonic() - stamp < self._patience
        if undated or frame.frame_number == self._numbers[stream]:
            return
        self._numbers[stream], self._heard[stream] = frame.frame_number, self._clock.now()
        self._counts[stream] += 1
        on_arrival = domain == rs.timestamp_domain.system_time
        if self.settled.done():
            exposure = self._config.exposure if stream == "color" else self._config.depth_exposure
            first, last = exposure_span(exposure, self._config.fps, on_arrival)
            # A copy, because a kept frame is missing from the camera's small pool.
            self.windows.offer(stream, stamp + first, stamp + last, lambda: np.array(frame.get_data()))
        else:
            self.stamped_on_arrival |= on_arrival
            if min(self._counts.values()) > _SETTLING_FRAMES:
                self.settled.set_result(True)


def exposure_span(exposure: float, fps: int, stamped_on_arrival: bool) -> tuple[float, float]:
    """The earliest and latest moment, from its stamp, at which a frame can have been exposed."""
    if stamped_on_arrival:
        return -exposure - max(0.15, 4 / fps), _CLOCK_ERROR
    # The camera stamps the start of the readout, and a rolling shutter exposes the last rows until that ends.
    return -exposure - _CLOCK_ERROR, 1 / fps + _CLOCK_ERROR


def wall_lead() -> tuple[float, float]:
    """Bounds on how far the wall clock is ahead of `time.monotonic`. The thread may be paused between readings."""
    readings = [(time.monotonic(), time.time(), time.monotonic()) for _ in range(3)]
    before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return wall - after, wall - before
