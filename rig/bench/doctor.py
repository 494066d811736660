"""Testing each part of a rig, and naming the remedy for each fault."""

import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike
from minimarket.core.pictures import write_picture
from minimarket.rig.assembly import Rig, assemble, fault_of_opening
from minimarket.rig.bench.bandwidth import CONTROLLER_MEGABITS, megabits, overloaded
from minimarket.rig.bench.symptoms import Finding, judge_camera, judge_light, judge_table
from minimarket.rig.calibrated import read_calibration
from minimarket.rig.config import RigConfig, read_rig, rig_path
from minimarket.rig.devices import Attendant, DeviceFault, FrameMissed, Snapshot
from minimarket.rig.drivers import NO_CAMERA, camera_bus
from minimarket.rig.drivers.by_hand import FixedLight

_TRIES = 10
_BYTES_A_VIEW = 400_000


def doctor(
    rig: PathLike = "rig.yaml",
    dataset: PathLike = ".",
    pictures: PathLike | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    attendant: Attendant | None = None,
) -> list[Finding]:
    """Turns the table and switches the light. `pictures` is a folder for what each camera sees."""
    path = rig_path(rig)
    if not path.exists() and not camera_bus().plugged():
        raise MinimarketError(f"{path}: there is no such rig file. {NO_CAMERA}")
    config = read_rig(rig)
    if config.simulated:
        from minimarket.rig.bench.rehearsal import rig_with_item

        findings = examine(rig_with_item(config, seed).attended_by(attendant), pictures, progress)
    else:
        findings = examine(assemble(config, str(path)).attended_by(attendant), pictures, progress)
    if not config.simulated or config.calibration_path(path).exists():
        findings.append(_calibration(config, path))
    return [*findings, _disk(config, Path(dataset))]


def examine(rig: Rig, pictures: PathLike | None = None, progress: Progress = silent) -> list[Finding]:
    """Test the devices of a rig that is not open. One that fails does not keep the others from being tested."""
    findings = list(_usb(rig))
    with _ForgivingRig(rig) as working:
        findings += [Finding(part, "fault", text) for part, text in working.faults.items()]
        findings += _controller(working)
        try:
            for finding in _trials(working, pictures, progress):
                findings.append(finding)
        except DeviceFault as fault:
            findings.append(Finding("rig", "fault", f"failed during the test: {fault}"))
    return findings


class _ForgivingRig(Rig):
    """Opens what it can, and does without the rest."""

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig.config, rig.clock, dict(rig.cameras), rig.table, rig.light, rig.source, rig.attendant)
        self.faults: dict[str, str] = {}

    def open(self) -> None:
        with ThreadPoolExecutor(len(self.cameras)) as pool:
            cameras = dict(zip(self.cameras, pool.map(fault_of_opening, self.cameras.values()), strict=True))
        for name, fault in cameras.items():
            if fault:
                self.faults[f'camera "{name}"'] = fault
                self.cameras.pop(name).close()
        if fault := fault_of_opening(self.table):
            self.faults["table"] = fault
        if fault and getattr(self.light, "grbl", None) is getattr(self.table, "grbl", self.table):
            self.faults["light"] = "is on the table's controller, so it could not be tested."
        elif fault := fault_of_opening(self.light):
            self.faults["light"] = fault
        if "light" in self.faults:
            self.light = FixedLight()


