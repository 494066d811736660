"""A whole capture through the real drivers: 8 software cameras of the SDK, and Grbl on a pseudo-terminal.

python -m benchmarks.real_drivers [FPS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.calibration import distances
from minimarket.core.camera import moved, spin
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import View
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.config import RigConfig, read_rig
from minimarket.rig.emulated.bench import emulate
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_TARGET
from minimarket.rig.sim.sensor import brightness
from minimarket.rig.sim.twins import move_time
from minimarket.rig.sim.world import World


def capture(config: RigConfig, dataset: Path) -> tuple[Item, World, float]:
    """The item stands off the axis, so that its points alone tell each step from the others."""
    world = World(config, built_in(PAPER_TARGET))
    world.item_pose[0, 3] = 0.04
    calibration = world.calibration()
    for name in world.poses:
        world.snapshot(name)
    with emulate(config, world.optics, world.snapshot) as bench:
        start = time.monotonic()
        record_item(PAPER_TARGET, dataset, bench.rig, calibration)
        seconds = time.monotonic() - start
    return open_item(dataset / PAPER_TARGET), world, seconds


def shown(item: Item, view: View, world: World) -> tuple[int, float]:
    """The step and level that a view's points and colours show, going by the world and not by the view's record."""
    plan, cloud = world.config.plan, item.read(view)
    cloud = cloud.select(np.linspace(0, len(cloud) - 1, 200).astype(int))
    in_rig = moved(cloud.points, world.poses[view.camera])
    places = [spin(plan.degrees(step)) @ world.item_pose for step in range(plan.steps)]
    misses = distances(np.stack([moved(in_rig, np.linalg.inv(place)) for place in places]), world.item)
    step = int(misses.mean(axis=1).argmin())

    optics = world.optics[view.camera]
    columns, rows = np.rint(optics.color.project(moved(cloud.points, optics.color_from_depth))).astype(int).T
    in_full_light = world.snapshot(view.camera, plan.degrees(step), 1).color[rows, columns]
    gain = cloud.colors.mean() / in_full_light.mean()
    return step, min(plan.levels, key=lambda level: abs(brightness(level) - gain))


def main(fps: int = 30) -> None:
    config = read_rig("sim")
    cameras = tuple(camera.model_copy(update={"fps": fps}) for camera in config.cameras)
    config, plan, table = config.model_copy(update={"cameras": cameras}), config.plan, config.table
    move = move_time(plan.degrees(1), table.speed, table.acceleration) + table.settle
    floor = plan.steps * (move + len(plan.levels) * (cameras[0].exposure + 2 / fps))
    with tempfile.TemporaryDirectory() as dataset:
        item, world, seconds = capture(config, Path(dataset))
        wrong = [view.file for view in item.views if shown(item, view, world) != (view.step, view.level)]
    print(f"{len(item.views)} views in {seconds:.1f} s, {seconds / floor:.2f} times the floor of {floor:.1f} s")
    print(f"{sum(bool(view.flags) for view in item.views)} flagged, {len(wrong)} at a wrong step or level", *wrong)
    sys.exit(bool(wrong) or len(item.views) != plan.steps * len(plan.levels) * len(cameras))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
