"""An Arduino with Grbl, on a pseudo-terminal that pyserial opens like any port."""

import fcntl
import os
import select
import struct
import termios
import threading
import time
import tty
from contextlib import suppress
from pathlib import Path

from minimarket.rig.emulated.firmware import Firmware
from minimarket.rig.emulated.mechanics import Mechanics


class EmulatedController:
    """`port` is a link to the terminal, and keeps its name over a replug as those in /dev/serial/by-id do."""

    def __init__(self, port: Path, mechanics: Mechanics) -> None:
        self.port, self.mechanics = port, mechanics
        self.firmware = Firmware(mechanics, self._say)
        self.silent = False
        """While set, the board hears nothing and says nothing."""
        self.reboots_on_open = True
        """As an Uno does. Boards with native USB carry on."""
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> "EmulatedController":
        self.plug_in()
        return self

    def __exit__(self, *_: object) -> None:
        self.unplug()

    def plug_in(self) -> None:
        self._board, self._host = os.openpty()
        tty.setraw(self._host)
        os.set_blocking(self._board, False)
        # A terminal has no DTR line. In packet mode it does report the flush with which pyserial opens it.
        fcntl.ioctl(self._board, termios.TIOCPKT, struct.pack("i", 1))
        self.port.symlink_to(os.ttyname(self._host))
        self.reboot()
        self._thread = threading.Thread(target=self._serve, name="emulated controller", daemon=True)
        self._thread.start()

    def unplug(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            thread.join()
            self.port.unlink()
            self.mechanics.halt()
            self.mechanics.shine(0)
            os.close(self._board)
            os.close(self._host)

    def reboot(self) -> None:
        """As after a dip in the supply: the table stays where it is, and Grbl calls that place 0."""
        with self._lock:
            self.firmware.power_up()

    def alarm(self, number: int = 1) -> None:
        with self._lock:
            self.firmware.alarm(number)

    def _say(self, line: str) -> None:
        if not self.silent:
            with suppress(BlockingIOError):  # A UART sends whether or not anybody listens.
                os.write(self._board, line.encode() + b"\r\n")

    def _serve(self) -> None:
        wait = 0.0
        while self._thread:
            packet = os.read(self._board, 128) if select.select([self._board], [], [], wait)[0] else b"\0"
            if packet[0] & termios.TIOCPKT_FLUSHREAD and self.reboots_on_open:
                self.reboot()
            with self._lock:
                if not self.silent:
                    self.firmware.hear(packet[1:])
                wait = min(0.05, max(0.0, self.firmware.run() - time.monotonic()))