def _usb(rig: Rig) -> Iterator[Finding]:
    buses = {camera.bus for camera in rig.cameras.values() if hasattr(camera, "bus")}
    plugged = {found.serial: found for bus in buses for found in bus.plugged()}
    names = {camera.serial: camera.name for camera in rig.config.cameras}
    for serial, found in plugged.items():
        if serial not in names:
            yield Finding("USB", "note", f"a {found.model} with the serial {serial} is plugged in, but not in the rig.")
        elif found.slow:
            text = (
                f'camera "{names[serial]}" is on a USB 2 link. Push its plug right in, and use a USB 3 cable and port.'
            )
            yield Finding("USB", "fault", text)
    controllers = {serial: found.controller for serial, found in plugged.items()}
    for controller, cameras in overloaded(rig.config.cameras, controllers).items():
        yield Finding(
            "USB",
            "fault",
            f"the controller {controller} carries {sum(map(megabits, cameras)):,.0f} Mbit/s for "
            f"{', '.join(camera.name for camera in cameras)}, and {CONTROLLER_MEGABITS:,} is safe. "
            "Move some of them to another controller (a hub does not help), or lower their `fps`.",
        )


def _controller(rig: Rig) -> Iterator[Finding]:
    for grbl in {device.grbl for device in (rig.table, rig.light) if hasattr(device, "grbl")}:
        if grbl.was_alarmed:
            text = "was locked by an alarm, now cleared. If that recurs, check its supply and its limit and reset pins."
            yield Finding("controller", "note", text)
        if grbl.changed:
            changes = ", ".join(f"${number} from {old:g} to {new:g}" for number, (old, new) in grbl.changed.items())
            yield Finding("controller", "note", f"its settings now match the rig's file: changed {changes}.")


def _trials(rig: _ForgivingRig, pictures: PathLike | None, progress: Progress) -> Iterator[Finding]:
    if not rig.cameras:
        for part in ("table", "light"):
            if part not in rig.faults:
                yield Finding(part, "note", "opens, but cannot be tested without a camera.")
        return
    config, top = rig.config, rig.config.plan.levels[-1]
    missed: Counter[str] = Counter()
    for done in range(_TRIES):
        progress("Testing the rig", done, _TRIES + 2)
        missed.update(name for name, shot in rig.watch(top).items() if isinstance(shot.exception(), FrameMissed))
    before = rig.look()
    for name, snapshot in before.items():
        yield judge_camera(name, snapshot, missed[name], _TRIES, f"{_sizes(snapshot)}, ")
        if not getattr(rig.cameras[name], "stamps_its_frames", True):
            text = "its own timestamps do not arrive, so captures are slow. Install librealsense's kernel patches."
            yield Finding(f'camera "{name}"', "note", text)
        if pictures:
            write_picture(Path(pictures, f"{name}.jpg"), snapshot.color)
    if config.light.driver != "fixed" and "light" not in rig.faults:
        yield from judge_light({level: rig.look(level) for level in (0, *config.plan.levels)})
    progress("Testing the rig", _TRIES + 1, _TRIES + 2)
    if config.table.driver != "hand" and "table" not in rig.faults:
        yield judge_table(before, rig.look(), rig.look_from(40))
        rig.table.turn_to(0)
    progress("Testing the rig", 1, 1)


def _sizes(snapshot: Snapshot) -> str:
    return "depth {1}×{0}, colour {3}×{2}".format(*snapshot.depth.shape, *snapshot.color.shape)


def _calibration(config: RigConfig, source: Path) -> Finding:
    path = config.calibration_path(source)
    if not path.exists():
        return Finding("calibration", "note", "there is none yet. Run `minimarket calibrate`.")
    try:
        calibration = read_calibration(path)
    except MinimarketError as error:
        return Finding("calibration", "fault", str(error))
    if problem := calibration.problem(config):
        return Finding("calibration", "fault", problem)
    return Finding("calibration", "ok", f"made {calibration.made}")


def _disk(config: RigConfig, dataset: Path) -> Finding:
    existing = next(folder for folder in (dataset.resolve(), *dataset.resolve().parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    item = _BYTES_A_VIEW * config.plan.steps * len(config.plan.levels) * len(config.cameras)
    text = f"{existing} has {free / 1e9:.1f} GB free, enough for about {free // item:,} large items"
    if free < max(2 * item, 1e9):
        return Finding("disk", "fault", f"{text}. Free some space, or choose another --dataset.")
    return Finding("disk", "ok", text)
