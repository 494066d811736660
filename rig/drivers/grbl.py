"""A turntable and a dimmer on one Arduino with stock Grbl 1.1: the X axis, in degrees, and the spindle's PWM."""

import errno
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from minimarket.rig.config import TableConfig
from minimarket.rig.devices import AngleLost, DeviceFault, ListeningClock

FULL_LIGHT = 1000
MAX_PULSE_RATE = 30_000
_SETTINGS = {1: 255, 10: 1, 13: 0, 20: 0, 21: 0, 22: 0, 30: FULL_LIGHT, 31: 0, 32: 0}
"""Hold the motor; report machine position, not in inches; no limits or homing; a plain spindle, not a laser."""
_AT_ONCE = 0.2
"""Seconds in which a running Grbl answers a request for its status."""
_RESET, _BRAKE, _REPORT = b"\x18", b"!", b"?"
_STATUS = re.compile(r"<([\w:]+)\|[MW]Pos:(-?\d+\.\d+),.*>")
_SETTING = re.compile(r"\$(\d+)=(\d+\.?\d*)")


class Grbl:
    """The serial line that a table and a light share. It is open while either of them is."""

    def __init__(self, port: str, drive: TableConfig, *, boot: float = 3.0, patience: float = 2.0) -> None:
        """`boot` is how long the board may take to restart, and `patience` how long to answer, in seconds."""
        self.port, self.drive = port, drive
        self._scale = round(drive.pulses_per_turn / 360, 3)
        """`$100`, to the three decimals that Grbl reports."""
        self._speed = min(drive.speed, MAX_PULSE_RATE / self._scale)
        self.starts = 0
        """Goes up whenever the position is forgotten."""
        self.was_alarmed = False
        self.changed: dict[int, tuple[float, float]] = {}
        """The settings that the last start wrote, each with its old and new value."""
        self._boot, self._patience, self._clock = boot, patience, ListeningClock()
        self._line: serial.Serial | None = None
        self._heard = b""
        self._users: set[object] = set()
        self._lock = threading.RLock()
        self._stopping = False

    def join(self, user: object) -> None:
        with self._lock:
            if self._line is None:
                self._connect()
            self._users.add(user)

    def leave(self, user: object) -> None:
        if user not in self._users:
            return
        self._users.discard(user)
        if not self._users:
            self.shut_down()
        elif isinstance(user, GrblLight):
            with suppress(DeviceFault):
                self.send("M5")

    def shut_down(self) -> None:
        """Brake, put the light out, let the motor go and free the port, whatever another thread is waiting for."""
        self._stopping = True
        with self._lock:
            self._stopping = False
            if self._line is None:
                return
            asleep = False
            try:
                # A reset alone stops the motor dead, which could throw the item off.
                with suppress(OSError, DeviceFault):
                    self._line.write(_BRAKE)
                    deadline = self._clock.now() + self._speed / self.drive.acceleration + self._patience
                    while self._status(deadline)[0] in ("Run", "Hold:1"):
                        time.sleep(0.02)
                    self._sleep()
                    asleep = True
            finally:
                self._drop(reset=not asleep)

    def send(self, command: str, takes: float = 0.0) -> list[str]:
        """Send one line and return what Grbl says before its `ok`. It may wait on motion for `takes` seconds."""
        with self._talking() as line:
            line.write(command.encode("ascii") + b"\n")
            deadline = self._clock.now() + takes + self._patience
            said: list[str] = []
            while (reply := self._reply(deadline)) != "ok":
                if reply.startswith("error:"):
                    raise self._lost(f"refused `{command}` with {reply}", "Check that it runs stock Grbl 1.1.")
                said.append(reply)
            return said

    def pulses(self) -> int:
        """Where the motor rests, by Grbl's count."""
        with self._talking():
            state, position = self._status(self._clock.now() + self._patience)
            if state != "Idle":
                raise self._lost(f"is in the state {state}", "Check that nothing shorts its pins A0 to A2.")
            return round(position * self._scale)

    def move(self, origin: int, target: int) -> None:
        """Go from one count of pulses to another, and return at rest."""
        takes = abs(target - origin) / self._scale / self._speed + self._speed / self.drive.acceleration
        with self._lock:
            # G53 passes by work offsets, which another program may have left in the EEPROM.
            self.send(f"G53 G0 X{target / self._scale:.4f}")
            self.send("G4 P0", takes)
            # The report's three decimals cannot tell single pulses apart on a finely geared table.
            if abs(self.pulses() - target) > self._scale / 1000:
                raise self._lost("stopped away from its target", "Check its USB cable.")

    def _connect(self) -> None:
        try:
            self._line = serial.Serial(self.port, self.drive.baud, timeout=0.05, write_timeout=9, exclusive=True)
        except (OSError, ValueError) as error:
            raise DeviceFault(f"{self.port}: {_why_not_open(error)}") from None
        self._heard, self.changed = b"", {}
        with self._talking():
            slept = self._restart()
            identity = " ".join(self.send("$I"))
            if "[VER:1.1" not in identity or not re.search(r"\[OPT:\w*V", identity):
                raise DeviceFault(f"{self.port}: is not Grbl 1.1 with spindle PWM. Flash stock Grbl 1.1 onto it.")
            alarmed = self._status(self._clock.now() + self._patience)[0] == "Alarm"
            self.was_alarmed = alarmed and not slept  # It always wakes into an alarm.
            if alarmed:
                self.send("$X")
            # A stored start-up line may have lit the lamp, or set the table going.
            self.send("G21 G90 G94 M5")
            self.send("G4 P0")
            found = {int(match[1]): float(match[2]) for match in map(_SETTING.fullmatch, self.send("$$")) if match}
            rates = {100: self._scale, 110: round(60 * self._speed, 1), 120: round(self.drive.acceleration, 1)}
            for number, value in (_SETTINGS | rates).items():
                if found.get(number) != value:  # Each write wears the EEPROM.
                    self.send(f"${number}={value:.3f}")
                    self.changed[number] = found.get(number, 0), value

    def _restart(self) -> bool:
        """Reset Grbl, which stops whatever a killed program left running. True if that woke it from its sleep."""
        assert self._line
        slept = False
        # Opening the port reboots an Uno, whose bootloader must be left in peace. Other boards need the reset.
        for reset in (False, True, True):
            if reset:
                with suppress(DeviceFault):
                    slept = slept or self._status(self._clock.now() + _AT_ONCE)[0] == "Sleep"
                self._line.write(_RESET)
            deadline = self._clock.now() + (self._patience if reset else self._boot)
            while (said := self._read(deadline)) is not None:
                if said.startswith("Grbl"):
                    self._drain()
                    return slept
        raise DeviceFault(
            f"{self.port}: the controller is silent. Check that this is the Arduino's port, and that Grbl 1.1 is on it."
        )

    def _sleep(self) -> None:
        """Cut the motor's current until the next reset. Grbl takes that order only once it is out of its hold."""
        assert self._line
        for order, answer in ((_RESET, "Grbl"), (b"$SLP\n", "ok")):
            self._line.write(order)
            deadline = self._clock.now() + self._patience
            while (said := self._read(deadline)) is None or not said.startswith(answer):
                if said is None:
                    raise self._lost("stopped answering", "Check its USB cable.")

    def _drain(self) -> None:
        """Read past the messages that follow a banner: the answer to a status request comes after them."""
        assert self._line
        self._line.write(_REPORT)
        deadline = self._clock.now() + self._patience
        while (said := self._read(deadline)) is not None and not said.startswith("<"):
            if said.startswith("Grbl"):  # A second restart swallowed the request.
                self._line.write(_REPORT)

    @contextmanager
    def _talking(self) -> Iterator[serial.Serial]:
        """Hold the line. After any failure the next reply could belong to an old command, so the line is dropped."""
        with self._lock:
            if self._line is None:
                raise self._lost("is not connected", "Open the rig again.")
            try:
                yield self._line
            except OSError:
                self._drop()
                raise self._lost("was unplugged", "Check its USB cable.") from None
            except BaseException:
                self.shut_down()
                raise

    def _drop(self, reset: bool = True) -> None:
        line, self._line = self._line, None
        self.starts += 1
        if line:
            with suppress(OSError):
                line.write(_RESET * reset)
            with suppress(OSError):
                line.close()

    def _status(self, deadline: float) -> tuple[str, float]:
        assert self._line
        self._line.write(_REPORT)
        while not (match := _STATUS.fullmatch(self._reply(deadline))):
            pass
        return match[1], float(match[2])

    def _reply(self, deadline: float) -> str:
        said = self._read(deadline)
        if said is None:
            raise self._lost("stopped answering", "Check its USB cable.")
        if said.startswith("Grbl"):
            raise self._lost("restarted", "Give the motor and the LEDs their own supply, away from the USB cable.")
        if said.startswith("ALARM:"):
            raise self._lost(f"raised {said}", "Check that nothing shorts its reset pin A0 or its limit pins.")
        return said

    def _read(self, deadline: float) -> str | None:
        """The next whole line, or None once the deadline has passed."""
        while b"\n" not in self._heard:
            if self._stopping or self._line is None:
                raise self._lost("was closed", "Open the rig again.")
            late = self._clock.now() > deadline
            self._heard = self._heard[-1000:] + self._line.read(self._line.in_waiting or 1)
            if late and b"\n" not in self._heard:
                return None
        if self._clock.now() > deadline + self._patience:  # Something else is on this port, and never stops talking.
            return None
        said, self._heard = self._heard.split(b"\n", 1)
        return said.decode("ascii", "replace").strip()

    def _lost(self, cause: str, remedy: str) -> AngleLost:
        return AngleLost(f"{self.port}: the controller {cause}. {remedy}")


