"""The one world that the twins share. Tests ask it, and not the devices, what really happened."""

import itertools
import threading
from dataclasses import dataclass, replace

import numpy as np

from minimarket.core.camera import Pinhole, spin
from minimarket.rig.calibrated import CalibratedCamera, Calibration, EmptyTable, Volume
from minimarket.rig.config import RigConfig
from minimarket.rig.devices import Snapshot
from minimarket.rig.geometry import Box
from minimarket.rig.sim import sensor
from minimarket.rig.sim.render import Canvas, draw
from minimarket.rig.sim.room import empty_room
from minimarket.rig.sim.things import Thing

_Patch = tuple[Box, Canvas] | None


@dataclass(frozen=True)
class Sight:
    """All that decides one camera's picture at one moment, so that it can be rendered later."""

    camera: str
    pose: np.ndarray
    item: Thing | None
    place: np.ndarray
    """From the item's frame to the rig's."""
    level: float
    draw: int


class World:
    def __init__(
        self, config: RigConfig, item: Thing | None = None, seed: int = 0, poses: dict[str, np.ndarray] | None = None
    ) -> None:
        self.config = config
        self.item = item
        self.item_pose = np.eye(4)
        """From the item's frame to the table's."""
        self.degrees = 0.0
        self.level = 0.0
        self.poses = {camera.name: camera.placement.pose for camera in config.cameras} | (poses or {})
        """From each depth camera's frame to the rig's."""
        self.optics = {camera.name: sensor.optics_of(camera) for camera in config.cameras}
        self._models = {camera.name: sensor.model_of(camera) for camera in config.cameras}
        self._draws = itertools.count(int(np.random.default_rng(seed).integers(2**16)))
        self._locks = {name: threading.Lock() for name in self.poses}
        self._drawn: dict[str, tuple[object, _Patch, _Patch]] = {}

    def sight(self, camera: str, degrees: float | None = None, level: float | None = None) -> Sight:
        place = spin(self.degrees if degrees is None else degrees) @ self.item_pose
        level = self.level if level is None else level
        return Sight(camera, self.poses[camera].copy(), self.item, place, level, next(self._draws))

    def snapshot(self, camera: str, degrees: float | None = None, level: float | None = None) -> Snapshot:
        """What a camera sees now, or would see at another angle or level, with fresh noise."""
        return self.render(self.sight(camera, degrees, level))

    def render(self, sight: Sight) -> Snapshot:
        name, radius = sight.camera, self.config.table.radius
        views = self._lenses(name, sight.pose)
        rooms = [empty_room(lens, pose, radius) for lens, pose in views]
        with self._locks[name]:  # The light levels of one step share their rays.
            key = sight.item, sight.place.tobytes(), sight.pose.tobytes(), id(self.optics[name])
            if name not in self._drawn or self._drawn[name][0] != key:
                near, colored = (
                    draw(sight.item, sight.place, lens, pose, room) if sight.item else None
                    for (lens, pose), room in zip(views, rooms, strict=True)
                )
                self._drawn[name] = key, near, colored
            _, near, colored = self._drawn[name]
        depth = sensor.measure(rooms[0], self._models[name].noise, self._nearest(name), sight.draw, near)
        color = sensor.expose(rooms[1], sensor.brightness(sight.level), sight.draw, colored)
        return Snapshot(depth, color, self.optics[name])

    def calibration(self) -> Calibration:
        """What a faultless `calibrate` would store, were it run now."""
        table, cameras = self.config.table, {}
        for camera in self.config.cameras:
            name, pose = camera.name, self.poses[camera.name].copy()
            near, colored = (empty_room(lens, at, table.radius) for lens, at in self._lenses(name, pose))
            color = sensor.expose(colored, sensor.brightness(self.config.plan.levels[-1]), 0)
            empty = EmptyTable(near.depth, color, self._models[name].noise)
            if near.depth.min() < self._nearest(name):
                empty = replace(empty, depth=np.where(near.depth < self._nearest(name), 0, near.depth))
            cameras[name] = CalibratedCamera(camera.serial, pose, 0.0, empty)
        return Calibration(cameras, Volume(table.radius, table.headroom))

    def _lenses(self, name: str, pose: np.ndarray) -> list[tuple[Pinhole, np.ndarray]]:
        optics = self.optics[name]
        return [(optics.depth, pose), (optics.color, optics.color_pose(pose))]

    def _nearest(self, name: str) -> float:
        model = self._models[name]
        return model.nearest * self.optics[name].depth.width / model.width
