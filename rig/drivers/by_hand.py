"""A rig without a motor, or without a dimmer."""

import sys
from collections.abc import Callable

from minimarket.core.errors import MinimarketError
from minimarket.rig.devices import DeviceFault

Ask = Callable[[str], None]
"""Tells the operator to do something, and returns once it is done."""


def forget_typing() -> None:
    """An Enter or a scan that came twice must not answer a request that nobody has read yet."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def ask_at_terminal(request: str) -> None:
    forget_typing()
    print(f"{request} Then press Enter.", file=sys.stderr, flush=True)
    if not sys.stdin.readline():
        raise MinimarketError("Nobody can press Enter, because the input is closed. Run the command in a terminal.")


class HandTurntable:
    def __init__(self, ask: Ask = ask_at_terminal) -> None:
        self._ask = ask
        self._degrees: float | None = None

    def open(self) -> None:
        self._degrees = 0.0

    def close(self) -> None:
        self._degrees = None

    def turn_to(self, degrees: float) -> None:
        if self._degrees is None:
            raise DeviceFault("The hand-turned table is not open.")
        if further := round(degrees - self._degrees, 1) % 360:
            self._degrees = None  # Until the answer, the table may stand anywhere.
            self._ask(
                f"Turn the table {further:.1f}° anticlockwise, to {round(degrees, 1) % 360:.1f}° from its start, "
                "and take your hands out of view."
            )
            self._degrees = degrees


class FixedLight:
    """Lamps that the rig cannot switch. The plan then has a single level."""

    def open(self) -> None:
        pass

    def close(self) -> None:
        pass

    def dim_to(self, level: float) -> None:
        pass
