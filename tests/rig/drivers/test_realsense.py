import time
from types import SimpleNamespace

import numpy as np
import pyrealsense2 as rs
import pytest

from minimarket.rig.config import CameraConfig
from minimarket.rig.devices import DeviceFault, FrameMissed
from minimarket.rig.drivers import frames, realsense
from minimarket.rig.drivers.realsense import RealSenseCamera
from minimarket.rig.drivers.windows import Windows
from minimarket.rig.emulated.cameras import EmulatedBus, EmulatedCamera
from minimarket.rig.emulated.mechanics import Mechanics
from tests.rig.drivers.helpers import OPTICS, PATIENCE, plain_film, snap, wait_until


@pytest.fixture
def mechanics():
    return Mechanics()


@pytest.fixture
def bus(mechanics):
    other = EmulatedCamera("001", OPTICS, lambda *_: plain_film(500, 0), mechanics, fps=60, usb="2.1")
    with EmulatedBus([other, EmulatedCamera("002", OPTICS, plain_film, mechanics, fps=60)]) as bus:
        yield bus


@pytest.fixture
def start(bus):
    cameras = []

    def start(**changes):
        settings = {"name": "top", "serial": "002", "depth": "64x48", "color": "80x60", "fps": 60} | changes
        cameras.append(RealSenseCamera(CameraConfig(**settings), bus, PATIENCE))
        cameras[-1].open()
        return cameras[-1]

    yield start
    for camera in cameras:
        camera.close()


def test_each_serial_gives_its_own_camera_with_its_scale_lenses_and_offset(start):
    assert snap(start(serial="001")).depth[0, 0] == 1500
    snapshot = snap(start())
    assert snapshot.depth[0, 0] == 1000
    assert (snapshot.optics.depth, snapshot.optics.color) == (OPTICS.depth, OPTICS.color)
    assert snapshot.optics.depth_scale == pytest.approx(0.00025)
    np.testing.assert_allclose(snapshot.optics.color_from_depth, OPTICS.color_from_depth, atol=1e-6)


def test_our_geometry_agrees_with_the_sdk(bus, start):
    optics, point = start().optics, [0.2, -0.1, 0.6]
    depth, color = (sensor.get_active_streams()[0] for sensor in bus.cameras["002"].sensors.values())
    theirs = rs.rs2_transform_point_to_point(depth.get_extrinsics_to(color), point)
    pixel = rs.rs2_project_point_to_pixel(color.as_video_stream_profile().get_intrinsics(), theirs)
    np.testing.assert_allclose(optics.color.project(optics.color_from_depth[:3] @ [*point, 1]), pixel, atol=0.01)


def test_exposure_and_white_balance_are_fixed_in_each_sensors_units(bus, start):
    start(exposure=0.0051, white_balance=5004, gain=16, depth_exposure=0.004)
    depth, color = bus.cameras["002"].sensors.values()
    wanted = {"exposure": 51, "white_balance": 5000, "gain": 16, "enable_auto_exposure": 0}
    wanted |= {"enable_auto_white_balance": 0, "auto_exposure_priority": 0}
    assert {name: color.get_option(getattr(rs.option, name)) for name in wanted} == wanted
    assert depth.get_option(rs.option.exposure) == 4000


def test_options_reach_the_depth_sensor_or_are_refused(bus, start):
    for options, cause in (({"laser": "1"}, "Choose from .*laser_power"), ({"laser_power": "high"}, "Give a number")):
        with pytest.raises(DeviceFault, match=cause):
            start(options=options)
    start(options={"laser_power": "240"})
    assert bus.cameras["002"].sensors["depth"].get_option(rs.option.laser_power) == 240


def test_frames_stamped_only_on_arrival_are_never_stale_either(bus, mechanics, start):
    bus.cameras["002"].domain = rs.timestamp_domain.system_time
    camera = start()
    for level in (0.25, 1, 0.5):
        mechanics.shine(level)
        assert snap(camera).color[0, 0, 0] == 200 * level
    assert not camera.stamps_its_frames


