"""The paper's 1,200 views on the simulated rig.

python -m benchmarks.capture simulated [MESH]   the whole command, and how near its views lie to the mesh
python -m benchmarks.capture delays             with the hardware's delays, beside a loop that does one thing at a time
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from minimarket.core.camera import spin
from minimarket.dataset.item import open_item
from minimarket.dataset.schema import ItemRecord
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.capture.cutting import Cutter
from minimarket.rig.capture.draft import open_draft
from minimarket.rig.capture.takes import develop
from minimarket.rig.config import read_rig
from minimarket.rig.devices import RealClock
from minimarket.rig.sim import render
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.things import read_mesh
from minimarket.rig.sim.twins import LIGHT_DELAY, move_time, simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, distances, fused

EXPOSURE = 0.0156
LOOP_STEPS = 10


def simulated(folder: Path, mesh: str | None = None) -> None:
    command = [sys.executable, "-m", "minimarket", "capture", CODE, "--dataset", str(folder), "--rig", "sim"]
    start = time.perf_counter()
    subprocess.run(command + (["--mesh", mesh] if mesh else []), check=True, capture_output=True)
    seconds, processor = time.perf_counter() - start, os.times().children_user + os.times().children_system
    item = open_item(folder / CODE)
    points = fused(item)
    low = points[points[:, 2] < 0.01]
    thing = read_mesh(mesh) if mesh else built_in(CODE)
    off, off_low = distances(thing, points[::20]), distances(thing, low)
    print(f"{len(item.views):,} views, {len(points):,} points, in {seconds:.1f} s with start-up")
    print(f"{processor:.1f} s of processor time")
    print(f"{1000 * np.sqrt(np.mean(off**2)):.2f} mm RMS from the mesh, {1000 * off.max():.1f} mm at most (every 20th)")
    print(f"{np.count_nonzero(off_low > 0.008)} points within 10 mm of the table are over 8 mm from the mesh")


def delays(folder: Path) -> None:
    config = read_rig("sim")
    cameras = tuple(camera.model_copy(update={"exposure": EXPOSURE}) for camera in config.cameras)
    world = World(config.model_copy(update={"cameras": cameras}), built_in(CODE))
    plan, table, calibration = config.plan, config.table, world.calibration()
    rig = simulated_rig(world, RealClock())
    window = LIGHT_DELAY + max(camera.hold for camera in rig.cameras.values())
    move = move_time(plan.degrees(1), table.speed, table.acceleration)
    floor = plan.steps * (move + table.settle + len(plan.levels) * window)

    drawn = {}

    def drawn_before(thing, place, lens, pose, behind):  # Rays are the simulator's work, not the host's.
        key = (place.round(4) + 0.0).tobytes(), lens, pose.tobytes()
        if key not in drawn:
            drawn[key] = render.draw(thing, place, lens, pose, behind)
        return drawn[key]

    with mock.patch("minimarket.rig.sim.world.draw", drawn_before):
        for step in range(plan.steps):
            for name in rig.cameras:
                world.snapshot(name, plan.degrees(step))
        start = time.perf_counter()
        views = record_item(CODE, folder / "overlapped", rig, calibration).verdict.views
        overlapped = time.perf_counter() - start
        start = time.perf_counter()
        one_thing_at_a_time(folder / "loop", rig, calibration)
        loop = (time.perf_counter() - start) * plan.steps / LOOP_STEPS
    print(f"the hardware's floor      {floor:5.1f} s")
    print(f"capture, {views:,} views      {overlapped:5.1f} s  {overlapped / floor:.2f} × the floor")
    print(f"one thing at a time       {loop:5.1f} s  {loop / floor:.2f} × the floor (from {LOOP_STEPS} steps)")


def one_thing_at_a_time(folder, rig, calibration) -> None:
    """The same cutting and writing, with the cameras still read together, but nothing overlapped and no checks."""
    plan = rig.config.plan
    with open_draft(folder, ItemRecord(code=CODE, complete=False), overwrite=False) as draft, rig:
        cutters = {n: Cutter(calibration.cameras[n], calibration.volume, c.optics) for n, c in rig.cameras.items()}
        for step in range(1, LOOP_STEPS + 1):
            rig.table.turn_to(plan.degrees(step))
            rig.clock.sleep(rig.config.table.settle)
            seen = [{name: frame.result() for name, frame in rig.watch(level).items()} for level in plan.levels]
            takes = {name: develop(cutter, [level[name] for level in seen]) for name, cutter in cutters.items()}
            poses = {name: spin(-plan.degrees(step)) @ cutter.camera.pose for name, cutter in cutters.items()}
            draft.add(step, plan.levels, takes, poses)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"simulated": simulated, "delays": delays}[sys.argv[1]](Path(scratch), *sys.argv[2:])
