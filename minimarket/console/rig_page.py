"""The Rig page: aim the cameras, test the rig, and calibrate it."""

import time
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Response

from minimarket.calibration.board import board_pdf
from minimarket.console.jobs import Job, Jobs
from minimarket.console.replies import for_operator, reply
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.rig.assembly import assemble
from minimarket.rig.bench.doctor import doctor
from minimarket.rig.calibrated import read_calibration
from minimarket.rig.config import read_rig, rig_path

LOOK_SECONDS = 300
"""A forgotten look would keep the light on, and the rig from other commands."""

Paper = Literal["a4", "letter"]


def rig_routes(rig: PathLike, dataset: Path, jobs: Jobs, seed: int) -> APIRouter:
    routes = APIRouter(prefix="/api/rig")

    @routes.get("")
    def layout() -> Response:
        return reply(describe(rig))

    @routes.get("/board.pdf")
    def board(paper: Paper = "a4") -> Response:
        saved_as = {"Content-Disposition": 'attachment; filename="board.pdf"'}
        return Response(board_pdf(paper), headers=saved_as, media_type="application/pdf")

    @routes.post("/look")
    def start_looking() -> None:
        jobs.start("look", lambda job: _look(rig, job, seed))

    @routes.post("/doctor")
    def start_doctor() -> None:
        def work(job: Job) -> object:
            findings = doctor(rig, dataset, seed=seed, progress=job.progress, attendant=job)
            return [vars(finding) | {"text": for_operator(finding.text)} for finding in findings]

        jobs.start("doctor", work)

    @routes.post("/calibrate")
    def start_calibrating(square: Annotated[float, Body(ge=10, le=200)], paper: Annotated[Paper, Body()]) -> None:
        def work(job: Job) -> object:
            from minimarket.rig.bench.calibrate import calibrate  # SciPy's solver was a third of the console's start.

            report = calibrate(
                rig, square=square / 1000, paper=paper, seed=seed, ask=job.ask, progress=job.progress, attendant=job
            )
            return vars(report) | {"calibration": None}

        jobs.start("calibrate", work)

    return routes


def describe(rig: PathLike) -> dict[str, Any]:
    """The rig as its file has it now, with each camera where it was measured, or else where it is planned."""
    config, measured, made, problem = read_rig(rig), {}, None, None
    stored = config.calibration_path(rig_path(rig))
    if not config.simulated or stored.exists():
        try:
            calibration = read_calibration(stored)
            measured, made = calibration.cameras, calibration.made
        except MinimarketError as error:
            problem = for_operator(error) if stored.exists() else "The rig is not calibrated yet."
    cameras = []
    for camera in config.cameras:
        known = measured.get(camera.name)
        known = known if known and known.serial == camera.serial else None
        if known is None and measured:
            problem = f'Camera "{camera.name}" is new since the rig was calibrated.'
        pose, error_of_fit = (known.pose, known.error) if known else (camera.placement.pose, None)
        cameras.append({"name": camera.name, "model": camera.model, "pose": pose, "error": error_of_fit})
    return {
        "source": rig,
        "simulated": config.simulated,
        "steps": config.plan.steps,
        "levels": len(config.plan.levels),
        "radius": config.table.radius,
        "headroom": config.table.headroom,
        "cameras": cameras,
        "calibrated": made,
        "problem": problem,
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
