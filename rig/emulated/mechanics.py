"""What the motor and the lamp really do, with a memory, so that a frame can show the moment of its exposure."""

import bisect
import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Ramp:
    """A motion at constant acceleration, in motor pulses and seconds of `time.monotonic`."""

    start: float
    position: float
    speed: float = 0.0
    acceleration: float = 0.0

    def at(self, moment: float) -> "Ramp":
        elapsed = moment - self.start
        speed = self.speed + self.acceleration * elapsed
        return Ramp(moment, self.position + (self.speed + speed) / 2 * elapsed, speed, self.acceleration)


class Mechanics:
    def __init__(self, pulses_per_turn: float = 3200) -> None:
        self.pulses_per_turn = pulses_per_turn
        """Negative for a motor that is wired the other way round; infinite for one with no power."""
        self._ramps = [Ramp(-1.0, 0.0)]
        self._levels = [(-1.0, 0.0)]

    def motor(self, moment: float | None = None) -> Ramp:
        moment = time.monotonic() if moment is None else moment
        ramps = self._ramps
        return ramps[bisect.bisect_right(ramps, moment, key=lambda ramp: ramp.start) - 1].at(moment)

    def degrees(self, moment: float | None = None) -> float:
        return 360 * round(self.motor(moment).position) / self.pulses_per_turn

    def level(self, moment: float | None = None) -> float:
        moment = time.monotonic() if moment is None else moment
        return self._levels[bisect.bisect_right(self._levels, (moment, math.inf)) - 1][1]

    @property
    def rest(self) -> Ramp:
        """When and where the last queued move ends."""
        return self._ramps[-1]

    @property
    def moving(self) -> bool:
        return self.rest.start > time.monotonic()

    def shine(self, level: float) -> None:
        self._levels.append((time.monotonic(), level))

    def queue(self, target: int, top_speed: float, acceleration: float) -> None:
        start, origin = max(time.monotonic(), self.rest.start), self.rest.position
        distance, sign = abs(target - origin), math.copysign(1, target - origin)
        if distance:
            speed = min(top_speed, math.sqrt(distance * acceleration))
            rising, cruising = speed / acceleration, max(0.0, distance / speed - speed / acceleration)
            rise = Ramp(start, origin, 0, sign * acceleration)
            cruise = Ramp(start + rising, rise.at(start + rising).position, sign * speed)
            turn = cruise.start + cruising
            fall = Ramp(turn, cruise.at(turn).position, sign * speed, -sign * acceleration)
            self._ramps = [*self._ramps, rise, cruise, fall, Ramp(turn + rising, target)]

    def halt(self, deceleration: float = math.inf) -> None:
        """Forget the queued moves and come to rest: on the spot, unless a deceleration is given."""
        now = self.motor()
        ramps = [ramp for ramp in self._ramps if ramp.start <= now.start]
        if braking := abs(now.speed) / deceleration:
            ramps.append(Ramp(now.start, now.position, now.speed, -now.speed / braking))
        self._ramps = [*ramps, Ramp(now.start + braking, round(now.position + now.speed * braking / 2))]
