"""The Rig page's routes: aim the cameras, test the rig, and calibrate it."""

import time
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Body, Response

from minimarket.calibration.board import board_pdf
from minimarket.console.jobs import Job, Jobs
from minimarket.console.replies import reply
from minimarket.console.store import Store
from minimarket.console.wording import CALIBRATE, for_operator
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.dataset.index import stamp
from minimarket.rig.assembly import assemble
from minimarket.rig.bench.doctor import doctor
from minimarket.rig.calibrated import read_calibration
from minimarket.rig.config import RigConfig, read_rig, rig_path

LOOK_SECONDS = 300
"""A forgotten look would keep the light on, and the rig from other programs."""

Paper = Literal["a4", "letter"]


class _Report(msgspec.Struct):
    """The last test or calibration that ran to its end."""

    job: int
    setup: str
    content: Any


def setup_stamp(rig: PathLike, config: RigConfig) -> str:
    """Changes when the rig's file or its calibration does."""
    return str([stamp(str(path)) for path in (rig_path(rig), config.calibration_path(rig_path(rig)))])


def rig_routes(rig: PathLike, dataset: Path, jobs: Jobs, store: Store, seed: int) -> APIRouter:
    routes = APIRouter(prefix="/api/rig")
    reports: dict[str, _Report] = store.read("rig", dict[str, _Report], {})

    def keep(job: Job, content: object) -> None:
        reports[job.kind] = _Report(job.number, setup_stamp(rig, read_rig(rig)), content)
        store.write("rig", reports)

    @routes.get("")
    def layout() -> Response:
        config = read_rig(rig)
        described, setup = describe(rig, config), setup_stamp(rig, config)
        test, calibration = reports.get("doctor"), reports.get("calibrate")
        capture = jobs.last.get("capture")
        if capture and CALIBRATE in capture.error and capture.number / 1000 > described["calibrated_at"]:
            described["problem"] = described["problem"] or capture.error
        outdated = test and _outdated(test, setup, jobs)
        stands = calibration and calibration.setup == setup and not described["problem"]
        stands = stands and calibration and not _failed_since(calibration, jobs, "calibrate")
        shown = {"findings": test.content if test and not outdated else None, "outdated": outdated}
        return reply(described | shown | {"report": calibration.content if calibration and stands else None})

    @routes.get("/board.pdf")
    def board(paper: Paper = "a4") -> Response:
        saved_as = {"Content-Disposition": 'attachment; filename="board.pdf"'}
        return Response(board_pdf(paper), headers=saved_as, media_type="application/pdf")

    @routes.post("/look")
    def start_looking() -> None:
        jobs.start("look", lambda job: _look(rig, job, seed))

    @routes.post("/doctor")
    def start_doctor() -> None:
        def work(job: Job) -> None:
            findings = doctor(rig, dataset, seed=seed, progress=job.progress, attendant=job)
            keep(job, [vars(finding) | {"text": for_operator(finding.text)} for finding in findings])

        jobs.start("doctor", work)

    @routes.post("/calibrate")
    def start_calibrating(square: Annotated[float, Body(ge=10, le=200)], paper: Annotated[Paper, Body()]) -> None:
        def work(job: Job) -> None:
            from minimarket.rig.bench.calibrate import calibrate  # SciPy's solver was a third of the console's start.

            report = calibrate(
                rig, square=square / 1000, paper=paper, seed=seed, ask=job.ask, progress=job.progress, attendant=job
            )
            keep(job, {"cameras": report.cameras, "fits": report.fits, "stored": report.file is not None})

        jobs.start("calibrate", work, {"square": square, "paper": paper})

    return routes


def _failed_since(report: _Report, jobs: Jobs, *kinds: str) -> bool:
    return any(job.kind in kinds and job.number > report.job and job.error for job in jobs.last.copy().values())


def _outdated(test: _Report, setup: str, jobs: Jobs) -> str | None:
    """Why a test's findings may no longer be true."""
    if test.setup != setup:
        return "The rig's file or its calibration has changed since the last test."
    if _failed_since(test, jobs, "capture", "look", "doctor", "calibrate"):
        return "Something has failed on the rig since the last test."
    capture = jobs.last.get("capture")
    if (
        capture
        and capture.number > test.job
        and capture.result
        and any(each["verdict"] == "fault" for each in test.content)
    ):
        return "The last test found faults, but an item has been captured since."
    return None


def describe(rig: PathLike, config: RigConfig) -> dict[str, Any]:
    """The rig as its file has it now, with each camera where it was measured, or else where it is planned."""
    measured, made, problem = {}, None, None
    stored = config.calibration_path(rig_path(rig))
    if stored.exists():
        try:
            calibration = read_calibration(stored)
            new = calibration.uncovered(config)
            measured = {name: camera for name, camera in calibration.cameras.items() if name not in new}
            made, problem = calibration.made, calibration.problem(config)
            problem = problem and f"The calibration {problem}"
        except MinimarketError as error:
            problem = str(error)
    elif not config.simulated or config.calibration:
        problem = "The rig is not calibrated yet."
    cameras = []
    for camera in config.cameras:
        known, planned = measured.get(camera.name), "placement" in camera.model_fields_set or config.simulated
        pose = known.pose if known else camera.placement.pose if planned else None
        cameras.append({"name": camera.name, "model": camera.model, "pose": pose, "error": known and known.error})
    return {
        "simulated": config.simulated,
        "steps": config.plan.steps,
        "levels": len(config.plan.levels),
        "radius": config.table.radius,
        "headroom": config.table.headroom,
        "cameras": cameras,
        "calibrated": made,
        "calibrated_at": stored.stat().st_mtime if stored.exists() else 0,
        "problem": problem and for_operator(problem),
    }


def _look(rig: PathLike, job: Job, seed: int) -> None:
    config = read_rig(rig)
    if config.simulated:
        from minimarket.rig.bench.rehearsal import rig_with_item

        devices = rig_with_item(config, seed)
    else:
        devices = assemble(config, str(rig))
    with devices.attended_by(job):
        end = time.monotonic() + LOOK_SECONDS
        while time.monotonic() < end:
            devices.look(config.plan.levels[-1])
            job.rest(0.3)
