import os

import pytest

from minimarket.rig.devices import DeviceFault
from minimarket.rig.scanner import SerialScanner


@pytest.fixture
def line():
    far, near = os.openpty()
    with SerialScanner(os.ttyname(near)) as scanner, os.fdopen(far, "wb", 0) as sender:
        yield sender, scanner
    os.close(near)


def test_scans_are_told_apart_by_any_suffix_or_by_silence(line):
    sender, scanner = line
    sender.write(b"\x02111\x03\r\n222\r333\t444")
    assert [scanner.read(20) for _ in range(4)] == ["111", "222", "333", "444"]
    assert scanner.read(0.01) is None


def test_what_was_scanned_meanwhile_can_be_forgotten(line):
    sender, scanner = line
    sender.write(b"111\r222\r")
    assert scanner.read(20) == "111"
    scanner.forget()
    sender.write(b"333\r")
    assert scanner.read(20) == "333"


def test_an_unplugged_or_absent_scanner_is_named(line, tmp_path):
    sender, scanner = line
    sender.close()
    with pytest.raises(DeviceFault, match="unplugged"):
        scanner.read(20)
    with pytest.raises(DeviceFault, match="absent"):
        SerialScanner(str(tmp_path / "absent"))
