import io

import pytest

from minimarket.core.errors import MinimarketError
from minimarket.rig.assembly import assemble
from minimarket.rig.config import RigConfig
from minimarket.rig.devices import DeviceFault
from minimarket.rig.drivers.by_hand import HandTurntable

LAB = """
class Recorder:
    def __init__(self, config):
        self.calls = [config.options]
    def open(self):
        self.calls.append("open")
    def close(self):
        self.calls.append("close")
    def dim_to(self, level):
        self.calls.append(level)
"""
ENTRIES = """
[minimarket.cameras]
lab = lab_drivers:Recorder
broken = lab_drivers:Missing
[minimarket.turntables]
lab = lab_drivers:Recorder
[minimarket.lights]
lab = lab_drivers:Recorder
"""


@pytest.fixture(autouse=True)
def lab_package(tmp_path, monkeypatch):
    (tmp_path / "lab_drivers.py").write_text(LAB)
    (info := tmp_path / "lab_drivers-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab-drivers\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRIES)
    monkeypatch.syspath_prepend(tmp_path)


def rig(camera="lab", table="lab"):
    light = {"driver": "lab", "options": {"channel": "3"}}
    return assemble(
        RigConfig(cameras=[{"name": "a", "driver": camera}], table={"driver": table}, light=light), "r.yaml"
    )


def test_a_labs_own_drivers_are_found_by_entry_point_and_get_their_options():
    with rig() as opened:
        pass
    assert opened.light.calls == [{"channel": "3"}, "open", 0, "close"]
    assert opened.table.calls == opened.cameras["a"].calls == [{}, "open", "close"]


@pytest.mark.parametrize(
    ("drivers", "message"),
    [({"table": "gbrl"}, "only grbl, hand, lab"), ({"camera": "broken"}, "not load"), ({"table": "grbl"}, "`port`")],
)
def test_a_driver_that_cannot_be_built_is_named_with_its_file(drivers, message):
    with pytest.raises(MinimarketError, match=rf"r\.yaml: .*{message}"):
        rig(**drivers)


def test_a_hand_table_asks_only_when_it_must_move_and_never_assumes_an_answer(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    table = HandTurntable()
    table.open()
    for degrees in (0, 30, 390):
        table.turn_to(degrees)
    assert capsys.readouterr().err.count("30.0° anticlockwise") == 1
    with pytest.raises(MinimarketError, match="Run the command in a terminal"):
        table.turn_to(60)
    with pytest.raises(DeviceFault):
        table.turn_to(30)
