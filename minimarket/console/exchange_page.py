"""The Dataset page's routes for zip archives, in and out."""

import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from minimarket.console.dataset_cache import DatasetCache
from minimarket.console.jobs import Job, Jobs
from minimarket.console.store import Store
from minimarket.console.wording import for_operator, readable
from minimarket.core.errors import MinimarketError
from minimarket.core.files import own_name
from minimarket.core.partial import whole

_REPLACED = "Yours is kept under Removed."


def exchange_routes(dataset: DatasetCache, jobs: Jobs, store: Store) -> APIRouter:
    routes, inbox = APIRouter(prefix="/api/exchange"), store.folder / "upload"
    home = dataset.path.resolve()
    outbox = home.with_name(f"{home.name}-exports")

    def start_import(archive: Path, on_conflict: str) -> None:
        jobs.start("import", lambda job: _import(archive, dataset, on_conflict, job), {"name": archive.name})

    @routes.post("/upload")
    async def upload(request: Request, name: str) -> None:
        jobs.refuse_if_busy("import")
        shutil.rmtree(inbox, ignore_errors=True)
        # An archive of one item's bare views is named after the file.
        archive = inbox / f"{''.join(sign for sign in Path(name).stem if sign.isprintable())[:60].lstrip('.')}.zip"
        with whole(archive, lasting=False) as partial, partial.open("wb") as file:
            async for part in request.stream():
                await run_in_threadpool(file.write, part)
        await run_in_threadpool(start_import, archive, "stop")

    @routes.post("/resolve")
    def resolve(on_conflict: Annotated[Literal["skip", "replace"], Body(embed=True)]) -> None:
        if (archive := next(inbox.glob("*.zip"), None)) is None:
            raise MinimarketError("That archive is no longer here. Choose it again.")
        start_import(archive, on_conflict)

    @routes.post("/forget")
    def forget() -> None:
        if job := jobs.last.get("import"):
            jobs.refuse_if_busy("import")
            shutil.rmtree(inbox, ignore_errors=True)
            jobs.dismiss(job)

    @routes.post("/export")
    def export(folders: Annotated[list[str], Body(embed=True)]) -> None:
        """With no folders, the whole dataset."""
        keys = [dataset.listed(folder).key for folder in folders]
        if not dataset.read():
            raise MinimarketError("The dataset has no items yet, so there is nothing to export.")
        out = outbox / f"{own_name(home)}-{datetime.now():%Y%m%d-%H%M%S}.zip"

        def work(job: Job) -> dict[str, Any]:
            from minimarket.exchange.archive import export_archive

            export_archive(dataset.path, out, items=keys, progress=job.progress)
            return {"file": readable(out), "bytes": out.stat().st_size, "items": len(keys or dataset.read())}

        jobs.start("export", work)

    @routes.get("/download")
    def download() -> Response:
        job = jobs.last.get("export")
        # The record of the job lies in the dataset, which may have come from anywhere.
        file = job and job.result and outbox / Path(job.result["file"]).name
        if not file or not file.is_file():
            raise MinimarketError("That archive is no longer there. Export the items again.")
        return FileResponse(file, filename=file.name)

    return routes


def _import(archive: Path, dataset: DatasetCache, on_conflict: str, job: Job) -> dict[str, Any]:
    """The archive is kept only while the operator has yet to say whose items to keep."""
    from minimarket.exchange.importing import Conflicts, import_data

    undecided = False
    try:
        arrivals = import_data(archive, dataset.path, on_conflict=on_conflict, progress=job.progress)
    except Conflicts as conflicts:
        arrivals, undecided = [each for each in conflicts.arrivals if each.outcome == "conflict"], True
    except MinimarketError as error:
        raise MinimarketError(str(error).replace(str(archive), archive.name)) from None
    finally:
        dataset.changed()
        if not undecided:
            archive.unlink(missing_ok=True)
    lines = [
        {
            "name": readable(each.name or each.key),
            "kind": each.kind,
            "outcome": each.outcome,
            "note": _REPLACED if (each.kind, each.outcome) == ("item", "replaced") else for_operator(each.note),
        }
        for each in arrivals
    ]
    return {"undecided": undecided, "arrivals": lines}