def test_new_depth_is_never_paired_with_colour_from_before_a_stall(bus, start):
    camera = start()
    bus.cameras["002"].stalled.add("color")
    now = time.monotonic()
    watching = camera.watch(now, now + camera.hold)
    camera.watch(now + 0.3, now + 0.3).exception(PATIENCE)  # Depth from well after the window has come.
    bus.cameras["002"].stalled.clear()
    assert isinstance(watching.exception(PATIENCE), FrameMissed)


def test_an_emulated_camera_loses_no_frame_while_its_reader_is_held_up(bus, start, monkeypatch):
    camera, take, numbers = start(), frames.FrameReader._take, []

    def late(reader, frame):
        if frame.profile.stream_type() == rs.stream.depth:
            numbers.append(frame.frame_number)
            if len(numbers) == 1:
                time.sleep(0.6)  # For more frames than the SDK keeps.
        take(reader, frame)

    monkeypatch.setattr(frames.FrameReader, "_take", late)
    wait_until(lambda: len(numbers) > 50)
    camera.close()
    assert set(np.diff(numbers)) == {1}


def test_an_unplugged_camera_fails_by_name_and_can_come_back(bus, start):
    camera = start()
    bus.cameras["002"].plugged, camera._reader._patience = False, 0.2
    with pytest.raises(DeviceFault, match=r'"top" \(serial 002\) stopped sending'):
        snap(camera)
    with pytest.raises(DeviceFault, match="not plugged in"):
        camera.open()
    bus.cameras["002"].plugged = True
    camera.open()
    assert snap(camera).depth[0, 0] == 1000


def test_a_camera_that_is_listed_but_mute_is_reset(bus, start, monkeypatch):
    first = [0.2]  # Only the start that cannot succeed is impatient.
    monkeypatch.setattr(
        realsense, "FrameReader", lambda *given: frames.FrameReader(*given[:-1], first.pop() if first else PATIENCE)
    )
    monkeypatch.setattr(realsense, "time", SimpleNamespace(sleep=lambda _: None))
    bus.cameras["002"].stalled.add("depth")
    assert snap(start()).depth[0, 0] == 1000


def test_a_jump_of_the_wall_clock_is_a_fault_and_not_a_stale_frame(start, monkeypatch):
    camera, true_lead = start(), frames.wall_lead
    monkeypatch.setattr(frames, "wall_lead", lambda: tuple(bound + 0.2 for bound in true_lead()))
    with pytest.raises(DeviceFault, match="clock was set"):
        snap(camera)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"color": "640x480"}, "offers 80×60"),
        ({"color": "640x480", "serial": "001"}, "USB 2"),
        ({"gain": 200}, "gain goes from 0 to 128"),
        ({"exposure": 0.02}, "longer than a frame"),
        ({"serial": "2"}, "not plugged in"),
    ],
)
def test_settings_that_the_camera_cannot_meet_are_named_and_leave_it_free(bus, start, changes, message):
    with pytest.raises(DeviceFault, match=message):
        start(**changes)
    assert not any(sensor.get_active_streams() for sensor in bus.cameras["002"].sensors.values())


def test_a_camera_that_another_program_holds_says_so(start):
    first = start()
    with pytest.raises(DeviceFault, match="other program"):
        start()
    assert snap(first).depth[0, 0] == 1000


@pytest.mark.parametrize("seed", range(5))
def test_a_window_gets_frames_from_wholly_inside_it_or_none(seed):
    random, windows = np.random.default_rng(seed), Windows("camera", OPTICS)
    starts = random.uniform(0, 90, 40)
    watched = [(start, start + 2.5, windows.watch(start, start + 2.5)) for start in starts]
    sent = {stream: np.flatnonzero(random.random(110) > 0.3) for stream in ("depth", "color")}
    for stream, moments in sent.items():
        for moment in moments:
            windows.offer(stream, moment, moment + 1, moment.copy)
    for start, end, future in watched:
        if all(((moments >= start) & (moments + 1 <= end)).any() for moments in sent.values()):
            assert start <= future.result(0).depth <= end - 1 and start <= future.result().color <= end - 1
        else:
            assert isinstance(future.exception(0), FrameMissed)
