"""The pages' routes in one application, with the state that every page is drawn from."""

import mimetypes
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from minimarket.console.annotation import Annotation
from minimarket.console.capture_session import CaptureSession
from minimarket.console.dataset_cache import DatasetCache
from minimarket.console.integrity import Integrity
from minimarket.console.jobs import RIG_KINDS, Jobs
from minimarket.console.replies import Number, Question, reply
from minimarket.console.rig_page import setup_stamp
from minimarket.console.serial_scans import SerialScans
from minimarket.console.store import Store
from minimarket.console.wording import in_words, readable
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.rig.config import RigConfig, read_rig, rig_path

STATIC = Path(__file__).with_name("static")


def build_app(*routers: APIRouter) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text, which no browser runs.
    app = FastAPI(openapi_url=None)
    for router in routers:
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/")
    def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.exception_handler(Question)
    def ask(request: Request, question: Question) -> Response:
        return reply({"text": readable(question), "answers": question.answers}, 409)

    @app.exception_handler(MinimarketError)
    @app.exception_handler(OSError)
    @app.exception_handler(ModuleNotFoundError)
    def refuse(request: Request, error: Exception) -> Response:
        return PlainTextResponse(in_words(error), 400)

    @app.exception_handler(ClientDisconnect)
    def nobody_left(request: Request, error: Exception) -> Response:
        return Response(status_code=400)

    @app.exception_handler(RequestValidationError)
    def refuse_values(request: Request, error: RequestValidationError) -> Response:
        return PlainTextResponse("\n".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors()), 422)

    return app


def state_routes(
    rig: PathLike,
    dataset: DatasetCache,
    store: Store,
    jobs: Jobs,
    session: CaptureSession,
    scans: SerialScans,
    integrity: Integrity,
    annotation: Annotation,
) -> APIRouter:
    """These are asked several times a second during a capture, so they do almost nothing."""
    routes, config = APIRouter(prefix="/api"), read_rig(rig)

    @lru_cache(maxsize=1)
    def config_at(changed: int) -> RigConfig:
        return read_rig(rig)

    @routes.get("/state")
    def state(showing_items: bool = False) -> Response:
        nonlocal config
        with suppress(MinimarketError, OSError):  # A job or the Rig page says what is wrong with an edited file.
            config = config_at(rig_path(rig).stat().st_mtime_ns)
        if showing_items:
            integrity.want()
        # The jobs come first: one that has ended has by then left its marks on all the rest.
        summaries: dict[str, Any] = {kind: job.summary() for kind, job in jobs.last.copy().items()}
        capture = session.summary()
        return reply(
            {
                "dataset": dataset.path,
                "revision": dataset.revision,
                "checks": integrity.revision,
                "setup": setup_stamp(rig, config),
                "simulated": config.simulated,
                "cameras": [camera.name for camera in config.cameras],
                "jobs": summaries,
                "running": next((kind for kind in RIG_KINDS if not summaries.get(kind, {}).get("ended", True)), None),
                "scanner": scans.status(),
                "sheet": annotation.status(),
                "unkept": store.fault,
            }
            | capture
        )

    @routes.get("/jobs/{number}/images/{camera}")
    async def image(number: int, camera: str, depth: bool = False, large: bool = False) -> Response:
        content = job.live.jpeg(camera, depth, large) if (job := jobs.numbered(number)) else None
        return Response(content, 200 if content else 404, {"Cache-Control": "no-store"}, "image/jpeg")

    @routes.post("/jobs/{number}/{order}")
    def steer(number: int, order: Literal["pause", "resume", "stop", "answer", "dismiss"], request: Number = 0) -> None:
        """The number keeps a late key press from reaching the next job."""
        if (job := jobs.numbered(number)) is None:
            return
        if order == "answer":
            job.answer(request)
        elif order == "dismiss":
            jobs.dismiss(job)
        else:
            {"pause": job.pause, "resume": job.resume, "stop": job.stop}[order]()

    return routes
