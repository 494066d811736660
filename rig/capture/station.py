"""An open rig with its calibration: it turns to the item's angles, looks, and finds its bearings when they are lost."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import TypeVar

import numpy as np

from minimarket.core.camera import moved, spin
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.dataset.register import likely_turns
from minimarket.rig.assembly import Rig
from minimarket.rig.calibrated import Calibration
from minimarket.rig.capture.cutting import Cutter
from minimarket.rig.capture.draft import Draft
from minimarket.rig.capture.knocks import KNOCK, displacement
from minimarket.rig.capture.matching import FINE_TURNS, looks_the_same, misfits
from minimarket.rig.devices import Snapshot

T = TypeVar("T")

_BACKLASH = 2.0
_NUDGE = 6.0
_MOST_SAVED_VIEWS = 32


class Knocked(MinimarketError):
    """A camera is no longer where it was calibrated."""


class Station:
    def __init__(self, rig: Rig, calibration: Calibration, pool: Executor) -> None:
        self.rig, self.calibration, self.pool, self.plan = rig, calibration, pool, rig.config.plan
        self.cutters = {
            name: Cutter(calibration.cameras[name], calibration.volume, camera.optics)
            for name, camera in rig.cameras.items()
        }
        self.table_was_opened()

    def table_was_opened(self) -> None:
        self._commanded = self._still_at = 0.0
        self._zero = 0.0
        """The command at which the item stands as in step 0."""

    @property
    def degrees(self) -> float:
        return self._commanded - self._zero

    def start_here(self) -> None:
        self._zero = self._commanded

    def turn_to(self, degrees: float) -> None:
        """Go the short way. The item may still be swaying on return: see `settle`."""
        move = 180 - (180 - (degrees - self.degrees)) % 360
        if abs(move) < 1e-6:
            return
        target = self._commanded + move
        if move < 0 and not self.rig.config.table.tolerance:  # A belt has play, so always arrive going forward.
            self.rig.table.turn_to(target - _BACKLASH)
        self.rig.table.turn_to(target)
        self._commanded, self._still_at = target, self.rig.clock.now() + self.rig.config.table.settle

    def settle(self) -> None:
        self.rig.clock.sleep(max(0.0, self._still_at - self.rig.clock.now()))

    def look(self, level: float | None = None) -> dict[str, Snapshot]:
        self.settle()
        return self.rig.look(level)

    def each(self, work: Callable[[Cutter, Snapshot], T], seen: Mapping[str, Snapshot]) -> dict[str, T]:
        return dict(zip(seen, self.pool.map(work, (self.cutters[name] for name in seen), seen.values()), strict=True))

    def poses(self, degrees: float) -> dict[str, np.ndarray]:
        """From each camera's frame to the table's."""
        return {name: spin(-degrees) @ cutter.camera.pose for name, cutter in self.cutters.items()}

    def refuse_knocked_cameras(self, seen: Mapping[str, Snapshot]) -> None:
        def knocked(seen: Mapping[str, Snapshot]) -> dict[str, float]:
            shifts = self.each(lambda cutter, snapshot: displacement(cutter, self.calibration.volume, snapshot), seen)
            return {name: shift for name, shift in shifts.items() if shift > KNOCK}

        if knocked(seen) and (shifts := knocked(self.look())):
            cameras = " and ".join(f'camera "{name}" by {1000 * shift:.0f} mm' for name, shift in shifts.items())
            raise Knocked(
                f"{self.rig.source}: something has moved {cameras} since calibration. Run `minimarket calibrate`."
            )

    def sees(self, draft: Draft, step: int, seen: Mapping[str, Snapshot]) -> bool:
        """Whether every camera sees what it saved at `step`."""
        views, tolerance = draft.views(step, self.plan.levels[-1]), self.rig.config.table.tolerance
        return all(self.pool.map(lambda name: looks_the_same(draft.item, views[name], seen[name], tolerance), views))

    def returns_to(self, draft: Draft, step: int) -> bool:
        self.turn_to(self.plan.degrees(step))
        return any(self.sees(draft, step, self.look()) for _ in range(2))  # One spoiled frame proves nothing.

    def find_angle(self, draft: Draft) -> bool:
        """Learn how the item is turned from its saved views. False unless exactly one angle brings them back."""
        steps, top = draft.steps, self.plan.levels[-1]
        spread = sorted(steps)[:: max(1, len(steps) * len(self.cutters) // _MOST_SAVED_VIEWS)]
        views = [view for step in spread for view in draft.views(step, top).values()]
        saved = [_placed(draft.item.read(view), np.array(view.pose)) for view in views]
        self.start_here()
        start, seen = self._zero, []
        for degrees in range(0, 360, 90 if len(self.cutters) < 4 else 180):
            self.turn_to(degrees)
            cuts, poses = self.each(Cutter.cut, self.look()), self.poses(degrees)
            seen += [_placed(cut.cloud, poses[name]) for name, cut in cuts.items()]

        # A slip or a swap at any time since the first step makes the first and the last disagree.
        anchors = dict.fromkeys((steps[0], steps[-1]))
        zeros: list[float] = []
        for turn in likely_turns(saved, seen):
            self._zero = start - turn
            if not self.rig.config.table.tolerance:
                self._trim(draft, steps[0])
            is_new = all(abs((self._zero - zero + 180) % 360 - 180) > _NUDGE / 2 for zero in zeros)
            if is_new and all(self.returns_to(draft, step) for step in anchors):
                zeros.append(self._zero)
        if len(zeros) != 1:
            return False
        self._zero = zeros[0]
        # A plain round item looks the same a little further on too.
        self.turn_to(self.plan.degrees(steps[-1]) + _NUDGE + 3 * self.rig.config.table.tolerance)
        return not self.sees(draft, steps[-1], self.look())

    def _trim(self, draft: Draft, step: int) -> None:
        """Points give a round item's angle to a degree or two. Pictures from the same place give the rest."""
        self.turn_to(self.plan.degrees(step))
        views, seen = draft.views(step, self.plan.levels[-1]), self.look()
        curves = self.pool.map(lambda name: misfits(draft.item, views[name], seen[name]), views)
        if (curve := np.sum(list(curves), axis=0)).any():
            self._zero -= float(FINE_TURNS[curve.argmin()])


def _placed(cloud: Cloud, pose: np.ndarray) -> Cloud:
    return Cloud(moved(cloud.points, pose), cloud.colors)
