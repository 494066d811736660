"""Scans from a scanner on a serial port, which may be unplugged and plugged in again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from minimarket.console.wording import in_words
from minimarket.core.errors import MinimarketError
from minimarket.rig.devices import DeviceFault
from minimarket.rig.scanner import SerialScanner


class SerialScans:
    def __init__(self, on_scan: Callable[[str], None]) -> None:
        self._on_scan = on_scan
        self.status: dict[str, Any] | None = None

    @contextmanager
    def listening(self, port: str, baud: int) -> Iterator[None]:
        scanner, leaving = SerialScanner(port, baud), threading.Event()
        thread = threading.Thread(target=self._listen, args=(scanner, baud, leaving), name="scanner")
        thread.start()
        try:
            yield
        finally:
            leaving.set()
            thread.join()

    def _listen(self, scanner: SerialScanner, baud: int, leaving: threading.Event) -> None:
        self.status = ready = {"text": f"Or use the scanner on {scanner.port}.", "fault": False}
        while not leaving.is_set():
            try:
                if text := scanner.read(0.2):
                    self.status = ready
                    self._on_scan(text)
            except (MinimarketError, OSError) as fault:
                self.status = {"text": in_words(fault), "fault": True}
                if isinstance(fault, DeviceFault):
                    scanner.close()
                    while not leaving.wait(1):
                        with suppress(DeviceFault):
                            scanner, self.status = SerialScanner(scanner.port, baud), ready
                            break
        scanner.close()
