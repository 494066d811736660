import json
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from minimarket.rig.bench.doctor import doctor, examine
from minimarket.rig.bench.rehearsal import rig_with_item
from minimarket.rig.config import RigConfig
from minimarket.rig.emulated.bench import emulate
from minimarket.rig.emulated.cameras import EmulatedBus, EmulatedCamera
from minimarket.rig.emulated.mechanics import Mechanics
from minimarket.rig.sim.faults import Fault, Faults
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.drivers.helpers import OPTICS, QUICK, plain_film

SMALL = {"driver": "sim", "depth": "212x120", "color": "320x180", "fps": 60}
SETTINGS = {
    "cameras": [{"name": name, "serial": f"doctor-{name}"} | SMALL for name in "ab"],
    "table": {"driver": "sim"} | QUICK,
    "light": {"driver": "sim"},
}
CONFIG = RigConfig(**SETTINGS)


def said(findings, verdict="fault"):
    return "\n".join(f"{finding.part}: {finding.text}" for finding in findings if finding.verdict == verdict)


@pytest.fixture(scope="module")
def world():
    return World(CONFIG, built_in("5410126116953"))


def test_the_command_passes_a_sound_rig_and_saves_its_pictures(tmp_path, cli):
    (tmp_path / "rig.yaml").write_text(json.dumps(SETTINGS))
    findings = json.loads(cli("doctor", "--json", "--pictures", "aim", cwd=tmp_path).stdout)["findings"]
    assert [finding["part"] for finding in findings] == ['camera "a"', 'camera "b"', "light", "table", "disk"]
    assert sorted(path.name for path in (tmp_path / "aim").iterdir()) == ["a.jpg", "b.jpg"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault("a", 0, "drop", 5), 'camera "a": dropped 5 of 10'),
        (Fault("b", 0, "blank", 99), 'camera "b": has almost no depth'),
        (Fault("light", 1, "stall", 99), "light: does not change the picture"),
        (Fault("table", 0, "reset"), "rig: failed during the test"),
    ],
)
def test_a_fault_is_named_and_nothing_else_is_blamed(world, fault, message):
    faults = said(examine(simulated_rig(world, faults=Faults([fault]))))
    assert faults.startswith(message) and "\n" not in faults


def test_a_burnt_out_picture_is_a_fault():
    rig = rig_with_item(CONFIG)
    world = rig.table._world
    render = world.render
    world.render = lambda sight: replace(shot := render(sight), color=shot.color.clip(0, 127) * 2)
    assert "overexposed" in said(examine(rig))


def test_real_drivers_show_a_missing_camera_an_alarm_and_a_motor_without_power(world):
    with emulate(CONFIG, world.optics, world.snapshot) as bench:
        bench.bus.cameras["doctor-b"].plugged = False
        bench.controller.firmware.settings[22] = 1
        bench.mechanics.pulses_per_turn = math.inf
        findings = examine(bench.rig)
    assert "(serial doctor-b) is not plugged in" in said(findings) and "table: does not turn" in said(findings)
    assert "alarm" in said(findings, "note") and "light: " in said(findings, "ok")


def test_usb_port_and_disk_faults_are_all_listed_at_once(tmp_path, monkeypatch):
    cameras = [EmulatedCamera(f"usb{n}", OPTICS, plain_film, Mechanics(), usb="3.2" if n else "2.1") for n in range(5)]
    bus = EmulatedBus(cameras)
    monkeypatch.setattr("minimarket.rig.drivers.camera_bus", lambda: bus)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2e8))
    settings = {"cameras": [{"name": f"c{n}", "serial": f"usb{n}"} for n in range(4)]}
    (tmp_path / "rig.yaml").write_text(json.dumps(settings | {"table": {"port": str(tmp_path / "absent")}}))
    findings = doctor(tmp_path / "rig.yaml", tmp_path / "new" / "dataset")
    for fault in ('"c0" is on a USB 2 link', "0000:00:14.0 carries 2,551 Mbit/s", "no such port", "0.2 GB free"):
        assert said(findings).count(fault) == 1
    assert "usb4 is plugged in, but not in the rig" in said(findings, "note")
