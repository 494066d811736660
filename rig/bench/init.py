"""Writing a commented `rig.yaml` for what is plugged in."""

import json
from dataclasses import dataclass
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, refuse_overwrite, write_bytes
from minimarket.rig.bench.bandwidth import overloaded
from minimarket.rig.config import CameraConfig, TableConfig
from minimarket.rig.drivers import NO_CAMERA, camera_bus
from minimarket.rig.drivers.usb import CameraBus, Plugged, arduino_ports

_FILE = """\
# A minimarket rig. Lengths are metres, angles degrees and times seconds.
# After a change, run `minimarket doctor` and then `minimarket calibrate`.

plan:
  steps: {steps}  # Stops in one turn of the table.
  levels: {levels}  # Light levels at each stop, above 0 and up to 1.

# `minimarket doctor --pictures DIR` saves what each camera sees, to tell them apart and to aim them.
cameras:
{cameras}
table:
{drive}
  settle: {table.settle}  # The wait for the item to stop swaying. Liquids need more.
  radius: {table.radius}  # Measure your platter. Nothing beyond it is kept.
  headroom: {table.headroom}  # Nothing higher above the platter is kept.

light:
  driver: {light}  # `grbl` dims through pin D11 of the table's Arduino. `fixed` has no dimmer, and one level.
"""
_CAMERA = """\
  - name: {camera.name}  # Part of each view's file name.
    model: {model}
    serial: "{camera.serial}"
    depth: {camera.depth_size[0]}x{camera.depth_size[1]}
    color: {camera.color[0]}x{camera.color[1]}
    fps: {camera.fps}  # 30, 15 or 6. A lower rate spares the USB controller, and slows the capture.
    exposure: {camera.exposure}  # Keep it a multiple of 0.00102, the dimmer's period, or the picture has bands.
    gain: {camera.gain:g}  # 0 to 128. Set it so that white paper just stays below full white at the top level.
    white_balance: {camera.white_balance:g}  # Your lamps' colour temperature, from 2800 to 6500 kelvin.
"""
_MOTOR = """\
  driver: grbl  # Or `hand`, for a table without a motor.
  port: {port}
  pulses_per_turn: {table.pulses_per_turn:g}  # The motor's steps, times its microsteps, times the gear ratio.
  reverse: false  # The table must turn anticlockwise, seen from above.
  speed: {table.speed:g}  # Degrees a second.
  acceleration: {table.acceleration:g}  # Lower it if tall items wobble."""
_HAND = """\
  driver: hand  # With an Arduino that runs Grbl, make this `grbl` and give its port.
  # port: /dev/ttyACM0"""


@dataclass(frozen=True)
class Found:
    file: Path
    cameras: list[Plugged]
    port: str | None
    fps: dict[str, int]
    """By serial number."""


def init_rig(
    out: PathLike = "rig.yaml", port: str | None = None, overwrite: bool = False, *, bus: CameraBus | None = None
) -> Found:
    """Without a `port`, the only Arduino is taken; if there is none, the table is turned by hand."""
    out = Path(out)
    refuse_overwrite(out, overwrite)
    plugged = (bus or camera_bus()).plugged()
    if not plugged:
        raise MinimarketError(NO_CAMERA)
    ports = [port] if port else arduino_ports()
    if len(ports) > 1:
        raise MinimarketError(f"Each of {', '.join(ports)} could be the table's controller. Name it with --port.")
    cameras, table = _within_bandwidth(plugged), TableConfig()
    text = _FILE.format(
        steps=50 if ports else 12,
        levels=[0.3, 0.6, 1.0] if ports else [1.0],
        cameras="".join(_CAMERA.format(camera=camera, model=json.dumps(camera.model)) for camera in cameras),
        drive=_MOTOR.format(port=json.dumps(ports[0], ensure_ascii=False), table=table) if ports else _HAND,
        table=table,
        light="grbl" if ports else "fixed",
    )
    write_bytes(out, text.encode())
    return Found(out, plugged, ports[0] if ports else None, {camera.serial: camera.fps for camera in cameras})


def _within_bandwidth(plugged: list[Plugged]) -> list[CameraConfig]:
    cameras = [
        CameraConfig(name=f"camera{number}", model=found.model, serial=found.serial)
        for number, found in enumerate(plugged, 1)
    ]
    for fps in (15, 6):
        crowds = overloaded(cameras, {found.serial: found.controller for found in plugged}).values()
        cameras = [c.model_copy(update={"fps": fps}) if any(c in crowd for crowd in crowds) else c for c in cameras]
    return cameras