class GrblTurntable:
    def __init__(self, grbl: Grbl) -> None:
        self.grbl = grbl
        self._start: int | None = None
        self._zero = self._at = 0

    def open(self) -> None:
        self.grbl.join(self)
        self._zero = self._at = self.grbl.pulses()
        # The motor gets current only with its first pulse, and then jumps to a pole. That must not follow a view.
        self.grbl.move(self._zero, self._zero - 1)
        self.grbl.move(self._zero - 1, self._zero)
        self._start = self.grbl.starts

    def close(self) -> None:
        self._start = None
        self.grbl.leave(self)

    def turn_to(self, degrees: float) -> None:
        if self._start != self.grbl.starts:
            raise AngleLost(f"{self.grbl.port}: the table's angle is not known any more. Open the rig again.")
        drive = self.grbl.drive
        # Each target is counted from zero, so that the rounding to whole pulses never adds up.
        target = self._zero + round((-degrees if drive.reverse else degrees) * drive.pulses_per_turn / 360)
        self.grbl.move(self._at, target)
        self._at = target


class GrblLight:
    def __init__(self, grbl: Grbl) -> None:
        self.grbl = grbl

    def open(self) -> None:
        self.grbl.join(self)

    def close(self) -> None:
        self.grbl.leave(self)

    def dim_to(self, level: float) -> None:
        if not 0 <= level <= 1:
            raise ValueError(f"A light level lies between 0 and 1, not at {level}.")
        self.grbl.send(f"M3 S{max(1, round(level * FULL_LIGHT))}" if level else "M5")


def _why_not_open(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        return "there is no such port. Plug the controller in, or put its port in the rig's file."
    if number == errno.EACCES:
        return "you may not use this port. Run `sudo usermod -aG dialout $USER`, then log out and in again."
    if number in (errno.EAGAIN, errno.EBUSY):
        return "another program is using this port. Close it, or wait for its capture to end."
    return f"cannot be opened as a serial port ({error}). Put the controller's port in the rig's file."
