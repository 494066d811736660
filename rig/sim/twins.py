"""A camera, a turntable and a light that act on the simulated world, with the real ones' delays and faults."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from minimarket.rig.assembly import Rig
from minimarket.rig.devices import AngleLost, Camera, Clock, DeviceFault, FrameMissed, Optics, Snapshot
from minimarket.rig.sim.faults import Faults
from minimarket.rig.sim.world import Sight, World

LIGHT_DELAY = 0.003
FRAME_LAG = 0.1
"""From the end of a window until its frame reaches the host."""


class SimClock:
    """Time that passes only when someone sleeps, and then at once."""

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        self._now += seconds


class _Twin:
    def __init__(self, world: World, name: str, clock: Clock, faults: Faults | None) -> None:
        self._world, self._name, self._clock, self._faults = world, name, clock, faults or Faults()
        self._is_open = False

    def open(self) -> None:
        self._is_open = True

    def close(self) -> None:
        self._is_open = False

    def _closed(self) -> DeviceFault:
        return DeviceFault(f'the simulated "{self._name}" is not connected. Plug it in.')


class SimCamera(_Twin):
    def __init__(self, world: World, name: str, clock: Clock, faults: Faults | None = None) -> None:
        super().__init__(world, name, clock, faults)
        self._config = next(camera for camera in world.config.cameras if camera.name == name)
        self._sensor = ThreadPoolExecutor(1)
        self._last: Sight | None = None
        self._absent_for = 0

    @property
    def optics(self) -> Optics:
        return self._world.optics[self._name]

    @property
    def hold(self) -> float:
        return 2 / self._config.fps + self._config.exposure

    def open(self) -> None:
        if self._absent_for:
            self._absent_for -= 1
            raise self._closed()
        super().open()

    def watch(self, start: float, end: float) -> Future[Snapshot]:
        fault = self._faults.due(self._name, self._world)
        if fault and fault.kind == "unplug":
            self._is_open, self._absent_for = False, fault.lasts
        kind = fault.kind if fault else None
        if not self._is_open:
            return _failed(self._closed())
        if kind == "drop" or end - start < self._config.exposure + 1 / self._config.fps:
            return _failed(FrameMissed(f'camera "{self._name}" made no frame in time. Run `minimarket doctor`.'))
        sight = self._world.sight(self._name)
        if self._last and kind in ("stale", "lag"):
            sight = replace(self._last, draw=self._last.draw if kind == "stale" else sight.draw)
        self._last = sight
        return self._sensor.submit(self._deliver, sight, kind, end + FRAME_LAG)

    def _deliver(self, sight: Sight, fault: object, when: float) -> Snapshot:
        snapshot = self._world.render(replace(sight, level=8 * sight.level) if fault == "glare" else sight)
        if not isinstance(self._clock, SimClock):
            self._clock.sleep(max(0.0, when - self._clock.now()))
        return replace(snapshot, depth=np.zeros_like(snapshot.depth)) if fault == "blank" else snapshot


class SimTurntable(_Twin):
    def __init__(self, world: World, clock: Clock, faults: Faults | None = None) -> None:
        super().__init__(world, "table", clock, faults)
        self._commanded = 0.0

    def open(self) -> None:
        if not self._is_open:
            self._commanded = 0.0
        super().open()

    def turn_to(self, degrees: float) -> None:
        if not self._is_open:
            raise self._closed()
        fault = self._faults.due(self._name, self._world)
        move, self._commanded = degrees - self._commanded, degrees
        table = self._world.config.table
        self._clock.sleep(move_time(move, table.speed, table.acceleration))
        self._world.degrees += move / 2 if fault and fault.kind in ("reset", "stall") else move
        if fault and fault.kind != "stall":
            self._is_open, self._world.level = False, 0.0
            raise AngleLost(f"the simulated table's controller had a {fault.kind}. Check its cable and power.")


class SimLight(_Twin):
    def __init__(self, world: World, clock: Clock, faults: Faults | None = None) -> None:
        super().__init__(world, "light", clock, faults)

    def close(self) -> None:
        super().close()
        self._world.level = 0.0

    def dim_to(self, level: float) -> None:
        if not self._is_open:
            raise self._closed()
        fault = self._faults.due(self._name, self._world)
        self._clock.sleep(LIGHT_DELAY)
        if fault and fault.kind != "stall":
            raise AngleLost(f"the simulated light's controller had a {fault.kind}. Check its cable and power.")
        if not fault:
            self._world.level = level


def move_time(degrees: float, speed: float, acceleration: float) -> float:
    """Seconds from rest to rest."""
    peak = min(speed, math.sqrt(abs(degrees) * acceleration))
    return peak and abs(degrees) / peak + peak / acceleration


def simulated_rig(
    world: World, clock: Clock | None = None, faults: Faults | None = None, source: str = "the simulated rig"
) -> Rig:
    """Twins of all the world's devices. With a `RealClock` they take as long as the hardware."""
    clock = clock or SimClock()
    cameras: dict[str, Camera] = {name: SimCamera(world, name, clock, faults) for name in world.poses}
    table, light = SimTurntable(world, clock, faults), SimLight(world, clock, faults)
    return Rig(world.config, clock, cameras, table, light, source)


def _failed(fault: DeviceFault) -> Future[Snapshot]:
    future: Future[Snapshot] = Future()
    future.set_exception(fault)
    return future
