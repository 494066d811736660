import sys

import numpy as np
import pytest
import typer

from benchmarks.table.__main__ import REASONS, reason
from benchmarks.table.commands import COMMANDS
from benchmarks.table.floors import Machine
from benchmarks.table.inputs import Inputs
from benchmarks.table.timing import Command, Line, time_command
from minimarket.cli import app
from minimarket.core.cloud import Cloud
from minimarket.core.pcd import write_pcd


def test_every_command_has_a_row():
    timed = {feature.replace(",", " ").split()[0] for feature in COMMANDS}
    assert set(typer.main.get_command(app).commands) - timed == set()


def test_only_a_row_that_is_far_from_its_floor_needs_a_reason():
    name, why = next(iter(REASONS.items()))
    assert reason(Line(why["features"][0], "", 3.1, 0, {"read": 1})) == name
    assert reason(Line("new", "", 3.1, 0, {"read": 1})) == "unexplained"
    assert reason(Line("new", "", 3.1, 0, {"read": 1}, delays=1)) == ""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads peak memory from /proc.")
def test_a_row_times_the_function_inside_its_command_and_counts_what_it_reads(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.table.floors.repeated", lambda attempt, *_: [attempt()])
    write_pcd(cloud := tmp_path / "a.pcd", Cloud(np.ones((100, 3))))
    machine = Machine(stat=0, open=0, create=0, read_byte=1, write_byte=0, hash_byte=0, flop=0)
    line = time_command("info", Command("", ["info", cloud], "info", reads=[cloud]), Inputs(tmp_path), machine)
    assert 0 < line.function < line.seconds and line.peak > 10e6
    assert line.floor["read"] == cloud.stat().st_size
