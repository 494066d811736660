"""What the orchestrator may assume of any device. The tests ask the world what happened, not the device."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from minimarket.rig.config import RigConfig
from minimarket.rig.devices import DeviceFault, FrameMissed
from minimarket.rig.drivers.by_hand import HandTurntable
from minimarket.rig.emulated.bench import emulate
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.drivers.helpers import PATIENCE, QUICK, snap, wait_until

CONFIG = RigConfig(
    cameras=[{"name": "a", "driver": "sim", "serial": "007", "depth": "212x120", "color": "320x180", "fps": 60}],
    table={"driver": "sim"} | QUICK,
    light={"driver": "sim"},
)


@pytest.fixture(scope="module")
def item():
    return built_in("5410126116953")


@pytest.fixture(params=["twins", "drivers"])
def bench(request, item):
    world = World(CONFIG, item)
    world.item_pose[0, 3] = 0.08  # Off the axis, so that depth alone tells angles apart.
    world.snapshot("a")
    with ExitStack() as stack:
        if request.param == "drivers":
            emulation = stack.enter_context(emulate(CONFIG, world.optics, world.snapshot))
            rig, degrees, level = emulation.rig, emulation.mechanics.degrees, emulation.mechanics.level
        else:
            rig, degrees, level = simulated_rig(world), lambda: world.degrees, lambda: world.level
        if request.param == "hand":

            def obey(request):
                world.degrees += float(request.split()[3].rstrip("°"))

            rig.table = HandTurntable(obey)
        stack.callback(rig.close)
        rig.open()
        yield SimpleNamespace(rig=rig, camera=rig.cameras["a"], world=world, degrees=degrees, level=level)


every_table = pytest.mark.parametrize("bench", ["twins", "drivers", "hand"], indirect=True)


@every_table
def test_a_table_returns_at_rest_at_the_angle_and_counts_from_where_it_was_opened(bench):
    table = bench.rig.table
    for degrees in (7.2, 7.2, 90, 367.2, -14.4):
        table.turn_to(degrees)
        assert bench.degrees() % 360 == pytest.approx(degrees % 360)
    table.close()
    table.open()
    table.turn_to(36)
    assert bench.degrees() % 360 == pytest.approx(21.6)


def test_a_light_returns_at_its_level_keeps_it_over_a_move_and_goes_out_when_closed(bench):
    for level in (0.3, 0, 1, 0.6):
        bench.rig.light.dim_to(level)
        assert bench.level() == pytest.approx(level, abs=0.005)
    bench.rig.table.turn_to(9)
    assert bench.level() == pytest.approx(0.6, abs=0.005)
    bench.rig.light.close()
    wait_until(lambda: bench.level() == 0)


@every_table
def test_a_closed_device_refuses_work_may_be_closed_again_and_reopens(bench):
    rig = bench.rig
    work = [lambda: rig.table.turn_to(9), lambda: rig.light.dim_to(1), lambda: take(bench)]
    rig.close()
    rig.close()
    for job in work:
        with pytest.raises(DeviceFault):
            job()
    rig.open()
    for job in work:
        job()
    assert (bench.degrees(), bench.level()) == (9, 1)


def take(bench):
    return snap(bench.camera, bench.rig.clock.now, bench.rig.clock.sleep)


def test_both_pictures_are_from_the_window_though_the_rig_moves_on_at_once(bench):
    rig, made = bench.rig, []

    def sweep():
        shots = {}
        for degrees in (0, 90):
            rig.table.turn_to(degrees)
            for level in (0.3, 1):
                shots[degrees, level] = rig.watch(level, patience=1.5)["a"]
        rig.light.dim_to(0)
        for state, shot in shots.items():
            if not isinstance(shot.exception(PATIENCE), FrameMissed):  # A busy machine drops some.
                made.append((state, shot.result()))
        return len(dict(made)) == len(shots)

    wait_until(sweep)
    for state, snapshot in made:
        truth = bench.world.snapshot("a", *state)
        assert np.mean(np.abs(snapshot.color - truth.color.astype(int)) > 15) < 0.001
        both = (snapshot.depth > 0) & (truth.depth > 0)
        assert both.mean() > 0.9 and np.mean(np.abs(snapshot.depth - truth.depth.astype(int))[both] > 40) < 0.002


def test_a_window_too_short_for_a_frame_fails_and_the_next_one_works(bench):
    now = bench.rig.clock.now()
    assert isinstance(bench.camera.watch(now, now + 0.005).exception(PATIENCE), FrameMissed)
    snapshot, optics = take(bench), bench.world.optics["a"]
    assert (snapshot.depth.shape, snapshot.depth.dtype) == ((120, 212), np.uint16)
    assert (snapshot.color.shape, snapshot.color.dtype) == ((180, 320, 3), np.uint8)
    np.testing.assert_allclose(bench.camera.optics.color.matrix, optics.color.matrix, rtol=1e-6)
    np.testing.assert_allclose(snapshot.optics.color_from_depth, optics.color_from_depth, atol=1e-6)
