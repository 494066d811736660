"""A barcode scanner on a serial port."""

import re
import time
from typing import Self

import serial

from minimarket.core.scanned import MAX_TEXT
from minimarket.rig.devices import DeviceFault

_PAUSE = 0.1
"""Seconds of silence that end a scan, since a scanner may be set to send no suffix."""
_END = re.compile(rb"[\r\n\t\x03\x04]")


class SerialScanner:
    """`with SerialScanner(port) as scanner:` opens it. It only listens, and sends nothing."""

    def __init__(self, port: str, baud: int = 9600) -> None:
        self.port, self._heard = port, b""
        try:
            self._line = serial.Serial(port, baud, timeout=_PAUSE, exclusive=True)
        except (OSError, ValueError) as error:
            raise DeviceFault(
                f"the scanner on {port} does not open: {error}. Check the port, and that the scanner is in serial mode."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._line.close()

    def read(self, timeout: float | None = None) -> str | None:
        """The next scan's text, for `scanned_code`, or None if none begins within `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            fresh = b"" if _END.search(self._heard) else self._receive()
            self._heard += fresh
            if not fresh or len(self._heard) > MAX_TEXT:
                scan, *rest = _END.split(self._heard, maxsplit=1)
                self._heard = b"".join(rest)
                if text := scan.decode("latin-1").strip("\x00\x02 "):
                    return text
            if not self._heard and time.monotonic() >= deadline:
                return None

    def forget(self) -> None:
        """Drop what has been scanned so far, such as a second scan of the item during its capture."""
        while self._receive(wait=False):
            pass
        self._heard = b""

    def _receive(self, wait: bool = True) -> bytes:
        try:
            return self._line.read(max(self._line.in_waiting, wait))
        except OSError:
            raise DeviceFault(f"the scanner on {self.port} was unplugged. Plug it in again.") from None
