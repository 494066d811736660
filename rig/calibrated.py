"""The stored calibration: where each camera stands, and what it sees of the empty table.

The rig's frame has z up the table's axis and its origin on the table top. It does not turn.
"""

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, check_format, write_bytes
from minimarket.dataset.schema import as_matrix
from minimarket.rig.config import SIM, RigConfig
from minimarket.rig.devices import Snapshot


@dataclass(frozen=True)
class Volume:
    """The cylinder on the table inside which points are kept."""

    radius: float
    height: float


@dataclass(frozen=True)
class EmptyTable:
    depth: np.ndarray
    """H×W float32 metres, through the depth lens; 0 where there is none."""
    color: np.ndarray
    """H×W×3 uint8, through the colour lens, at the plan's brightest level."""
    noise: float
    """The depth's standard deviation at one metre. It grows with the square of the range."""


@dataclass(frozen=True)
class CalibratedCamera:
    serial: str
    pose: np.ndarray
    """4×4, from the depth camera's frame to the rig's."""
    error: float
    """RMS, in metres, on board pictures that the fit did not use."""
    empty: EmptyTable


@dataclass(frozen=True)
class Calibration:
    cameras: dict[str, CalibratedCamera]
    """By the camera's name in the rig file."""
    volume: Volume
    made: str = ""
    """When, in ISO 8601."""

    def uncovered(self, config: RigConfig) -> list[str]:
        """The rig's cameras that are new since, by name or by serial."""
        known = {name: camera.serial for name, camera in self.cameras.items()}
        return [camera.name for camera in config.cameras if known.get(camera.name) != camera.serial]

    def problem(self, config: RigConfig) -> str | None:
        """Why the rig, as its file has it now, cannot capture with this calibration."""
        if new := self.uncovered(config):
            return f"does not cover {', '.join(new)}. Run `minimarket calibrate`."
        for camera in config.cameras:
            empty = self.cameras[camera.name].empty
            sizes = empty.depth.shape[::-1], empty.color.shape[1::-1]
            # A driver of the user's own chooses its own sizes.
            if camera.driver in ("realsense", SIM) and sizes != (camera.depth_size, camera.color):
                return f'has camera "{camera.name}" at another resolution. Run `minimarket calibrate`.'
        return None

    def summary(self) -> dict[str, Any]:
        """All but the pictures, as JSON values."""
        cameras = {
            name: {
                "serial": camera.serial,
                "pose": [list(row) for row in as_matrix(camera.pose)],
                "error": float(camera.error),
                "noise": float(camera.empty.noise),
            }
            for name, camera in self.cameras.items()
        }
        volume = {"radius": float(self.volume.radius), "height": float(self.volume.height)}
        return {"format": FORMAT, "made": self.made, "volume": volume, "cameras": cameras}


def record_empty_table(snapshots: Sequence[Snapshot]) -> EmptyTable:
    """Average one camera's snapshots, four or more, of the bare table at the plan's brightest level."""
    if len(snapshots) < 2:
        raise ValueError("the depth's noise cannot be measured from one snapshot")
    steps = np.stack([snapshot.depth for snapshot in snapshots])
    scale = np.float32(snapshots[0].optics.depth_scale)
    seen = np.count_nonzero(steps, axis=0)
    depth = steps.sum(axis=0, dtype=np.float32) * scale / np.maximum(seen, 1).astype(np.float32)
    depth[2 * seen <= len(snapshots)] = 0
    steady = (seen == len(snapshots))[::4, ::4]
    spread = steps[:, ::4, ::4][:, steady].std(axis=0, ddof=1) * scale / depth[::4, ::4][steady] ** 2
    # Pixels on an edge flicker between two surfaces, so the wildest are left out.
    calm = np.sort(spread)[: int(0.98 * len(spread))]
    color = np.zeros(snapshots[0].color.shape, np.float32)
    for snapshot in snapshots:
        color += snapshot.color
    noise = float(np.sqrt(np.mean(calm**2))) if len(calm) else 0.0
    return EmptyTable(depth, np.rint(color / len(snapshots)).astype(np.uint8), noise)


def write_calibration(path: Path, calibration: Calibration) -> None:
    arrays: dict[str, Any] = {"summary": np.frombuffer(msgspec.json.encode(calibration.summary()), np.uint8)}
    for name, camera in calibration.cameras.items():
        arrays |= {f"{name}.depth": camera.empty.depth, f"{name}.color": camera.empty.color}
    np.savez(buffer := io.BytesIO(), **arrays)
    write_bytes(path, buffer.getbuffer())


def read_calibration(path: Path) -> Calibration:
    if not path.is_file():
        raise MinimarketError(f"{path}: is missing, so the rig is not calibrated. Run `minimarket calibrate`.")
    data = path.read_bytes()
    try:
        with np.load(io.BytesIO(data)) as arrays:
            summary = msgspec.json.decode(arrays["summary"].tobytes())
            check_format(path, summary["format"])
            cameras = {
                name: CalibratedCamera(
                    camera["serial"],
                    np.array(camera["pose"], np.float64).reshape(4, 4),
                    camera["error"],
                    EmptyTable(arrays[f"{name}.depth"], arrays[f"{name}.color"], camera["noise"]),
                )
                for name, camera in summary["cameras"].items()
            }
            return Calibration(cameras, Volume(**summary["volume"]), summary["made"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, TypeError, ValueError):
        raise MinimarketError(f"{path}: is damaged, or is not a calibration. Run `minimarket calibrate`.") from None
