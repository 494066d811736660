"""A whole rig of emulated hardware, for the real drivers."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from minimarket.rig.assembly import Rig
from minimarket.rig.config import RigConfig
from minimarket.rig.devices import Optics, RealClock, Snapshot
from minimarket.rig.drivers.grbl import Grbl, GrblLight, GrblTurntable
from minimarket.rig.drivers.realsense import RealSenseCamera
from minimarket.rig.emulated.cameras import EmulatedBus, EmulatedCamera
from minimarket.rig.emulated.controller import EmulatedController
from minimarket.rig.emulated.mechanics import Mechanics


@dataclass(frozen=True)
class Emulation:
    rig: Rig
    """Not yet open."""
    bus: EmulatedBus
    controller: EmulatedController
    mechanics: Mechanics


@contextmanager
def emulate(
    config: RigConfig,
    optics: Mapping[str, Optics],
    film: Callable[[str, float, float], Snapshot],
    patience: float = 30,
) -> Iterator[Emulation]:
    """The rig that `config` lays out, whatever drivers it names. A simulated world has the `optics` and the `film`.

    The drivers get the `patience` that emulating their devices on a busy computer calls for.
    """
    mechanics = Mechanics(config.table.pulses_per_turn)
    cameras = [
        EmulatedCamera(
            camera.serial,
            optics[camera.name],
            partial(film, camera.name),
            mechanics,
            model=camera.model,
            fps=camera.fps,
            controller=f"0000:{index // 2:02x}:00.0",
        )
        for index, camera in enumerate(config.cameras)
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        EmulatedController(Path(folder, "grbl"), mechanics) as controller,
        EmulatedBus(cameras) as bus,
    ):
        real = config.model_copy(
            update={
                "cameras": tuple(camera.model_copy(update={"driver": "realsense"}) for camera in config.cameras),
                "table": config.table.model_copy(update={"driver": "grbl", "port": str(controller.port)}),
                "light": config.light.model_copy(update={"driver": "grbl", "port": None}),
            }
        )
        drivers = {camera.name: RealSenseCamera(camera, bus, patience) for camera in real.cameras}
        grbl = Grbl(str(controller.port), real.table, patience=patience)
        rig = Rig(real, RealClock(), dict(drivers), GrblTurntable(grbl), GrblLight(grbl))
        yield Emulation(rig, bus, controller, mechanics)
