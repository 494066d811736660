"""What the orchestrator needs of a camera, a turntable and a light, real or simulated."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError


class DeviceFault(MinimarketError):
    """A device failed. Closing and opening it again may help."""


class FrameMissed(DeviceFault):
    """The camera works, but made no frame inside the window. A longer window may help."""


class CameraLost(DeviceFault):
    """A camera failed, but the table still knows its angle."""


class AngleLost(DeviceFault):
    """The controller was reset, raised an alarm or fell silent, so nobody knows where the table stands."""


@dataclass(frozen=True)
class Optics:
    depth: Pinhole
    color: Pinhole
    color_from_depth: np.ndarray
    """4×4."""
    depth_scale: float
    """Metres in one unit of depth."""

    def color_pose(self, depth_pose: np.ndarray) -> np.ndarray:
        """Where the colour lens stands, given where the depth lens does."""
        return depth_pose @ np.linalg.inv(self.color_from_depth)


@dataclass(frozen=True)
class Snapshot:
    """The two pictures as the camera made them, each through its own lens."""

    depth: np.ndarray
    """H×W uint16; 0 where there is no depth."""
    color: np.ndarray
    """H×W×3 uint8, red first."""
    optics: Optics


def arrived(watching: Future[Snapshot]) -> Snapshot:
    """The snapshot of a `Camera.watch`, once it is there."""
    try:
        return watching.result()
    except FrameMissed:
        raise
    except DeviceFault as fault:
        raise CameraLost(str(fault)) from None


class Clock(Protocol):
    def now(self) -> float:
        """Seconds. A real rig's clock is `time.monotonic`."""

    def sleep(self, seconds: float) -> None: ...


class RealClock:
    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class ListeningClock:
    """Seconds spent waiting for a device, for one who polls it at least twenty times a second.

    A longer gap between two readings is this computer's stall, and must not count as the device's silence.
    """

    def __init__(self) -> None:
        self._seconds, self._last = 0.0, time.monotonic()

    def now(self) -> float:
        before, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - before, 0.1)
        return self._seconds


class Device(Protocol):
    def open(self) -> None:
        """Connect, or raise DeviceFault. A closed device can be opened again."""

    def close(self) -> None:
        """Leave the device safe: motor stopped, light off. Never raises, and may be called twice."""


class Camera(Device, Protocol):
    @property
    def optics(self) -> Optics:
        """Known once the camera is open."""

    @property
    def hold(self) -> float:
        """The shortest window, in seconds, that is sure to contain a whole frame when none is dropped."""

    def watch(self, start: float, end: float) -> Future[Snapshot]:
        """Return at once. The caller keeps the table and the light still from `start` until `end`.

        The future gives colour and depth that were both exposed wholly inside that window. Frames lag, so it may
        finish after `end`, while the rig has moved on; it fails with FrameMissed or DeviceFault, and never hangs.
        """


class Turntable(Device, Protocol):
    """Angles are anticlockwise seen from above, do not wrap at 360, and are 0 wherever the table stood at `open`."""

    def turn_to(self, degrees: float) -> None:
        """Return once the motor is at rest at this angle, or raise DeviceFault."""


class Light(Device, Protocol):
    def dim_to(self, level: float) -> None:
        """Return once the light is at this level, from 0 (off) to 1, or raise DeviceFault."""


class Attendant(Protocol):
    """Somebody who follows the rig's work from elsewhere than a terminal. Either method may raise to stop it."""

    def watching(self, level: float, snapshots: Mapping[str, Future[Snapshot]]) -> None:
        """Told of every camera's next snapshot, once the rig is free to move again. It should be quick."""

    def ask(self, request: str) -> None:
        """Return once the operator has done this."""
