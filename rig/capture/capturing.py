"""`capture`: one item's views, from a real or a simulated rig."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from minimarket.core.code import parse_code
from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, composed
from minimarket.core.machine import cores
from minimarket.core.partial import NO_ROOM
from minimarket.core.settings import validate
from minimarket.dataset.index import list_items
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.mixing import refuse_mixing
from minimarket.dataset.schema import MAX_STANCES, SHEET, ItemRecord, stance_folder, tidy_name
from minimarket.rig.assembly import Rig, assemble
from minimarket.rig.calibrated import Calibration, read_calibration
from minimarket.rig.capture.barcodes import CodeWatch
from minimarket.rig.capture.draft import open_draft
from minimarket.rig.capture.events import Event, Listener, Saved, ignore
from minimarket.rig.capture.hand_angles import with_measured_angles
from minimarket.rig.capture.recorder import Recorder
from minimarket.rig.capture.station import Station
from minimarket.rig.capture.verdict import Verdict, judge
from minimarket.rig.config import Plan, RigConfig, read_rig, rig_path
from minimarket.rig.devices import Attendant


@dataclass(frozen=True)
class Captured:
    item: Item
    """With the views of all its poses."""
    verdict: Verdict
    """On this capture alone."""
    pose: int = 1

    @property
    def contact_sheet(self) -> Path:
        return stance_folder(self.item.folder, self.pose) / SHEET


def capture(
    code: str,
    dataset: PathLike,
    rig: PathLike = "rig.yaml",
    *,
    name: str | None = None,
    steps: int | None = None,
    mesh: PathLike | None = None,
    pose: int = 1,
    overwrite: bool = False,
    trust_code: bool = False,
    mix_simulated: bool = False,
    seed: int = 0,
    progress: Progress = silent,
    listen: Listener = ignore,
    attendant: Attendant | None = None,
) -> Captured:
    """Record the item with this barcode into `dataset`, or go on with its unfinished capture.

    `rig` is a rig file or the word `sim`. A simulated rig films `mesh`, or else the built-in item with that code,
    with noise drawn from `seed`. With `overwrite`, a finished item is replaced once the new capture is whole.
    A `pose` from 2 on adds views to a finished item that has been put down another way; `overwrite` then replaces
    that pose alone. An item that shows another barcode raises `WrongCode`, unless you `trust_code`.
    Simulated and real items share a dataset only with `mix_simulated`.
    """
    code, config, path = parse_code(code), read_rig(rig), rig_path(rig)
    if steps is not None:
        plan = validate(Plan, {"steps": steps, "levels": config.plan.levels}, "--steps")
        config = config.model_copy(update={"plan": plan})
    if config.simulated:
        from minimarket.rig.sim.groceries import built_in
        from minimarket.rig.sim.things import put_down, read_mesh
        from minimarket.rig.sim.twins import simulated_rig
        from minimarket.rig.sim.world import World

        thing = built_in(code) if mesh is None else read_mesh(mesh, need_color=True)
        world, stored = World(config, thing, seed), config.calibration_path(path)
        world.item_pose = put_down(thing, pose)
        devices, fallback = simulated_rig(world, source=str(rig)), thing.name
        calibration = read_calibration(stored) if config.calibration or stored.exists() else world.calibration()
    elif mesh is not None:
        raise MinimarketError(f"--mesh: {path} is a real rig, which films what is on its table. Use --rig sim.")
    else:
        calibration = read_calibration(config.calibration_path(path))
        devices, fallback = assemble(config, str(rig)), ""

    devices.attended_by(attendant)

    def emit(event: Event) -> None:
        if isinstance(event, Saved):
            progress(f"Capturing {code}", event.views, event.total)
        listen(event)

    return record_item(
        code,
        dataset,
        devices,
        calibration,
        name=name,
        fallback_name=fallback,
        mesh=mesh,
        pose=pose,
        overwrite=overwrite,
        trust_code=trust_code,
        mix_simulated=mix_simulated,
        listen=emit,
    )


def record_item(
    code: str,
    dataset: PathLike,
    rig: Rig,
    calibration: Calibration,
    *,
    name: str | None = None,
    fallback_name: str = "",
    mesh: PathLike | None = None,
    pose: int = 1,
    overwrite: bool = False,
    trust_code: bool = False,
    mix_simulated: bool = False,
    listen: Listener = ignore,
) -> Captured:
    """`capture`, with devices that you have put together yourself. It opens and closes them.

    Without a `name` the item keeps the one that it has, or else takes `fallback_name`. A simulated item remembers
    the `mesh` that it was filmed from.
    """
    record = ItemRecord(
        code=parse_code(code),
        name=tidy_name(name),
        simulated=rig.config.simulated,
        mesh=None if mesh is None else composed(str(Path(mesh).resolve())),
        complete=False,
        rig=_without_secrets(rig.config),
        calibration=calibration.summary(),
    )
    if not 1 <= pose <= MAX_STANCES:
        raise MinimarketError(f"--pose is {pose}. Give a number from 1 to {MAX_STANCES}.")
    _refuse_other_cameras(rig, calibration)
    try:
        with open_draft(Path(dataset), record, overwrite, pose) as draft:
            if not mix_simulated:
                refuse_mixing(Path(dataset), list_items(dataset, remember=True), [record.simulated])
            record.name, codes = record.name or fallback_name, CodeWatch(str(record.code), trust_code)
            with ExitStack() as stack:
                # Entered before the rig, so that on the way out the motor stops before anything is waited for.
                pool = stack.enter_context(ThreadPoolExecutor(min(cores(), len(rig.cameras))))
                filer = stack.enter_context(ThreadPoolExecutor(1))
                stack.enter_context(rig)
                _refuse_other_modes(rig, calibration)
                station = Station(rig, calibration, pool)
                Recorder(station, draft, filer, listen, codes).run()
            if tolerance := rig.config.table.tolerance:
                record.views = with_measured_angles(draft.item, tolerance)
            spacings = {camera: cutter.spacing for camera, cutter in station.cutters.items()}
            verdict = judge(draft.item, spacings, codes.outcome)
            record.verdict = msgspec.to_builtins(verdict)
            if rig.attendant:  # Its last chance to stop, before these views take the place of any others.
                rig.attendant.watching(0, {})
            item = draft.finish()
            return Captured(item if pose == 1 else open_item(item.folder.parent), verdict, pose)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise MinimarketError(
            f"{dataset}: the disk is full. Free some space, then run the same command again to go on."
        ) from None


def _without_secrets(config: RigConfig) -> dict[str, Any]:
    """The options of somebody's own driver are where a networked device's password would go."""
    described = config.model_dump(mode="json")
    for device in (*described["cameras"], described["table"], described["light"]):
        if device["driver"] != "realsense":
            device["options"] = {}
    return described


def _refuse_other_cameras(rig: Rig, calibration: Calibration) -> None:
    if new := [f'"{name}"' for name in calibration.uncovered(rig.config)]:
        raise MinimarketError(
            f"{rig.source}: camera {' and '.join(new)} is new since calibration. Run `minimarket calibrate`."
        )


def _refuse_other_modes(rig: Rig, calibration: Calibration) -> None:
    for name, camera in rig.cameras.items():
        empty, optics = calibration.cameras[name].empty, camera.optics
        sizes = [(lens.height, lens.width) for lens in (optics.depth, optics.color)]
        if sizes != [empty.depth.shape, empty.color.shape[:2]]:
            raise MinimarketError(
                f'{rig.source}: camera "{name}" was calibrated at another resolution. Run `minimarket calibrate`.'
            )
