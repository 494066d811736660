import os
import signal

import pytest

from minimarket.core.errors import MinimarketError
from minimarket.rig.config import read_rig
from minimarket.rig.devices import DeviceFault
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.capture.small import small_config


def test_sim_is_the_papers_rig():
    config = read_rig("sim")
    assert sorted(camera.model for camera in config.cameras) == ["D415"] * 2 + ["D435"] * 6
    assert config.plan.steps * len(config.plan.levels) * len(config.cameras) == 1200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cameras: [{name: a}]\nplan: {step: 3}", 'did you mean "steps"'),
        ("cameras: [{name: a, serial: 012}, {name: b, serial: 012}]", 'serial "012"'),
        ("cameras: [{name: ../a}]", "cameras.1.name"),
        ("cameras: [{name: a}]\nlight: {driver: fixed}", "one level"),
        ("cameras: [{name: a, driver: sim}]", "every device"),
    ],
)
def test_a_mistake_in_the_rig_file_is_named(tmp_path, text, message):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(MinimarketError, match=message):
        read_rig(tmp_path / "rig.yaml")


def test_one_error_lists_every_device_that_did_not_open():
    rig = simulated_rig(World(small_config(cameras=3)))
    for name in "ac":

        def absent(name=name):
            raise DeviceFault(f"{name} is absent")

        rig.cameras[name].open = absent
    with pytest.raises(DeviceFault, match=r"(?s)a is absent.*c is absent"), rig:
        pass
    with pytest.raises(DeviceFault):
        rig.table.turn_to(10)


def test_sigterm_puts_the_light_out():
    world = World(small_config())
    with pytest.raises(SystemExit), simulated_rig(world) as rig:
        rig.light.dim_to(1)
        os.kill(os.getpid(), signal.SIGTERM)
    assert world.level == 0 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_fault_in_the_only_camera_is_the_only_fault(tmp_path):
    (tmp_path / "rig.yaml").write_text("cameras: [{name: tiefé}]", encoding="utf-8")
    with pytest.raises(MinimarketError, match=r"cameras\.1\.name") as raised:
        read_rig(tmp_path / "rig.yaml")
    assert "at least 1" not in str(raised.value)
