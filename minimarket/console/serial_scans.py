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
    def __init__(self, on_scan: Callable[[str], None], rig_is_busy: Callable[[], object]) -> None:
        self._on_scan, self._rig_is_busy = on_scan, rig_is_busy
        self._port: str | None = None
        self._fault: str | None = None
        self._was_ignored = False

    def status(self) -> dict[str, Any] | None:
        if self._was_ignored and not self._rig_is_busy():
            self._fault, self._was_ignored = None, False
        ready = f"Or use the scanner on {self._port}."
        return {"text": self._fault or ready, "fault": bool(self._fault)} if self._port else None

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
        self._port = scanner.port
        while not leaving.is_set():
            try:
                if text := scanner.read(0.2):
                    self._fault = None
                    self._on_scan(text)
            except (MinimarketError, OSError) as fault:
                self._was_ignored = not isinstance(fault, DeviceFault) and bool(self._rig_is_busy())
                self._fault = in_words(fault)
                if isinstance(fault, DeviceFault):
                    scanner.close()
                    while not leaving.wait(1):
                        with suppress(DeviceFault):
                            scanner, self._fault = SerialScanner(scanner.port, baud), None
                            break
        scanner.close()
