"""The orchestrator: it runs the plan minus what is on disk, and recovers from what it can.

This thread only moves the table and switches the light. A pool cuts views out, and one more thread files them in
order, while the table is already on its way to the next step.
"""

from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Executor, Future

import cv2

from minimarket.core.errors import MinimarketError
from minimarket.rig.capture.barcodes import CodeWatch, WrongCode
from minimarket.rig.capture.cutting import Cutter
from minimarket.rig.capture.draft import Draft
from minimarket.rig.capture.events import Listener, Reconnecting, Restarted, Resumed, Retaking, Saved
from minimarket.rig.capture.outline import outline
from minimarket.rig.capture.screening import Screen
from minimarket.rig.capture.station import Knocked, Station
from minimarket.rig.capture.takes import Take, develop, read
from minimarket.rig.devices import CameraLost, Device, DeviceFault, FrameMissed, Snapshot, arrived

MOST_ATTEMPTS = 5
"""At one step, and at reconnecting with no new step saved in between."""
MOST_RESTARTS = 2
RECONNECT_SECONDS = 30
_STEPS_IN_FLIGHT = 2
_SEARCH = (-8, -4, 4, 8, *range(15, 360, 15))
"""Degrees from where another barcode was seen: closely round it, then all round the item for the right one."""


class Recorder:
    def __init__(self, station: Station, draft: Draft, filer: Executor, emit: Listener, codes: CodeWatch) -> None:
        self._station, self._rig, self._plan = station, station.rig, station.plan
        self._draft, self._filer, self._emit = draft, filer, emit
        self._screens = {name: Screen(name, self._plan.levels) for name in station.cutters}
        self._filing: deque[tuple[int, Future[int]]] = deque()
        self._attempts: Counter[int] = Counter()
        self._reconnections = self._restarts = 0
        self._angle_known = self._searched = False
        self._codes = codes
        self._doubted_at: float | None = None

    def run(self) -> None:
        """Return once the draft has every view, and the item has been seen to stand as it did at first."""
        lost: DeviceFault | None = None
        while True:
            try:
                if lost:
                    self._reconnect(lost)
                self._prepare()
                self._record()
                if self._item_stayed_put():
                    return
                lost = None
                self._restart("it slipped or fell, or the table lost steps")
            except DeviceFault as fault:
                self._finish_filing()
                self._reconnections += 1
                if isinstance(fault, _GaveUp | FrameMissed) or self._reconnections > MOST_ATTEMPTS:
                    kept = f"{len(self._draft.item.views):,} views are saved: run the same command again to go on."
                    raise DeviceFault(f"{self._rig.source}: {fault}\n{kept}") from None
                lost = fault

    def _prepare(self) -> None:
        station, draft, levels = self._station, self._draft, self._plan.levels
        looks = [station.look(level) for level in levels]
        station.refuse_knocked_cameras(looks[-1])
        shapes = station.each(lambda cutter, snapshot: outline(cutter, snapshot, cutter.cut(snapshot)), looks[-1])
        if not any(shapes.values()):
            raise MinimarketError(f"{self._rig.source}: no camera sees an item. Put it on the middle of the table.")
        for name, screen in self._screens.items():
            screen.expect([read(station.cutters[name], look[name], shapes[name]) for look in looks])

        if draft.outdated:
            draft.outdated = False
            self._emit(Restarted("the plan, the cameras or their calibration have changed"))
            draft.set_aside_earlier()
        if draft.steps and not self._angle_known:
            if station.find_angle(draft):
                self._emit(Resumed(len(draft.item.views)))
            else:
                self._emit(Restarted("its saved views do not show for certain how it stands now"))
                draft.discard()
        if not draft.steps:
            station.start_here()
        self._angle_known = True
        draft.begin()
        for view in draft.item.brightest():
            if view.picture and not self._codes.settled:
                self._read_code(draft.item.content(view.picture.color), view.camera, view.step or 0)
        self._report(len(draft.item.views))

    def _record(self) -> None:
        station, saved = self._station, set(self._draft.steps)
        todo = deque(step for step in range(self._plan.steps) if step not in saved)
        taken: tuple[int, dict[str, Future[Take]]] | None = None
        while todo or taken:
            step = todo.popleft() if todo else None
            station.turn_to(self._plan.degrees(step if step is not None else 0))
            if taken:  # Only now is it known that the controller was not reset, and the light put out, during it.
                self._filing.append((taken[0], self._filer.submit(self._file, *taken)))
            todo.extendleft(reversed(self._spoiled(leave=0 if step is None else _STEPS_IN_FLIGHT - 1)))
            self._refuse_another_code(turn_is_over=False)
            taken = None if step is None else (step, self._shoot(step))
        self._refuse_another_code(turn_is_over=True)

    def _shoot(self, step: int) -> dict[str, Future[Take]]:
        self._station.settle()
        # On a rig that drops frames often, one more frame in every window is cheaper than the retakes.
        patience = 2 ** self._attempts[step] * (1.5 if len(self._attempts) > 2 else 1)
        watching = [self._rig.watch(level, patience) for level in self._plan.levels]
        return {
            name: self._station.pool.submit(_develop, cutter, [level[name] for level in watching])
            for name, cutter in self._station.cutters.items()
        }

    def _file(self, step: int, developing: dict[str, Future[Take]]) -> int:
        """Return how many views are saved with this step. By the time that is reported, the next may be in too."""
        degrees, takes, faults = self._plan.degrees(step), {}, []
        for name, future in developing.items():
            try:
                takes[name] = future.result()
            except FrameMissed as fault:
                faults.append(fault)
                continue
            if spoiled := self._screens[name].fault(takes[name], degrees):
                faults.append(spoiled)
        if faults:
            raise faults[0]
        for name, take in takes.items():
            if jpeg := take.exposures[-1].jpeg:
                self._read_code(jpeg, name, step)
        self._draft.add(step, self._plan.levels, takes, self._station.poses(degrees))
        return len(self._draft.item.views)

    def _read_code(self, jpeg: bytes, camera: str | None, step: int) -> None:
        self._codes.read_jpeg(jpeg, (camera, round(degrees := self._plan.degrees(step))))
        if self._doubted_at is None and self._codes.other(sightings=1):
            self._doubted_at = degrees

    def _refuse_another_code(self, turn_is_over: bool) -> None:
        """Only once all sides have been seen, since a pack of several shows its contents' code as well as its own."""
        station, codes, start = self._station, self._codes, self._doubted_at
        if start is not None and not self._searched and not self._rig.config.table.tolerance:
            here = station.degrees
            for degrees in (start + turn for turn in _SEARCH if not codes.settled):
                station.turn_to(degrees)
                for name, snapshot in station.look().items():
                    cutter = station.cutters[name]
                    if shape := outline(cutter, snapshot, cutter.cut(snapshot)):
                        grey = cv2.cvtColor(snapshot.color[shape.box], cv2.COLOR_RGB2GRAY)
                        codes.read(grey, (name, round(degrees) % 360))
            station.turn_to(here)
            self._searched = True
        if (self._searched or turn_is_over) and (seen := codes.other()):
            self._finish_filing()
            self._draft.abandon()
            raise WrongCode(codes.code, seen)

    def _spoiled(self, leave: int) -> list[int]:
        """Wait until at most `leave` steps are still being filed, and return those that must be taken again."""
        again = []
        while len(self._filing) > leave:
            step, filed = self._filing.popleft()
            try:
                saved = filed.result()
            except FrameMissed as fault:
                self._attempts[step] += 1
                if self._attempts[step] >= MOST_ATTEMPTS:
                    raise
                self._emit(Retaking(step, str(fault)))
                again.append(step)
            else:
                self._reconnections = 0
                self._report(saved)
        return again

    def _finish_filing(self) -> None:
        while self._filing:
            fault = self._filing.popleft()[1].exception()
            if fault and not isinstance(fault, DeviceFault):
                raise fault

    def _item_stayed_put(self) -> bool:
        """A slip, a fall, a stalled motor and a knock each leave the first step looking different."""
        station, first = self._station, self._draft.steps[0]
        station.turn_to(self._plan.degrees(first))
        seen = station.look()
        try:
            station.refuse_knocked_cameras(seen)
        except Knocked:
            self._draft.discard()
            raise
        return station.sees(self._draft, first, seen) or station.returns_to(self._draft, first)

    def _restart(self, cause: str) -> None:
        self._draft.discard()
        self._attempts.clear()
        self._codes.forget()
        self._doubted_at, self._searched = None, False
        self._restarts += 1
        if self._restarts > MOST_RESTARTS:
            raise MinimarketError(
                f"{self._rig.source}: in {self._restarts} tries the item never stood after a whole turn as it did "
                "before. Fix it to the table, or lower the table's `acceleration`; `minimarket doctor` tests the table."
            )
        self._emit(Restarted(cause))

    def _reconnect(self, fault: DeviceFault) -> None:
        self._emit(Reconnecting(str(fault)))
        rig = self._rig
        devices: list[Device] = [*rig.cameras.values()]
        if not isinstance(fault, CameraLost):
            devices, self._angle_known = [rig.table, rig.light], False
            self._station.table_was_opened()
        for device in devices:
            device.close()
        deadline = rig.clock.now() + RECONNECT_SECONDS
        while devices:
            try:
                devices[0].open()
                devices.pop(0)
            except DeviceFault as still:
                if rig.clock.now() > deadline:
                    raise _GaveUp(str(still)) from None
                rig.clock.sleep(1)

    def _report(self, saved: int) -> None:
        total = self._plan.steps * len(self._plan.levels) * len(self._screens)
        self._emit(Saved(saved, total))


class _GaveUp(DeviceFault):
    """A device did not come back."""


def _develop(cutter: Cutter, watching: Sequence[Future[Snapshot]]) -> Take:
    return develop(cutter, [arrived(future) for future in watching])
