import itertools
import time

import numpy as np
import pyrealsense2 as rs
import pytest

from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError
from minimarket.rig.devices import Optics, Snapshot
from minimarket.rig.drivers.live import camera_frames, recorded_frames
from minimarket.rig.emulated.cameras import EmulatedBus, EmulatedCamera
from minimarket.rig.emulated.mechanics import Mechanics

SHIFT = np.eye(4)
SHIFT[0, 3] = 0.05
OPTICS = Optics(Pinhole(80, 60, 60, 60, 39.5, 29.5), Pinhole(96, 64, 100, 100, 47.5, 31.5), SHIFT, 0.0005)


def film(*_):
    depth = np.full((60, 80), 2000, np.uint16)
    depth[24:36, 34:46] = 1000
    return Snapshot(depth, np.full((64, 96, 3), (200, 100, 50), np.uint8), OPTICS)


def cameras(*serials):
    return EmulatedBus([EmulatedCamera(serial, OPTICS, film, Mechanics()) for serial in serials])


def assert_aligned(frame):
    assert frame.color[0, 0].tolist() == [200, 100, 50] and frame.camera.fx == 100
    near = frame.cloud().points[np.isclose(frame.depth, 0.5).ravel()]
    assert near.mean(axis=0) == pytest.approx([0.05, 0, 0.5], abs=0.006)


def test_a_live_frame_has_its_depth_in_metres_on_the_colour_pixels():
    with cameras("001") as bus:
        for frame in list(itertools.islice(camera_frames(bus=bus), 2)):
            assert_aligned(frame)


@pytest.mark.parametrize(
    ("serials", "asked", "cause"), [("", None, "no camera is"), ("12", None, "camera:1 or camera:2")]
)
def test_an_absent_or_ambiguous_camera_is_named(serials, asked, cause):
    with pytest.raises(MinimarketError, match=cause):
        next(camera_frames(asked, cameras(*serials)))


def record(path, count):
    with cameras("001") as bus:
        pipeline, config = rs.pipeline(bus.context), rs.config()
        pipeline.set_device(bus.devices()["001"])
        config.enable_record_to_file(str(path))
        pipeline.start(config)
        for _ in range(3 * count):  # The first frames have no partner, and stopping loses the last.
            pipeline.wait_for_frames(120_000)
        time.sleep(0.3)
        pipeline.stop()


def test_a_recording_plays_once_and_waits_for_a_slow_reader(tmp_path):
    record(tmp_path / "bin.db3", 6)
    frames = list(itertools.islice(recorded_frames(tmp_path / "bin.db3"), 500))
    assert 5 <= len(frames) < 500
    assert_aligned(frames[-1])
    assert sum(1 for _ in recorded_frames(tmp_path / "bin.db3") if not time.sleep(0.08)) >= len(frames) - 1


def test_a_recording_loses_nothing_to_a_slow_start(tmp_path, monkeypatch):
    class Slow(rs.pipeline):
        def start(self, config):
            profile = super().start(config)
            time.sleep(0.3)
            assert profile.get_device().as_playback().current_status() == rs.playback_status.paused
            return profile

    record(tmp_path / "bin.db3", 4)
    count = len(list(recorded_frames(tmp_path / "bin.db3")))
    monkeypatch.setattr(rs, "pipeline", Slow)
    assert len(list(recorded_frames(tmp_path / "bin.db3"))) == count


def test_another_kind_of_file_is_not_a_recording(tmp_path):
    (tmp_path / "bin.db3").write_text("not a recording")
    with pytest.raises(MinimarketError, match=r"bin\.db3"):
        next(recorded_frames(tmp_path / "bin.db3"))
