"""Drivers for real hardware, chosen by the `driver` of each device in a rig's file.

A package adds its own through the entry point groups `minimarket.cameras`, `minimarket.turntables` and
`minimarket.lights`. The entry is called with the device's settings, and returns it unopened.
"""

from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minimarket.core.errors import MinimarketError
from minimarket.rig.config import CameraConfig, LightConfig, RigConfig, TableConfig
from minimarket.rig.devices import Camera, Light, Turntable
from minimarket.rig.drivers.by_hand import FixedLight, HandTurntable

if TYPE_CHECKING:
    from minimarket.rig.drivers.usb import CameraBus

NO_CAMERA = (
    "No RealSense camera is plugged in. Check the cables, and that librealsense's udev rules are installed. "
    "To try minimarket without hardware, pass --rig sim to `doctor`, `calibrate` or `capture`."
)


@cache
def camera_bus() -> "CameraBus":
    """The cameras of this computer. The SDK wants them all in one context."""
    from minimarket.rig.drivers.usb import CameraBus

    return CameraBus()


def build_camera(config: CameraConfig) -> Camera:
    if config.driver != "realsense":
        return _plug_in("cameras", config, ["realsense"])
    from minimarket.rig.drivers.realsense import RealSenseCamera

    return RealSenseCamera(config, camera_bus())


def build_table_and_light(config: RigConfig) -> tuple[Turntable, Light]:
    from minimarket.rig.drivers.grbl import Grbl, GrblLight, GrblTurntable

    controllers: dict[Path, Grbl] = {}

    def controller(part: str, port: str | None) -> Grbl:
        if not port:
            raise MinimarketError(f"{part}: the grbl driver needs a `port`. Add it, such as `port: /dev/ttyACM0`.")
        return controllers.setdefault(Path(port).resolve(), Grbl(port, config.table))

    tables = {"grbl": lambda: GrblTurntable(controller("table", config.table.port)), "hand": HandTurntable}
    lights = {
        "grbl": lambda: GrblLight(controller("light", config.light.port or config.table.port)),
        "fixed": FixedLight,
    }
    return _choose("turntables", config.table, tables), _choose("lights", config.light, lights)


def _choose(kind: str, config: TableConfig | LightConfig, built_in: dict[str, Any]) -> Any:
    return built_in[config.driver]() if config.driver in built_in else _plug_in(kind, config, list(built_in))


def _plug_in(kind: str, config: CameraConfig | TableConfig | LightConfig, built_in: list[str]) -> Any:
    entries = entry_points(group=f"minimarket.{kind}")
    if config.driver not in entries.names:
        raise MinimarketError(
            f'there is no driver "{config.driver}" for {kind}, only {", ".join([*built_in, *sorted(entries.names)])}. '
            "Correct the name, or install the package that has the driver."
        )
    entry = entries[config.driver]
    try:
        make = entry.load()
    except (ImportError, AttributeError) as error:
        raise MinimarketError(
            f'the driver "{config.driver}" ({entry.value}) does not load: {error}. Install its package again.'
        ) from None
    return make(config)
