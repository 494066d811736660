"""Measuring a rig: turn the board, fit the cameras, then record the empty table."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from minimarket.calibration import space, verdicts
from minimarket.calibration.board import PAPERS, SQUARE, Board, board_pdf
from minimarket.calibration.sighting import Sighting, depth_ratio, find_board
from minimarket.calibration.solve import PoorCalibration, motion, solve, unseen_errors
from minimarket.core.camera import moved
from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, write_bytes
from minimarket.rig.assembly import Rig, assemble
from minimarket.rig.calibrated import (
    CalibratedCamera,
    Calibration,
    EmptyTable,
    Volume,
    record_empty_table,
    write_calibration,
)
from minimarket.rig.config import SIM, read_rig, rig_path
from minimarket.rig.devices import Attendant, Snapshot
from minimarket.rig.drivers.by_hand import Ask, HandTurntable, ask_at_terminal

TOLERANCE = 0.003
_EMPTY_SNAPSHOTS = 8


@dataclass(frozen=True)
class CameraReport:
    stops: int
    """At how many it found the board."""
    error: float
    """RMS at the board, on stops that its pose was not fitted to."""
    depth_offset: float
    """How much further its depth puts the board than its colour picture does."""
    distance: float
    elevation: float
    azimuth: float


@dataclass(frozen=True)
class Fit:
    """The tallest item of this width that stays whole in every picture."""

    width: float
    height: float
    limited_by: str | None
    """A camera's name, or None for the table's `headroom`."""


@dataclass(frozen=True)
class Report:
    """Lengths are metres and angles degrees."""

    calibration: Calibration
    cameras: dict[str, CameraReport]
    turning: verdicts.Turning
    fits: list[Fit]
    file: Path | None = None


def write_board(out: PathLike = "board.pdf", paper: str = "a4") -> None:
    """Write the calibration board as a PDF, to scale."""
    if paper.lower() not in PAPERS:
        raise MinimarketError(f'--paper: "{paper}" is not known. Choose {" or ".join(PAPERS)}.')
    write_bytes(Path(out), board_pdf(paper.lower()))


def calibrate(
    rig: PathLike = "rig.yaml",
    *,
    square: float = SQUARE,
    tolerance: float = TOLERANCE,
    paper: str = "a4",
    seed: int = 0,
    ask: Ask = ask_at_terminal,
    progress: Progress = silent,
    attendant: Attendant | None = None,
) -> Report:
    """Calibrate a rig and store the result beside its file. A poor result is refused, and the old one stays.

    `square` is the printed side of the board's squares, and `tolerance` the largest error to accept, in metres.
    The rig `sim` has no folder of its own, so nothing is stored for it.
    """
    path, config, board = rig_path(rig), read_rig(rig), Board(square)
    if config.simulated:
        from minimarket.rig.bench.rehearsal import Rehearsal

        stage = Rehearsal(config, seed)
        devices, lay_board, clear_table = stage.rig, stage.lay_board, stage.clear_table
    else:
        if not (pdf := path.with_name("board.pdf")).exists():
            write_board(pdf, paper)
        devices = assemble(config, str(path))
        if config.table.driver == "hand":
            devices.table = HandTurntable(ask)
        lay_board = partial(ask, f"Print {pdf} at 100%, glue it to something flat, and lay it on the table's middle.")
        clear_table = partial(ask, "Take the board off, leave the table bare, and step out of the cameras' view.")
    try:
        report = measure(devices.attended_by(attendant), lay_board, clear_table, board, tolerance, progress)
    except PoorCalibration as fault:
        raise PoorCalibration(f"{rig}: not calibrated: {fault}") from None
    if rig == SIM:
        return report
    file = config.calibration_path(path)
    if file.is_file():
        write_bytes(file.with_name(f"{file.name}.previous"), file.read_bytes())
    write_calibration(file, report.calibration)
    return replace(report, file=file)


def measure(
    rig: Rig,
    lay_board: Callable[[], None],
    clear_table: Callable[[], None],
    board: Board | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Report:
    """Calibrate a rig that is not open. The two functions return once somebody has done what their names say."""
    board, table = board or Board(), rig.config.table
    by_hand = table.driver == "hand"
    asked = [*range(0, 360, 30)] if by_hand else [0, 7.5, *range(30, 361, 30)]
    with rig:
        lay_board()
        sightings, ratios = _sight(rig, asked, board, progress)
        rig.light.dim_to(0)
        optics = {name: camera.optics for name, camera in rig.cameras.items()}
        lenses = {name: lens.color for name, lens in optics.items()}
        geometry = solve(sightings, lenses)
        turning = verdicts.measure_turning(asked, geometry.angles)
        if by_hand:
            verdicts.check_hand(turning, table.tolerance)
        else:
            verdicts.check_motor(turning, table.pulses_per_turn, table.reverse)
        errors = unseen_errors(geometry, sightings, lenses)
        ranges = {name: float(np.linalg.norm(pose[:3, 3])) for name, pose in geometry.poses.items()}
        verdicts.check_cameras(errors, ratios, ranges, board, tolerance)
        clear_table()
        empty = _record_empty(rig, board, progress)

    poses = {name: pose @ optics[name].color_from_depth for name, pose in geometry.poses.items()}
    clouds = [
        moved((optics[name].depth.rays() * seen.depth[..., None])[::2, ::2][seen.depth[::2, ::2] > 0], poses[name])
        for name, seen in empty.items()
    ]
    top = space.table_top(clouds, table.radius, table.headroom)
    heading = space.heading(list(poses.values()), [camera.placement.pose for camera in rig.config.cameras])
    poses = {name: motion((0, 0, heading), (0, 0, -top)) @ pose for name, pose in poses.items()}

    cameras, reports = {}, {}
    for camera in rig.config.cameras:
        name = camera.name
        cameras[name] = CalibratedCamera(camera.serial, poses[name], errors[name], empty[name])
        x, y, z = poses[name][:3, 3].tolist()
        place = np.linalg.norm([x, y, z]), np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x)) % 360
        offset = (ratios[name] - 1) * ranges[name]
        reports[name] = CameraReport(len(sightings[name]), errors[name], offset, *map(float, place))
    made = datetime.now(UTC).isoformat(timespec="seconds")
    calibration = Calibration(cameras, Volume(table.radius, table.headroom), made)
    widths = [width for width in (0.08, 0.16, 0.24) if width <= 2 * table.radius] or [2 * table.radius]
    return Report(calibration, reports, turning, [_fit(rig, poses, width) for width in widths])


def _sight(
    rig: Rig, asked: list[float], board: Board, progress: Progress
) -> tuple[dict[str, dict[int, Sighting]], dict[str, float]]:
    """Each camera's sightings, and the median of their depth ratios."""
    sightings: dict[str, dict[int, Sighting]] = {name: {} for name in rig.cameras}
    ratios: dict[str, list[float]] = {name: [] for name in rig.cameras}

    def study(snapshot: Snapshot) -> tuple[Sighting, float] | None:
        optics = snapshot.optics
        if (sighting := find_board(snapshot.color, optics.color, board)) is None:
            return None
        depth = snapshot.depth * np.float32(optics.depth_scale)
        return sighting, depth_ratio(sighting, depth, optics.depth, np.linalg.inv(optics.color_from_depth))

    with ThreadPoolExecutor() as pool:
        studies: dict[tuple[str, int], Future[tuple[Sighting, float] | None]] = {}
        for stop, degrees in enumerate(asked):
            progress("Turning the board", stop, len(asked))
            studies |= {(name, stop): pool.submit(study, shot) for name, shot in rig.look_from(degrees).items()}
        for (name, stop), future in studies.items():
            if found := future.result():
                sightings[name][stop] = found[0]
                ratios[name] += [found[1]] if np.isfinite(found[1]) else []
    progress("Turning the board", 1, 1)
    return sightings, {name: float(np.median(values or np.nan)) for name, values in ratios.items()}


def _record_empty(rig: Rig, board: Board, progress: Progress) -> dict[str, EmptyTable]:
    shots = []
    for done in range(_EMPTY_SNAPSHOTS):
        shots.append(rig.look())
        progress("Recording the empty table", done + 1, _EMPTY_SNAPSHOTS)
    if any(find_board(shot.color, shot.optics.color, board) for shot in shots[0].values()):
        raise PoorCalibration("the board is still in view. Put it away when asked, and try again.")
    return {name: record_empty_table([shot[name] for shot in shots]) for name in rig.cameras}


def _fit(rig: Rig, poses: dict[str, np.ndarray], width: float) -> Fit:
    headroom, heights = rig.config.table.headroom, {}
    for name, pose in poses.items():
        optics = rig.cameras[name].optics
        heights[name] = min(
            space.tallest(width, headroom, pose, optics.depth, space.nearest_depth(optics.depth)),
            space.tallest(width, headroom, optics.color_pose(pose), optics.color),
        )
    name = min(heights, key=heights.__getitem__)
    return Fit(width, heights[name], name if heights[name] < headroom - 0.005 else None)
