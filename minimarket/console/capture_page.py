"""The Capture page's routes."""

from fastapi import APIRouter, Response

from minimarket.console.capture_session import CaptureSession
from minimarket.console.dataset_cache import DatasetCache
from minimarket.console.replies import Flag, Number, Text, reply
from minimarket.console.wording import for_operator

MOST_LINES = 200


def capture_routes(session: CaptureSession, dataset: DatasetCache) -> APIRouter:
    routes = APIRouter(prefix="/api/capture")

    @routes.get("/list")
    def shopping_list() -> Response:
        if (shopping := session.shopping_list()) is None:
            return reply(None)
        left, problems = shopping.left(dataset.path), [for_operator(problem) for problem in shopping.problems]
        return reply(
            {"lines": left[:MOST_LINES], "left": len(left), "total": len(shopping.items), "problems": problems}
        )

    @routes.post("/scan")
    def scan(text: Text, burst: Text = "") -> None:
        session.scan(text, burst)

    @routes.post("/without-barcode")
    def without_barcode() -> None:
        session.without_barcode()

    @routes.post("/amend")
    def amend(waiting: Number, name: Text, choice: Text) -> None:
        session.amend(waiting, name, choice)

    @routes.post("/cancel")
    def cancel() -> None:
        session.cancel()

    @routes.post("/enter")
    def enter(waiting: Number, name: Text, choice: Text, burst: Text = "") -> None:
        session.enter(waiting, name, burst, choice)

    @routes.post("/again")
    def again(job: Number, trust_code: Flag = False) -> None:
        session.again(job, trust_code)

    return routes
