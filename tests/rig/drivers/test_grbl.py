import errno
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest
import serial

from minimarket.rig.config import TableConfig
from minimarket.rig.devices import AngleLost, DeviceFault
from minimarket.rig.drivers.grbl import Grbl, GrblLight, GrblTurntable
from tests.rig.drivers.helpers import PATIENCE, QUICK, wait_until


@pytest.fixture
def connect(board):
    lines = []

    def connect(patience=PATIENCE, **drive):
        lines.append(grbl := Grbl(str(board.port), TableConfig(**QUICK | drive), boot=0.2, patience=patience))
        table, light = GrblTurntable(grbl), GrblLight(grbl)
        table.open()
        light.open()
        return table, light

    yield connect
    for grbl in lines:
        grbl.shut_down()


@pytest.mark.parametrize("pulses", [3200, 2038, 200 * 16 * 90])
def test_angles_do_not_drift_when_a_step_is_not_a_whole_number_of_pulses(board, connect, pulses):
    board.mechanics.pulses_per_turn = pulses
    table, _ = connect(pulses_per_turn=pulses)
    for step in range(1, 15):
        table.turn_to(step * 360 / 677)
        assert board.mechanics.degrees() == pytest.approx(step * 360 / 677, abs=181 / pulses)


def test_reverse_undoes_a_motor_wired_backwards(board, connect):
    board.mechanics.pulses_per_turn = -3200
    connect(reverse=True)[0].turn_to(9)
    assert board.mechanics.degrees() == 9


def test_a_board_from_a_laser_cutter_is_set_up_once(board, connect):
    board.firmware.settings |= {10: 0, 13: 1, 22: 1, 30: 255, 32: 1}
    board.firmware.work_offset = 55
    table, light = connect()
    light.dim_to(0.5)
    table.turn_to(9)
    assert table.grbl.was_alarmed and table.grbl.changed[32] == (1, 0)
    assert (board.mechanics.degrees(), board.mechanics.level()) == (9, pytest.approx(0.5, abs=0.005))
    table.close(), light.close()
    writes = board.firmware.eeprom_writes
    connect()
    assert board.firmware.eeprom_writes == writes


@pytest.mark.parametrize("mishap", ["reboot", "alarm", "unplug"])
@pytest.mark.parametrize("noticed_by", ["table", "light"])
def test_after_a_mishap_the_table_refuses_to_turn_until_it_is_opened_again(board, connect, mishap, noticed_by):
    table, light = connect()
    table.turn_to(9)
    getattr(board, mishap)()
    with pytest.raises(AngleLost, match=str(board.port)):
        table.turn_to(18) if noticed_by == "table" else light.dim_to(1)
    if mishap == "unplug":
        board.plug_in()
    light.close()
    light.open()
    with pytest.raises(AngleLost):
        table.turn_to(18)
    table.close()
    stood = board.mechanics.degrees()
    table.open()
    table.turn_to(9)
    assert board.mechanics.degrees() == pytest.approx(stood + 9)


def test_a_controller_that_falls_silent_loses_the_angle(board, connect):
    table, _ = connect()
    table.grbl._patience, board.silent = 0.1, True
    with pytest.raises(AngleLost, match="stopped answering"):
        table.turn_to(9)


def test_a_stall_of_the_computer_is_not_the_controllers_silence(board, connect, monkeypatch):
    table, _ = connect()
    hours = itertools.count(time.monotonic(), 3600)
    monkeypatch.setattr("minimarket.rig.devices.time", SimpleNamespace(monotonic=lambda: next(hours)))
    table.turn_to(9)
    assert board.mechanics.degrees() == 9


def test_a_port_that_cannot_be_used_is_named_with_its_remedy(board, connect, monkeypatch):
    board.silent = True
    with pytest.raises(DeviceFault, match=r"silent.*Grbl 1.1"):
        connect(patience=0.05)
    board.silent, board.firmware.version = False, "0.9j"
    with pytest.raises(DeviceFault, match=r"Flash stock Grbl 1\.1"):
        connect()
    board.firmware.version = "1.1f"
    connect()
    with pytest.raises(DeviceFault, match="another program"):
        connect()
    board.unplug()
    with pytest.raises(DeviceFault, match="no such port"):
        connect()

    def forbidden(*_, **__):  # Permissions do not bind root, who may be running these tests.
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial, "Serial", forbidden)
    with pytest.raises(DeviceFault, match="dialout"):
        connect()


def test_closing_from_another_thread_brakes_a_move_without_an_alarm(board, connect):
    table, light = connect(speed=60, acceleration=1000)
    light.dim_to(1)

    def close():
        wait_until(lambda: board.mechanics.degrees() > 2)
        table.grbl.shut_down()

    threading.Thread(target=close).start()
    with pytest.raises(AngleLost):
        table.turn_to(36000)
    wait_until(lambda: board.mechanics.level() == 0)
    assert not board.mechanics.moving and not board.firmware.alarmed


SPINNING = """
import signal, sys
from minimarket.rig.assembly import Rig
from minimarket.rig.config import RigConfig
from minimarket.rig.devices import RealClock
from minimarket.rig.drivers import FixedLight, build_table_and_light

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
config = RigConfig(cameras=[{"name": "a", "serial": "001"}], table={"port": sys.argv[1], "acceleration": 1000})
table, light = build_table_and_light(config)
table.grbl._patience = 120  # The board is a thread of another process.
with Rig(config, RealClock(), {"a": FixedLight()}, table, light) as rig:
    rig.light.dim_to(1)
    rig.table.turn_to(36000)
"""


def spin_and_signal(board, number):
    own_locks = os.environ | {"TMPDIR": str(board.port.parent)}
    with subprocess.Popen([sys.executable, "-c", SPINNING, board.port], env=own_locks) as program:
        try:
            wait_until(lambda: board.mechanics.degrees() > 1)
            assert board.mechanics.level() == 1
        finally:
            program.send_signal(number)
    assert program.returncode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_motor_and_puts_the_light_out(board, number):
    spin_and_signal(board, number)
    wait_until(lambda: board.mechanics.level() == 0)
    assert not board.mechanics.moving


def test_the_next_start_makes_safe_what_a_killed_program_left_running(board, connect):
    spin_and_signal(board, signal.SIGKILL)
    assert board.mechanics.moving and board.mechanics.level() == 1
    board.reboots_on_open = False
    connect()
    assert not board.mechanics.moving and board.mechanics.level() == 0


def test_the_motor_holds_only_while_the_rig_is_open(board, connect):
    for _ in range(2):
        table, light = connect()
        table.turn_to(9)
        assert board.firmware.motor_energised and not table.grbl.was_alarmed
        table.close(), light.close()
        assert not board.firmware.motor_energised
