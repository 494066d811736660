"""The emulator is only worth testing a driver on if it has the traps that Grbl 1.1h has."""

import pytest

from minimarket.rig.emulated.firmware import Firmware
from minimarket.rig.emulated.mechanics import Mechanics

BANNER = "\r\nGrbl 1.1h ['$' for help]"


@pytest.mark.parametrize(
    ("sent", "replies"),
    [
        ([b"G21\r\n"], ["ok", "ok"]),
        ([b"G0 X7,2\n"], ["error:1"]),
        ([b"G0 X1e-05\n"], ["error:20"]),
        ([b"G1 X1\n"], ["error:22"]),
        ([b"G0 X900\n$$\n"], ["ok", "error:8"]),
        ([b"G0 X900\nG4 P0\n"], ["ok"]),
        ([b"G0 X900 G4 P0\n"], ["ok"]),
        ([b"G0 X900\nM3 S500\n"], ["ok"]),
        ([b"G21 (hi!)\n"], []),
        ([b"G21 (hi!)\n", b"~"], ["ok"]),
        ([b"\x18"], [BANNER]),
        (
            [b"G0 X900\n", b"\x18G0 X1\n$X\n"],
            ["ok", "ALARM:3", BANNER, "[MSG:'$H'|'$X' to unlock]", "error:9", "[MSG:Caution: Unlocked]", "ok"],
        ),
        ([b"?"], ["<Idle|MPos:0.000,0.000,0.000|FS:0,0|WCO:0.000,0.000,0.000>"]),
    ],
)
def test_replies(sent, replies):
    said = []
    firmware = Firmware(Mechanics(), said.append)
    for data in sent:
        firmware.hear(data)
        firmware.run()
    assert said == replies


def test_a_step_of_the_papers_rig_takes_four_tenths_of_a_second():
    mechanics = Mechanics()
    mechanics.queue(64, 60 * 3200 / 360, 180 * 3200 / 360)
    end = mechanics.rest.start
    assert [mechanics.degrees(end - before) for before in (0.4, 0.2, 0)] == [0, 3.6, 7.2]
