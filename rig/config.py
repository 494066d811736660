"""`rig.yaml`: which devices make the rig, where the cameras stand, and what a capture records."""

import re
import unicodedata
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from minimarket.core.camera import look_at
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.settings import Settings, read_settings

SIM = "sim"
MAX_STEPS = 720
_WITHOUT_OPTIONS = (SIM, "grbl", "hand", "fixed")


def _split_size(given: Any) -> Any:
    return given.lower().replace("×", "x").split("x") if isinstance(given, str) else given


def _built_in_in_any_case(driver: Any) -> Any:
    plain = unicodedata.normalize("NFKC", str(driver)).lower()
    return plain if plain in ("realsense", *_WITHOUT_OPTIONS) else driver


_Driver = Annotated[str, BeforeValidator(_built_in_in_any_case)]
_Pixels = Annotated[int, Field(ge=32, le=4096)]
Size = Annotated[tuple[_Pixels, _Pixels], BeforeValidator(_split_size)]
"""Width and height, typed as `1280x720` or `[1280, 720]`."""


class Plan(Settings):
    """At each step of one turn, every camera records at each light level."""

    steps: int = Field(default=50, ge=1, le=MAX_STEPS)
    levels: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        default=(0.3, 0.6, 1.0), min_length=1, max_length=16
    )

    @field_validator("levels")
    @classmethod
    def _rising(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(levels)) < len(levels):
            raise ValueError("a level is given twice")
        return tuple(sorted(levels))

    def degrees(self, step: int) -> float:
        return 360 * step / self.steps


class Placement(Settings):
    """Roughly where a camera stands, seen from the middle of the table top. `calibrate` measures it exactly."""

    azimuth: float = 0
    """Degrees anticlockwise, seen from above."""
    elevation: float = Field(default=35, ge=0, le=90)
    """Degrees above the table top."""
    distance: float = Field(default=0.65, gt=0.05, le=5)
    aim: float = Field(default=0.12, ge=-1, le=1)
    """The height on the table's axis that the camera faces."""

    @property
    def pose(self) -> np.ndarray:
        """4×4, from the camera's frame to the rig's."""
        around, up = np.radians([self.azimuth, self.elevation])
        eye = self.distance * np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
        return look_at(eye, np.array([0, 0, self.aim]))


class CameraConfig(Settings):
    name: str
    """Part of each view's file name."""
    driver: _Driver = "realsense"
    model: str = "D435"
    serial: str = Field(default="", pattern=r"^[A-Za-z0-9_.:-]{0,64}$")
    placement: Placement = Placement()
    depth: Size | None = None
    """Left out, the model's best mode."""
    color: Size = (1280, 720)
    fps: int = Field(default=30, ge=1, le=300)
    exposure: float = Field(default=0.0102, gt=0, le=1)
    """Of the colour picture, in seconds. The default is ten periods of Grbl's dimmer."""
    gain: float = Field(default=64, ge=0)
    white_balance: float = Field(default=4600, ge=2000, le=10000)
    """Kelvin."""
    depth_exposure: float = Field(default=0.0085, gt=0, le=1)
    """Seconds. Dark items give more depth with a longer one."""
    projector: bool = True
    options: dict[str, Any] = Field(default_factory=dict)
    """The SDK's options for a RealSense's depth sensor, such as `laser_power`, or those of a driver of your own."""

    @field_validator("name")
    @classmethod
    def _fit_for_a_file_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise ValueError("it goes into file names, so give it up to 40 of A-Z, a-z, 0-9, _ and -, with no spaces")
        return name

    @property
    def depth_size(self) -> tuple[int, int]:
        return self.depth or ((1280, 720) if "D41" in self.model.upper() else (848, 480))


class TableConfig(Settings):
    driver: _Driver = "grbl"
    """`grbl`, `hand`, `sim`, or the name of an entry point."""
    port: str | None = None
    baud: int = Field(default=115200, gt=0)
    pulses_per_turn: float = Field(default=3200, ge=50, le=1_000_000)
    """The motor's steps a turn, times its microsteps, times the gear ratio."""
    speed: float = Field(default=60, ge=0.1, le=720)
    """Degrees a second."""
    acceleration: float = Field(default=180, ge=0.1, le=10000)
    """Degrees a second squared."""
    reverse: bool = False
    """True if the motor is wired to turn clockwise."""
    settle: float = Field(default=0.2, ge=0, le=60)
    """Seconds for the item to stop swaying after a move. The orchestrator waits them, not the driver."""
    radius: float = Field(default=0.17, ge=0.02, le=1)
    """Of the platter. Nothing beyond it is kept."""
    headroom: float = Field(default=0.40, ge=0.02, le=2)
    """Nothing higher above the platter is kept."""
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def tolerance(self) -> float:
        """Degrees by which the table may miss an angle."""
        return 4.0 if self.driver == "hand" else 0.0


class LightConfig(Settings):
    driver: _Driver = "grbl"
    """`grbl` (the table's controller), `fixed` (no dimmer), `sim`, or the name of an entry point."""
    port: str | None = None
    """Left out, the table's port."""
    options: dict[str, Any] = Field(default_factory=dict)


class RigConfig(Settings):
    plan: Plan = Plan()
    cameras: tuple[CameraConfig, ...] = Field(min_length=1, max_length=64)
    table: TableConfig = TableConfig()
    light: LightConfig = LightConfig()
    calibration: str | None = None
    """The file that `calibrate` writes, from this file's folder. Left out, `rig.yaml` has `rig.calibration.npz`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [camera.name.lower() for camera in self.cameras]
        serials = [camera.serial for camera in self.cameras if camera.serial]
        for kind, values in (("name", names), ("serial", serials)):
            if twice := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f'two cameras have the {kind} "{twice[0]}"')
        if self.light.driver == "fixed" and len(self.plan.levels) > 1:
            raise ValueError("a fixed light has one level, so the plan needs `levels: [1.0]`")
        devices: list[CameraConfig | TableConfig | LightConfig] = [*self.cameras, self.table, self.light]
        for device in devices:
            if device.options and device.driver in _WITHOUT_OPTIONS:
                raise ValueError(f'the driver "{device.driver}" takes no `options`')
        if SIM in self._drivers and not self.simulated:
            others = " and ".join(f'"{driver}"' for driver in sorted(self._drivers - {SIM}))
            raise ValueError(f"either every device has `driver: sim` or none has, and here some have {others}")
        return self

    @property
    def _drivers(self) -> set[str]:
        return {self.table.driver, self.light.driver, *(camera.driver for camera in self.cameras)}

    @property
    def simulated(self) -> bool:
        return self._drivers == {SIM}

    def calibration_path(self, source: Path) -> Path:
        """Where the calibration of the rig that was read from `source` is kept."""
        return source.parent / (self.calibration or f"{source.stem}.calibration.npz")


def rig_path(rig: PathLike) -> Path:
    """The file that `--rig` means: itself, or for the word `sim` the paper's rig, simulated."""
    return Path(str(files("minimarket.configs") / "rigs" / "paper.yaml")) if rig == SIM else Path(rig)


def read_rig(rig: PathLike) -> RigConfig:
    path = rig_path(rig)
    if not path.is_file():
        raise MinimarketError(
            f"{path}: there is no such rig file. Write one with `minimarket init`, or try the simulator with --rig sim."
        )
    return read_settings(path, RigConfig)
