"""`init`, `doctor` and `calibrate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimarket.commands.terminal import Json, Overwrite, RigFile, Seed, example, print_json, progress_bars

if TYPE_CHECKING:
    from minimarket.rig.bench.calibrate import Report

app = typer.Typer()


@app.command(epilog=example("init", "init --port /dev/ttyACM0"))
def init(
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("rig.yaml"),
    port: Annotated[str | None, typer.Option(help="The Grbl controller's port. Left out, the only Arduino.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a rig.yaml for what is plugged in."""
    from minimarket.rig.bench.init import init_rig

    found = init_rig(out, port, overwrite)
    if json:
        return print_json(found)
    for camera in found.cameras:
        link = ", but on a USB 2 link: plug it in again" if camera.slow else ""
        print(f"{camera.model} {camera.serial} at {found.fps[camera.serial]} fps{link}")
    print(f"Table and light on {found.port}" if found.port else "No Arduino: a hand-turned table and a fixed light")
    print(f"Wrote {out}. Read it through, then run `minimarket doctor`.")
    return None


@app.command(epilog=example("doctor --pictures aim", "doctor --rig sim"))
def doctor(
    rig: RigFile = "rig.yaml",
    dataset: Annotated[Path, typer.Option(help="Where captures will go, to check its disk.")] = Path(),
    pictures: Annotated[Path | None, typer.Option(help="A folder for a picture from each camera.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Test each part of the rig. Put a box on the table first: it will turn."""
    from minimarket.rig.bench.doctor import doctor

    with progress_bars() as progress:
        findings = doctor(rig, dataset, pictures, seed=seed, progress=progress)
    if json:
        print_json({"findings": findings})
    else:
        for finding in findings:
            part = "" if finding.text.startswith(finding.part) else f"{finding.part}: "
            print(f"{finding.verdict.replace('fault', 'FAULT'):6}{part}{finding.text}")
    if faulty := dict.fromkeys(finding.part for finding in findings if finding.verdict == "fault"):
        sys.exit(f"{rig}: not ready. See to: {', '.join(faulty)}.")


@app.command(epilog=example("calibrate --board board.pdf", "calibrate", "calibrate --rig sim"))
def calibrate(
    rig: RigFile = "rig.yaml",
    board: Annotated[Path | None, typer.Option(help="Only write the board to print, as this PDF.")] = None,
    paper: Annotated[str, typer.Option(help="The board's paper: a4 or letter.")] = "a4",
    square: Annotated[float, typer.Option(min=10, max=200, help="The side of a printed square, in mm.")] = 35,
    tolerance: Annotated[float, typer.Option(min=0.1, max=20, help="The largest error to accept, in mm.")] = 3,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Measure where the cameras and the table's axis are.

    It asks for the printed board, turns it, and then records the empty table.
    """
    from minimarket.core.errors import MinimarketError
    from minimarket.rig.bench.calibrate import calibrate, write_board

    if board:
        if board.exists() and not overwrite:
            raise MinimarketError(f"{board}: already exists. Choose another name, or pass --overwrite to replace it.")
        write_board(board, paper)
        advice = "Print it at 100%, check its ruler, glue it to something flat, and run `minimarket calibrate`."
        return print_json({"board": board}) if json else print(f"Wrote {board}. {advice}")
    with progress_bars() as progress:
        report = calibrate(
            rig, square=square / 1000, tolerance=tolerance / 1000, paper=paper, seed=seed, progress=progress
        )
    if json:
        return print_json(vars(report) | {"calibration": report.calibration.summary()})
    return _print_report(report)


def _print_report(report: "Report") -> None:
    width = max(map(len, ["camera", *report.cameras]))
    print(f"{'camera':{width}}  stops     error  depth offset  distance  elevation  azimuth")
    for name, camera in report.cameras.items():
        print(
            f"{name:{width}}  {camera.stops:5}  {1000 * camera.error:5.2f} mm  {1000 * camera.depth_offset:+z9.1f} mm  "
            f"{camera.distance:6.3f} m  {camera.elevation:8.1f}°  {round(camera.azimuth, 1) % 360:6.1f}°"
        )
    turning = report.turning
    print(f"The table turns {360 * turning.ratio:.2f}° for 360°, evenly to within {turning.unevenness:.2f}°.")
    print("Items that every camera sees whole, in the middle of the table:")
    for fit in report.fits:
        limit = f'camera "{fit.limited_by}"' if fit.limited_by else "the table's `headroom`"
        height = f"and up to {1000 * fit.height:3.0f} mm tall (limited by {limit})"
        no_base = f"does not fit: {limit} cannot see its base. Aim it lower, or move it back."
        print(f"  {1000 * fit.width:3.0f} mm wide {height if fit.height else no_base}")
    print(f"Wrote {report.file}." if report.file else "The built-in rig needs no calibration, so nothing was stored.")
