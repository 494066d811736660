"""From a rig's settings to its devices, opened together and always left safe."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum
from minimarket.core.locks import exclusive
from minimarket.rig.config import RigConfig
from minimarket.rig.devices import (
    Attendant,
    Camera,
    Clock,
    Device,
    DeviceFault,
    FrameMissed,
    Light,
    RealClock,
    Snapshot,
    Turntable,
    arrived,
)


@dataclass
class Rig:
    """`with rig:` takes the rig, opens every device and puts the light out. Leaving it makes all safe again."""

    config: RigConfig
    clock: Clock
    cameras: dict[str, Camera]
    table: Turntable
    light: Light
    source: str = "the rig"
    """What messages call it: its file."""
    attendant: Attendant | None = None
    _held: ExitStack = field(default_factory=ExitStack, init=False, repr=False)

    def attended_by(self, attendant: Attendant | None) -> Self:
        """Show the snapshots to `attendant`, who also turns a table that has no motor."""
        self.attendant = attendant
        if attendant and self.config.table.driver == "hand":
            from minimarket.rig.drivers.by_hand import HandTurntable

            self.table = HandTurntable(attendant.ask)
        return self

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for lock in self._locks():
                stack.enter_context(exclusive(lock, f"{self.source}: is in use by another minimarket command"))
            stack.enter_context(signals_unwind())
            stack.callback(self.close)
            self.open()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def open(self) -> None:
        """Open every device, or raise one DeviceFault that lists all that failed."""
        with ThreadPoolExecutor(len(self.cameras)) as pool:
            opening = [pool.submit(fault_of_opening, camera) for camera in self.cameras.values()]
            # These two may share a port.
            faults = [fault_of_opening(self.table), fault_of_opening(self.light)]
            faults += [future.result() for future in opening]
        if causes := list(dict.fromkeys(fault for fault in faults if fault)):
            raise DeviceFault(f"{self.source}: " + "\n  and ".join(causes))
        self.light.dim_to(0)

    def close(self) -> None:
        with ExitStack() as stack:  # Last in, first out; and a second Ctrl-C skips one device at most.
            for device in (*self.cameras.values(), self.light, self.table):
                stack.callback(device.close)

    def watch(self, level: float, patience: float = 1) -> dict[str, Future[Snapshot]]:
        """Set the light, and hold still for `patience` times as long as the slowest camera needs for one frame."""
        self.light.dim_to(level)
        start = self.clock.now()
        end = start + patience * max(camera.hold for camera in self.cameras.values())
        watching = {name: camera.watch(start, end) for name, camera in self.cameras.items()}
        self.clock.sleep(max(0.0, end - self.clock.now()))
        if self.attendant:
            self.attendant.watching(level, watching)
        return watching

    def look(self, level: float | None = None) -> dict[str, Snapshot]:
        """A snapshot from each camera, by default at the brightest level. Each dropped frame doubles the wait."""
        level = self.config.plan.levels[-1] if level is None else level

        def attempt(patience: float) -> dict[str, Snapshot]:
            return {name: arrived(future) for name, future in self.watch(level, patience).items()}

        for patience in (1, 2, 4, 8):
            with suppress(FrameMissed):
                return attempt(patience)
        return attempt(16)

    def look_from(self, degrees: float) -> dict[str, Snapshot]:
        """Turn the table, let the item settle, and look."""
        self.table.turn_to(degrees)
        self.clock.sleep(self.config.table.settle)
        return self.look()

    def _locks(self) -> list[Path]:
        """One for each piece of hardware, since two rig files can name the same one."""
        if self.config.simulated:
            return []
        parts = {camera.serial or f"{camera.driver} {camera.name}" for camera in self.config.cameras}
        parts |= {str(Path(port).resolve()) for port in (self.config.table.port, self.config.light.port) if port}
        return [Path(tempfile.gettempdir(), f"minimarket-{checksum(p.encode())[:16]}.lock") for p in sorted(parts)]


def assemble(config: RigConfig, source: str = "the rig") -> Rig:
    """The devices that `config` names, not yet open. Simulated ones get an empty world of their own."""
    if config.simulated:
        from minimarket.rig.sim.twins import simulated_rig
        from minimarket.rig.sim.world import World

        return simulated_rig(World(config), source=source)

    from minimarket.rig.drivers import build_camera, build_table_and_light

    try:
        cameras = {camera.name: build_camera(camera) for camera in config.cameras}
        return Rig(config, RealClock(), cameras, *build_table_and_light(config), source=source)
    except MinimarketError as error:
        raise MinimarketError(f"{source}: {error}") from None


def fault_of_opening(device: Device) -> str | None:
    try:
        device.open()
    except DeviceFault as fault:
        return str(fault)
    return None


@contextmanager
def signals_unwind() -> Iterator[None]:
    """By default `kill` and a closed terminal end Python on the spot, with the light on and the motor running."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT") and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, leave))
        yield
