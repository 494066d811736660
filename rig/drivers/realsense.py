"""A RealSense D400 camera.

Its two sensors are read directly. The SDK's pipeline would keep only the newest pair of frames, and would pair new
depth with old colour when colour stalls.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import numpy as np
import pyrealsense2 as rs

from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError
from minimarket.core.intrinsics import realsense_pinhole
from minimarket.rig.config import CameraConfig
from minimarket.rig.devices import DeviceFault, Optics, Snapshot
from minimarket.rig.drivers.frames import FrameReader, exposure_span
from minimarket.rig.drivers.usb import CameraBus, describe
from minimarket.rig.drivers.windows import STREAMS, Windows

FORMATS = {"depth": (rs.stream.depth, rs.format.z16), "color": (rs.stream.color, rs.format.rgb8)}


class RealSenseCamera:
    def __init__(self, config: CameraConfig, bus: CameraBus, patience: float = 5.0) -> None:
        """A camera that sends nothing for `patience` seconds counts as gone."""
        self.config = config
        self._called = f'camera "{config.name}" (serial {config.serial or "missing"})'
        self.bus, self._patience = bus, patience
        self._sensors: list[rs.sensor] = []
        self._reader: FrameReader | None = None
        self._optics: Optics | None = None

    @property
    def optics(self) -> Optics:
        if self._optics is None:
            raise DeviceFault(f"{self._called} is not open.")
        return self._optics

    @property
    def stamps_its_frames(self) -> bool:
        """False where the kernel hides the camera's own timestamps, which makes every view slower."""
        return self._reader is None or not self._reader.stamped_on_arrival

    @property
    def hold(self) -> float:
        longest = max(self.config.exposure, self.config.depth_exposure)
        first, last = exposure_span(longest, self.config.fps, not self.stamps_its_frames)
        return last - first + (1 if self.stamps_its_frames else 1.5) / self.config.fps

    def open(self) -> None:
        self.close()
        device = self.bus.devices().get(self.config.serial)
        if device is None:
            raise DeviceFault(
                f"{self._called} is not plugged in. Check its cable. If you replaced the camera, "
                "put the new serial in the rig's file and run `minimarket calibrate`."
            )
        try:
            if not self._start(device) and not self._start(self._after_reset(device)):
                raise DeviceFault(
                    f"{self._called} sends no frames, even after a reset. Unplug it and plug it in again. "
                    "If that does not help, move it to another USB controller or lower `fps`."
                )
        except RuntimeError as error:  # The SDK raises nothing more particular.
            self.close()
            raise DeviceFault(
                f"{self._called} does not start: {error}. Close any other program that uses it, "
                "and check that librealsense's udev rules are installed."
            ) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.stop(f"{self._called} was closed.")
        while self._sensors:
            sensor = self._sensors.pop()
            self._bounded(sensor.stop)
            self._bounded(sensor.close)

    def watch(self, start: float, end: float) -> Future[Snapshot]:
        if reader := self._reader:
            return reader.windows.watch(start, end)
        failed: Future[Snapshot] = Future()
        failed.set_exception(DeviceFault(f"{self._called} is not open."))
        return failed

    def _start(self, device: rs.device) -> bool:
        """Start both streams, and say whether frames came."""
        if max(self.config.exposure, self.config.depth_exposure) > 1 / self.config.fps:
            raise DeviceFault(f"{self._called}: the exposure is longer than a frame. Shorten it, or lower `fps`.")
        chosen = {stream: self._choose(device, stream) for stream in STREAMS}
        (depth_sensor, depth), (color_sensor, color) = chosen.values()
        if color_sensor.name == depth_sensor.name:
            raise DeviceFault(f"{self._called} has no colour sensor of its own. Use a D415, D435 or D455.")
        shift, color_from_depth = depth.get_extrinsics_to(color), np.eye(4)
        color_from_depth[:3] = np.column_stack([np.reshape(shift.rotation, (3, 3), order="F"), shift.translation])
        scale = depth_sensor.get_option(rs.option.depth_units)
        self._optics = Optics(self._lens(depth), self._lens(color), color_from_depth, scale)

        queue = self.bus.queue_for(device)
        for stream, (sensor, profile) in chosen.items():
            sensor.open(profile)
            self._sensors.append(sensor)
            sensor.start(queue)
            self._set_options(sensor, stream)
        while queue.poll_for_frame():  # Made before the options were set.
            pass
        self._reader = FrameReader(
            queue, self.config, self._called, Windows(self._called, self._optics), self._patience
        )
        return self._reader.settled.result()

    def _choose(self, device: rs.device, stream: str) -> tuple[rs.sensor, rs.video_stream_profile]:
        offered = {}
        for sensor in device.query_sensors():
            for profile in sensor.get_stream_profiles():
                if (profile.stream_type(), profile.format()) == FORMATS[stream]:
                    video = profile.as_video_stream_profile()
                    offered[video.width(), video.height(), video.fps()] = sensor, video
        width, height = self.config.depth_size if stream == "depth" else self.config.color
        if found := offered.get((width, height, self.config.fps)):
            return found
        sizes = ", ".join(f"{w}×{h}" for w, h, fps in sorted(offered) if fps == self.config.fps) or "none"
        remedy = f"At that rate it offers {sizes}. Change its size or `fps` in the rig's file."
        if describe(device).slow:
            remedy = "It is on a USB 2 link. Push its plug right in, and use a USB 3 cable and port."
        raise DeviceFault(f"{self._called} has no {stream} mode of {width}×{height} at {self.config.fps} fps. {remedy}")

    def _set_options(self, sensor: rs.sensor, stream: str) -> None:
        # The user's come first, since a `visual_preset` sets the exposure too.
        own = self._own_options(sensor) if stream == "depth" else {}
        for name, value in (own | _options(self.config, stream)).items():
            option = getattr(rs.option, name)
            if name in ("global_time_enabled", "auto_exposure_priority") and not sensor.supports(option):
                continue
            limits = sensor.get_option_range(option)
            if not limits.min <= value <= limits.max:
                raise DeviceFault(
                    f"{self._called}: its {stream} {name} goes from {limits.min:g} to {limits.max:g} in the SDK's "
                    f"units, and {value:g} was asked. Correct it in the rig's file."
                )
            if limits.step:
                value = limits.min + round((value - limits.min) / limits.step) * limits.step
            sensor.set_option(option, value)
            if not math.isclose(sensor.get_option(option), value, rel_tol=0.02):
                raise DeviceFault(f"{self._called} does not keep its {stream} {name}. Unplug it and plug it in again.")

    def _own_options(self, sensor: rs.sensor) -> dict[str, float]:
        offered = {option.name for option in sensor.get_supported_options() if not sensor.is_option_read_only(option)}
        # The depth's unit is read before these are set, and the rest have keys of their own.
        offered -= {"depth_units", *_options(self.config, "depth")}
        values = {}
        for name, text in sorted(self.config.options.items(), key=lambda option: option[0] != "visual_preset"):
            if name not in offered:
                raise DeviceFault(
                    f"{self._called}: `options` cannot set {name}. Choose from {', '.join(sorted(offered))}."
                )
            try:
                values[name] = float(text)
            except (TypeError, ValueError):
                raise DeviceFault(f"{self._called}: its option {name} is {text!r}. Give a number.") from None
        return values

    def _lens(self, profile: rs.video_stream_profile) -> Pinhole:
        try:
            return realsense_pinhole(profile.get_intrinsics())
        except MinimarketError as error:
            raise DeviceFault(f"{self._called}: {error}") from None

    def _after_reset(self, device: rs.device) -> rs.device:
        """A camera can be listed and yet send nothing, mostly after a crash. A reset acts as a replug."""
        self.close()
        self._bounded(lambda: self.bus.reset(device))
        for _ in range(4):
            time.sleep(self._patience * 0.6)
            if found := self.bus.devices().get(self.config.serial):
                return found
        raise DeviceFault(f"{self._called} did not come back from a reset. Unplug it and plug it in again.")

    def _bounded(self, call: Callable[[], None]) -> None:
        """Calls on a camera that has gone can fail or hang."""

        def attempt() -> None:
            with suppress(RuntimeError):
                call()

        thread = threading.Thread(target=attempt, daemon=True)
        with suppress(RuntimeError):  # No thread can start while Python exits.
            thread.start()
            thread.join(self._patience)


def _options(config: CameraConfig, stream: str) -> dict[str, float]:
    """In the order in which to set them. The two sensors count exposure in different units."""
    fixed: dict[str, float] = {"global_time_enabled": 1, "enable_auto_exposure": 0}
    if stream == "depth":
        return fixed | {"exposure": round(config.depth_exposure * 1e6), "emitter_enabled": config.projector}
    fixed |= {"auto_exposure_priority": 0, "enable_auto_white_balance": 0, "white_balance": config.white_balance}
    return fixed | {"exposure": round(config.exposure * 1e4), "gain": config.gain}
