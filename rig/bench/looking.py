"""One snapshot from every camera, for work that is in no hurry."""

from contextlib import suppress

from minimarket.rig.assembly import Rig
from minimarket.rig.devices import FrameMissed, Snapshot


def look(rig: Rig, level: float) -> dict[str, Snapshot]:
    """Waits longer each time that a frame is dropped."""

    def attempt(patience: float) -> dict[str, Snapshot]:
        return {name: future.result() for name, future in rig.watch(level, patience).items()}

    for patience in (1, 2, 4):
        with suppress(FrameMissed):
            return attempt(patience)
    return attempt(8)


def turn_and_look(rig: Rig, degrees: float) -> dict[str, Snapshot]:
    """At the plan's brightest level."""
    rig.table.turn_to(degrees)
    rig.clock.sleep(rig.config.table.settle)
    return look(rig, rig.config.plan.levels[-1])
