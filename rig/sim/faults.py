"""What can go wrong with the twins, and when."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from minimarket.rig.sim.world import World

CameraFault = Literal["drop", "stale", "lag", "blank", "glare", "unplug"]
"""No frame in the window; the last frame again; a new frame of the moment before; no depth; far too bright; gone."""
TableFault = Literal["timeout", "reset", "stall"]
"""Silence after the move; a reboot half-way through it; a motor that loses half of it and says nothing."""


@dataclass(frozen=True)
class Fault:
    device: str
    """A camera's name, `table` or `light`."""
    call: int
    """It strikes at the device's `watch`, `turn_to` or `dim_to` of this number, counted from 0."""
    kind: CameraFault | TableFault | Callable[[World], None]
    """A function is an accident in the room: it may move the item or a camera, raise, or kill the process."""
    lasts: int = 1
    """How many calls it spoils, or for `unplug` how many attempts to open fail."""


class Faults:
    def __init__(self, faults: Iterable[Fault] = ()) -> None:
        self._faults = list(faults)
        self._calls: Counter[str] = Counter()
        self.struck: list[Fault] = []

    def due(self, device: str, world: World) -> Fault | None:
        """Count a call, let accidents happen, and return the fault that the device itself must act out."""
        call, own = self._calls[device], None
        self._calls[device] += 1
        for fault in self._faults:
            if fault.device == device and 0 <= call - fault.call < (1 if fault.kind == "unplug" else fault.lasts):
                self.struck.append(fault)
                if callable(fault.kind):
                    fault.kind(world)
                else:
                    own = fault
        return own
