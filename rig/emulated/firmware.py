"""Grbl 1.1h as a host sees it, quirks included, for the X axis and the spindle."""

import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterator

from minimarket.rig.emulated.mechanics import Mechanics

_WHOLE = {0: 10, 1: 25, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 10: 1, 13: 0, 20: 0, 21: 0, 22: 0, 23: 0, 26: 250}
_WHOLE |= {30: 1000, 31: 0, 32: 0}
_DECIMAL = {11: 0.01, 12: 0.002, 24: 25.0, 25: 500.0, 27: 1.0}
_DECIMAL |= {
    first + axis: value for first, value in {100: 250.0, 110: 500.0, 120: 10.0, 130: 200.0}.items() for axis in range(3)
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_KNOWN = {"G": {0, 1, 4, 20, 21, 53, 54, 90, 91, 94}, "M": {3, 5}}

Waits = Iterator[float]
"""A piece of firmware that may block. It yields the moment at which it should run again."""


class Refusal(Exception):
    """Carries the number of an `error:N`."""


class Firmware:
    def __init__(self, mechanics: Mechanics, say: Callable[[str], None]) -> None:
        self.mechanics = mechanics
        self.settings: dict[int, float] = _WHOLE | _DECIMAL
        self.work_offset = 0.0
        """G54's X, which outlives a power cut."""
        self.version = "1.1h"
        self.eeprom_writes = 0
        self.alarmed = self.asleep = False
        self._say = say
        self._zero = 0
        self._reports = 0
        self._forget()

    def _forget(self) -> None:
        self._typed = ""
        self._lines: deque[str] = deque()
        self._running: Waits | None = None
        self._held: int | None = None
        self._relative = self._inches = self._lit = False
        self._rpm = self._feed = 0.0

    def power_up(self) -> None:
        self.mechanics.halt()
        self._zero = round(self.mechanics.rest.position)
        self.alarmed, self.asleep = bool(self.settings[22]), False
        self._restart()

    @property
    def motor_energised(self) -> bool:
        return not self.asleep and (self.settings[1] == 255 or self.mechanics.moving)

    def alarm(self, number: int) -> None:
        self.mechanics.halt()
        self.alarmed = True
        self._say(f"ALARM:{number}")

    def hear(self, data: bytes) -> None:
        """Four bytes act at once, wherever in a line they stand. The rest queue up."""
        for byte in data:
            if byte == 0x18:
                if self.mechanics.moving:
                    self.alarm(3)
                self._restart()
            elif byte == ord("?"):
                self._report()
            elif byte == ord("!"):
                if not self.alarmed and self._held is None:
                    self._held = round(self.mechanics.rest.position)
                    self.mechanics.halt(self.settings[120] * self.settings[100])
            elif byte == ord("~"):
                if self._held is not None and not self.mechanics.moving:
                    self._queue(self._held)
                    self._held = None
            elif byte in b"\r\n":
                self._lines.append(re.sub(r"\(.*?(\)|$)|;.*|[\x00- /]", "", self._typed).upper())
                self._typed = ""
            elif byte < 0x80:
                self._typed += chr(byte)

    def run(self) -> float:
        """Carry out the lines heard, as far as they can go now. Returns when there is more to do."""
        while self._held is None and (self._running or (self._lines and not self.asleep)):
            self._running = self._running or self._answer(self._lines.popleft())
            if (wake := next(self._running, None)) is not None:
                return wake
            self._running = None
        return math.inf

    def _restart(self) -> None:
        self.alarmed, self.asleep = self.alarmed or self.asleep, False
        self._forget()
        self.mechanics.shine(0)
        self._say(f"\r\nGrbl {self.version} ['$' for help]")
        if self.alarmed:
            self._say("[MSG:'$H'|'$X' to unlock]")

    def _report(self) -> None:
        if self.asleep:
            state = "Sleep"
        elif self._held is not None:
            state = f"Hold:{int(self.mechanics.moving)}"
        else:
            state = "Alarm" if self.alarmed else "Run" if self.mechanics.moving else "Idle"
        x = (round(self.mechanics.motor().position) - self._zero) / self.settings[100]
        kind, x = ("MPos", x) if int(self.settings[10]) & 1 else ("WPos", x - self.work_offset)
        shown = f"{x / 25.4:.4f}" if self.settings[13] else f"{x:.3f}"
        extra = {0: f"|WCO:{self.work_offset:.3f},0.000,0.000", 1: "|Ov:100,100,100"}.get(self._reports % 10, "")
        self._reports += 1
        self._say(f"<{state}|{kind}:{shown},0.000,0.000|FS:0,{self._rpm * self._lit:.0f}{extra}>")

    def _answer(self, line: str) -> Waits:
        try:
            if len(line) > 79:
                raise Refusal(11)
            if line.startswith("$"):
                self._system(line[1:])
            elif line:
                yield from self._gcode(line)
            self._say("ok")
        except Refusal as refusal:
            self._say(f"error:{refusal}")

    def _system(self, line: str) -> None:
        if line == "X":
            if self.alarmed:
                self._say("[MSG:Caution: Unlocked]")
            self.alarmed = False
        elif self.mechanics.moving:
            raise Refusal(8)
        elif line == "$":
            for number, value in sorted(self.settings.items()):
                self._say(f"${number}={value:.{0 if number in _WHOLE else 3}f}")
        elif line == "SLP":
            self.asleep = True
            self.mechanics.shine(0)
        elif line == "I":
            self._say(f"[VER:{self.version}.20190830:]\r\n[OPT:V,15,128]")
        elif (match := re.fullmatch(rf"(\d+)=({_NUMBER})", line)) and int(match[1]) in self.settings:
            if float(match[2]) < 0:
                raise Refusal(4)
            self.settings[int(match[1])] = float(match[2])
            self.eeprom_writes += 1
        else:
            raise Refusal(3)

    def _gcode(self, line: str) -> Waits:
        if self.alarmed:
            raise Refusal(9)
        codes, values = _words(line)
        self._feed = values.get("F", self._feed)
        if "G1" in codes and not self._feed:
            raise Refusal(22)
        if "G4" in codes and "P" not in values:
            raise Refusal(28)
        # Whatever the order in the line, the spindle comes first, then the dwell, then the move.
        lit, rpm = "M3" in codes or (self._lit and "M5" not in codes), values.get("S", self._rpm)
        if lit != self._lit or (lit and rpm != self._rpm):
            yield from self._until_rest()
            self.mechanics.shine(self._duty(rpm) if lit else 0)
        self._lit, self._rpm = lit, rpm
        if "G4" in codes:
            yield from self._until_rest()
            end = time.monotonic() + math.ceil(values["P"] / 0.05) * 0.05
            while time.monotonic() < end:
                yield end
        self._inches = "G20" in codes or (self._inches and "G21" not in codes)
        self._relative = "G91" in codes or (self._relative and "G90" not in codes)
        if "X" in values:
            x = values["X"] * (25.4 if self._inches else 1)
            if "G53" not in codes:
                here = (self.mechanics.rest.position - self._zero) / self.settings[100]
                x += here if self._relative else self.work_offset
            if self.settings[32] and "G1" not in codes:  # A laser is off during rapid moves.
                self.mechanics.shine(0)
            self._queue(self._zero + round(x * self.settings[100]), self._feed if "G1" in codes else math.inf)

    def _until_rest(self) -> Waits:
        while self.mechanics.moving:
            yield self.mechanics.rest.start

    def _queue(self, target: int, feed: float = math.inf) -> None:
        scale = self.settings[100]
        self.mechanics.queue(target, min(feed, self.settings[110]) / 60 * scale, self.settings[120] * scale)

    def _duty(self, rpm: float) -> float:
        low, high = self.settings[31], self.settings[30]
        if rpm >= high or low >= high:
            return 1.0
        return (math.floor(max(0, rpm - low) * 254 / (high - low)) + 1) / 255 if rpm else 0.0


def _words(line: str) -> tuple[set[str], dict[str, float]]:
    """A block's G and M codes, and its other words by letter."""
    codes, values = set(), {}
    while line:
        if not line[0].isalpha():
            raise Refusal(1)
        if not (match := re.match(_NUMBER, line[1:])):
            raise Refusal(2)
        letter, value, line = line[0], float(match[0]), line[1 + match.end() :]
        if value in _KNOWN.get(letter, ()):
            codes.add(f"{letter}{value:g}")
        elif letter not in "FPSX":
            raise Refusal(20)
        elif letter != "X" and value < 0:
            raise Refusal(4)
        else:
            values[letter] = value
    return codes, values
