"""Software devices of the RealSense SDK, which it lists, opens and reads like real cameras."""

import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyrealsense2 as rs

from minimarket.core.camera import Pinhole
from minimarket.rig.devices import Optics, Snapshot
from minimarket.rig.drivers.frames import wall_lead
from minimarket.rig.drivers.realsense import FORMATS
from minimarket.rig.drivers.usb import CameraBus
from minimarket.rig.emulated.mechanics import Mechanics

Film = Callable[[float, float], Snapshot]
"""What one camera sees with the table at so many degrees and the light at such a level."""

_SWITCH = (0, 1, 1, 1)
_OPTIONS = {  # Least, most, step and default, as a D435 has them.
    "depth": {
        "exposure": (1, 165000, 1, 8500),
        "emitter_enabled": (0, 2, 1, 1),
        "laser_power": (0, 360, 30, 150),
    },
    "color": {
        "exposure": (1, 10000, 1, 166),
        "gain": (0, 128, 1, 64),
        "white_balance": (2800, 6500, 10, 4600),
        "enable_auto_white_balance": _SWITCH,
        "auto_exposure_priority": _SWITCH,
    },
}
_SECONDS_A_UNIT = {"depth": 1e-6, "color": 1e-4}
_LAG = {"depth": 0.06, "color": 0.1}
_MOST_UNREAD = 8
"""Frames in the driver's queue. The SDK drops a sensor's frames once 16 are in use."""
_SOFTWARE_ONLY = 0x100 | 0xFF
_uids = itertools.count(1)


