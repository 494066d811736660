"""The pages' routes in one application, with the state that every page follows."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from minimarket.console.capture_page import Desk
from minimarket.console.jobs import Jobs
from minimarket.console.replies import in_words, reply
from minimarket.console.shelf import Shelf
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.rig.config import RigConfig, read_rig, rig_path

STATIC = Path(__file__).with_name("static")


def build_app(*routers: APIRouter) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for router in routers:
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/")
    def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.exception_handler(MinimarketError)
    @app.exception_handler(OSError)
    @app.exception_handler(ModuleNotFoundError)
    def refuse(request: Request, error: Exception) -> Response:
        return PlainTextResponse(in_words(error), 400)

    @app.exception_handler(RequestValidationError)
    def refuse_values(request: Request, error: RequestValidationError) -> Response:
        return PlainTextResponse("\n".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors()), 422)

    return app


def state_routes(shelf: Shelf, rig: PathLike, jobs: Jobs, desk: Desk) -> APIRouter:
    """These are asked several times a second during a capture, so they take no thread and do almost nothing."""
    routes, config = APIRouter(prefix="/api"), read_rig(rig)

    @lru_cache(maxsize=1)
    def config_at(changed: int) -> RigConfig:
        return read_rig(rig)

    @routes.get("/state")
    async def state() -> Response:
        nonlocal config
        with suppress(MinimarketError, OSError):  # A job or the Rig page says what is wrong with an edited file.
            config = config_at(rig_path(rig).stat().st_mtime_ns)
        summaries = {kind: job.summary() for kind, job in jobs.last.copy().items()}
        return reply(
            {
                "dataset": shelf.path,
                "revision": shelf.revision,
                "simulated": config.simulated,
                "cameras": [camera.name for camera in config.cameras],
                "jobs": summaries,
                "running": next((kind for kind, job in summaries.items() if not job["ended"]), None),
                "waiting": desk.waiting,
                "scanner": desk.scanner,
                "recent": list(desk.recent),
            }
        )

    @routes.get("/jobs/{number}/pictures/{camera}")
    async def picture(number: int, camera: str, depth: bool = False) -> Response:
        content = job.live.jpeg(camera, depth) if (job := jobs.numbered(number)) else None
        return Response(content, 200 if content else 404, {"Cache-Control": "no-store"}, "image/jpeg")

    @routes.post("/jobs/{number}/{order}")
    async def steer(
        number: int, order: Literal["pause", "resume", "stop", "answer"], request: Annotated[int, Body(embed=True)] = 0
    ) -> None:
        """The number keeps a late key press from reaching the next job."""
        if job := jobs.numbered(number):
            {"pause": job.pause, "resume": job.resume, "stop": job.stop, "answer": lambda: job.answer(request)}[order]()

    return routes
