from types import SimpleNamespace

import pytest

from minimarket.core.errors import MinimarketError
from minimarket.rig.bench.init import init_rig
from minimarket.rig.config import read_rig
from minimarket.rig.emulated.cameras import EmulatedBus, EmulatedCamera
from minimarket.rig.emulated.mechanics import Mechanics
from tests.rig.drivers.helpers import OPTICS, plain_film


def bus_of(*cameras):
    return EmulatedBus([EmulatedCamera(serial, OPTICS, plain_film, Mechanics(), **more) for serial, more in cameras])


@pytest.fixture(autouse=True)
def ports(monkeypatch):
    listed = [SimpleNamespace(device="/nowhere/ttyS0", vid=None)]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: listed)
    return listed


def test_the_file_has_every_camera_and_the_arduino(tmp_path, ports):
    ports.append(SimpleNamespace(device='/nowhere/by "id": #0', vid=0x2341))
    init_rig(tmp_path / "rig.yaml", bus=bus_of(("0123", {"model": "D415"}), ("0456", {"model": "D435I"})))
    config = read_rig(tmp_path / "rig.yaml")
    assert [(c.serial, c.depth_size) for c in config.cameras] == [("0123", (1280, 720)), ("0456", (848, 480))]
    assert (config.table.port, config.light.driver, config.plan.steps) == (ports[1].device, "grbl", 50)


def test_one_camera_and_no_arduino_make_a_hand_turned_rig(tmp_path):
    init_rig(tmp_path / "rig.yaml", bus=bus_of(("1", {})))
    config = read_rig(tmp_path / "rig.yaml")
    assert (config.table.driver, config.light.driver, config.plan.levels) == ("hand", "fixed", (1,))


def test_only_cameras_that_crowd_a_controller_are_slowed(tmp_path):
    crowd = [(str(number), {}) for number in range(4)]
    init_rig(tmp_path / "rig.yaml", bus=bus_of(*crowd, ("9", {"controller": "0000:05:00.0"})))
    assert [camera.fps for camera in read_rig(tmp_path / "rig.yaml").cameras] == [15, 15, 15, 15, 30]


def test_nothing_is_guessed_or_overwritten(tmp_path, ports):
    out, bus = tmp_path / "rig.yaml", bus_of(("1", {}))
    with pytest.raises(MinimarketError, match=r"No RealSense camera.*--rig sim"):
        init_rig(out, bus=bus_of())
    ports += [SimpleNamespace(device=f"/nowhere/{name}", vid=0x1A86) for name in "ab"]
    with pytest.raises(MinimarketError, match="--port"):
        init_rig(out, bus=bus)
    init_rig(out, "/nowhere/b", bus=bus)
    with pytest.raises(MinimarketError, match="--overwrite"):
        init_rig(out, "/nowhere/a", bus=bus)
    assert read_rig(out).table.port == "/nowhere/b"