class EmulatedCamera:
    """Streams late, as a real one does. A frame during whose exposure anything changed is a blank grey.

    After a stall of the computer it sends every frame that is overdue, no faster than the driver reads them.
    """

    def __init__(
        self,
        serial: str,
        optics: Optics,
        film: Film,
        mechanics: Mechanics,
        *,
        model: str = "D435",
        fps: int = 30,
        usb: str = "3.2",
        controller: str = "0000:00:14.0",
    ) -> None:
        self.serial = serial
        self.plugged = True
        self.stalled: set[str] = set()
        """Streams that send nothing until the camera is reset."""
        self.domain = rs.timestamp_domain.global_time
        self.queue: Callable[[], rs.frame_queue | None] = lambda: None
        """The driver's, while it has one."""
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.device.register_info(rs.camera_info.name, f"Intel RealSense {model}")
        self.device.register_info(rs.camera_info.usb_type_descriptor, usb)
        self.device.register_info(
            rs.camera_info.physical_port, f"/sys/devices/pci0000:00/{controller}/usb2/2-1/2-1:1.0/video4linux/video0"
        )
        self.sensors = {"depth": self.device.add_sensor("Stereo Module"), "color": self.device.add_sensor("RGB Camera")}
        self._profiles = {stream: self._add(stream, getattr(optics, stream), fps) for stream in self.sensors}
        self.sensors["depth"].add_read_only_option(rs.option.depth_units, optics.depth_scale)
        shift = rs.extrinsics()
        shift.rotation = optics.color_from_depth[:3, :3].ravel(order="F").tolist()
        shift.translation = optics.color_from_depth[:3, 3].tolist()
        self._profiles["depth"].register_extrinsics_to(self._profiles["color"], shift)
        self._film, self._mechanics, self._period = lru_cache(maxsize=3)(film), mechanics, 1 / fps
        self._blank: dict[str, np.ndarray] = {
            "depth": np.zeros((optics.depth.height, optics.depth.width), np.uint16),
            "color": np.full((optics.color.height, optics.color.width, 3), 128, np.uint8),
        }

    def stream(self, stop: threading.Event, phase: float) -> None:
        lead, first = wall_lead()[0], time.monotonic() + phase * self._period
        for tick in itertools.count():
            due = first + tick * self._period
            if stop.wait(max(0.0, due - time.monotonic())):
                return
            while self._unread() >= _MOST_UNREAD:
                if stop.wait(0.002):
                    return
            for stream, sensor in self.sensors.items():
                if self.plugged and stream not in self.stalled and sensor.get_active_streams():
                    readout = due - math.ceil(_LAG[stream] / self._period) * self._period
                    stamp = due if self.domain == rs.timestamp_domain.system_time else readout
                    self._push(stream, self._exposed(stream, readout), tick, stamp + lead)

    def _unread(self) -> int:
        queue = self.queue()
        streaming = any(sensor.get_active_streams() for sensor in self.sensors.values())
        return queue.size() if queue is not None and streaming else 0

    def _exposed(self, stream: str, readout: float) -> np.ndarray:
        sensor, rig = self.sensors[stream], self._mechanics
        opened = readout - sensor.get_option(rs.option.exposure) * _SECONDS_A_UNIT[stream]
        moments = (opened, readout, readout + self._period)
        states = {(rig.degrees(moment), rig.level(moment)) for moment in moments}
        if len(states) > 1 or any(rig.motor(moment).speed for moment in moments):
            return self._blank[stream]
        degrees, level = states.pop()
        if level and self.sensors["color"].get_option(rs.option.enable_auto_exposure):
            level = 1.0
        return getattr(self._film(degrees, level), stream)

    def _push(self, stream: str, picture: np.ndarray, number: int, stamp: float) -> None:
        picture = np.ascontiguousarray(picture)
        frame = rs.software_video_frame()
        frame.stride, frame.bpp = picture.strides[:2]
        frame.pixels, frame.profile, frame.frame_number = picture, self._profiles[stream], number
        frame.timestamp, frame.domain = 1000 * stamp, self.domain
        self.sensors[stream].on_video_frame(frame)

    def _add(self, stream: str, camera: Pinhole, fps: int) -> rs.video_stream_profile:
        lens = rs.intrinsics()
        lens.width, lens.height, lens.coeffs = camera.width, camera.height, list(camera.distortion)
        lens.fx, lens.fy, lens.ppx, lens.ppy = camera.fx, camera.fy, camera.cx, camera.cy
        lens.model = rs.distortion.brown_conrady if stream == "depth" else rs.distortion.inverse_brown_conrady
        video = rs.video_stream()
        video.type, video.fmt = FORMATS[stream]
        video.width, video.height, video.fps, video.intrinsics = camera.width, camera.height, fps, lens
        video.uid, video.bpp = next(_uids), 2 if stream == "depth" else 3
        sensor = self.sensors[stream]
        for name, values in ({"enable_auto_exposure": _SWITCH} | _OPTIONS[stream]).items():
            limits = rs.option_range()
            limits.min, limits.max, limits.step, limits.default = values
            sensor.add_option(getattr(rs.option, name), limits, True)
        return sensor.add_video_stream(video, True).as_video_stream_profile()


class EmulatedBus(CameraBus):
    """A context that holds these cameras and no real one. They stream while it is entered."""

    def __init__(self, cameras: list[EmulatedCamera]) -> None:
        super().__init__(rs.context({"dds": False, "device-mask": _SOFTWARE_ONLY}))
        self.cameras = {camera.serial: camera for camera in cameras}
        # Without a pipeline on it, a context forgets a software device at once.
        self._anchor = rs.pipeline(self.context)
        for camera in cameras:
            camera.device.add_to(self.context)
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=camera.stream, args=(self._stop, index / len(cameras)), daemon=True)
            for index, camera in enumerate(cameras)
        ]

    def __enter__(self) -> "EmulatedBus":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def devices(self) -> dict[str, rs.device]:
        return {serial: device for serial, device in super().devices().items() if self.cameras[serial].plugged}

    def queue_for(self, device: rs.device) -> rs.frame_queue:
        queue = super().queue_for(device)
        self.cameras[device.get_info(rs.camera_info.serial_number)].queue = weakref.ref(queue)
        return queue

    def reset(self, device: rs.device) -> None:
        self.cameras[device.get_info(rs.camera_info.serial_number)].stalled.clear()
