"""What is plugged in: RealSense cameras, and serial ports that look like an Arduino."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyrealsense2 as rs
from serial.tools import list_ports

# Arduino's two vendor numbers, then those of the CH340, FTDI and CP210x chips on its clones.
_ARDUINO_VENDORS = {0x2341, 0x2A03, 0x1A86, 0x0403, 0x10C4}


@dataclass(frozen=True)
class Plugged:
    serial: str
    model: str
    """Such as D435."""
    usb: str
    """The link's version, such as 3.2; empty if it is not known."""
    controller: str
    """The PCI address of its USB controller; empty if it is not known."""

    @property
    def slow(self) -> bool:
        return self.usb.startswith(("1", "2"))


class CameraBus:
    """The cameras that one SDK context can see."""

    def __init__(self, context: rs.context | None = None) -> None:
        self.context = context or rs.context({"dds": False})
        self._lock = threading.Lock()

    def devices(self) -> dict[str, rs.device]:
        """By serial number."""
        found = {}
        with self._lock:
            listed = self.context.query_devices()
            for index in range(len(listed)):
                with suppress(RuntimeError):  # One camera that is restarting must not hide the others.
                    device = listed[index]
                    found[device.get_info(rs.camera_info.serial_number)] = device
        return found

    def plugged(self) -> list[Plugged]:
        return [describe(device) for _, device in sorted(self.devices().items())]

    def queue_for(self, device: rs.device) -> rs.frame_queue:
        """Where the camera's frames wait for their reader."""
        return rs.frame_queue(30)

    def reset(self, device: rs.device) -> None:
        device.hardware_reset()


def describe(device: rs.device) -> Plugged:
    def info(kind: rs.camera_info) -> str:
        return device.get_info(kind) if device.supports(kind) else ""

    name = info(rs.camera_info.name)
    model = re.search(r"D\d{3}", name)
    controller = re.search(r"/([0-9a-f:.]+)/usb\d+/", info(rs.camera_info.physical_port))
    return Plugged(
        info(rs.camera_info.serial_number),
        model[0] if model else name,
        info(rs.camera_info.usb_type_descriptor),
        controller[1] if controller else "",
    )


def arduino_ports() -> list[str]:
    """None is opened, because that would reboot whatever machine is behind it."""
    lasting = {str(link.resolve()): str(link) for link in Path("/dev/serial/by-id").glob("*")}
    ports = (port.device for port in list_ports.comports() if port.vid in _ARDUINO_VENDORS)
    return sorted(lasting.get(port, port) for port in ports)
