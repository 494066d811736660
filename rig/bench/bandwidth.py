"""Whether the USB controllers can carry the cameras."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from minimarket.rig.config import CameraConfig

CONTROLLER_MEGABITS = 2000
"""What one 5 Gbit/s controller is trusted to carry without dropping frames."""


def megabits(camera: CameraConfig) -> float:
    """A second. Both streams cross the cable at 16 bits a pixel."""
    return 16 * camera.fps * sum(width * height for width, height in (camera.depth_size, camera.color)) / 1e6


def overloaded(cameras: Iterable[CameraConfig], controllers: Mapping[str, str]) -> dict[str, list[CameraConfig]]:
    """The controllers that carry too much, with their cameras. `controllers` is by serial number."""
    groups = defaultdict(list)
    for camera in cameras:
        if controller := controllers.get(camera.serial):
            groups[controller].append(camera)
    return {name: group for name, group in groups.items() if sum(map(megabits, group)) > CONTROLLER_MEGABITS}
