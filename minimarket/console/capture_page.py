"""The Capture page: from a scan to a verdict."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Response

from minimarket.console.jobs import Job, Jobs
from minimarket.console.replies import for_operator, reply
from minimarket.console.shelf import Shelf, caption
from minimarket.core.code import parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.scanned import scanned_code, typed_code
from minimarket.dataset.index import Listed
from minimarket.dataset.resting_poses import next_stance
from minimarket.rig.capture.barcodes import WrongCode
from minimarket.rig.capture.capturing import Captured, capture
from minimarket.rig.capture.events import Event, Saved
from minimarket.rig.capture.shopping import ShoppingList, Wanted, read_shopping_list
from minimarket.rig.capture.takes import FLAGS
from minimarket.rig.config import read_rig
from minimarket.rig.devices import DeviceFault
from minimarket.rig.scanner import SerialScanner

Mode = Literal["new", "pose", "replace"]
_MOST_FLAGGED = 16


@dataclass(frozen=True)
class Waiting:
    """An item that has been scanned, and waits for Enter."""

    number: int
    code: str
    name: str
    captured: bool
    remark: str


@dataclass
class Order:
    code: str
    name: str
    pose: int = 1
    overwrite: bool = False
    trust_code: bool = False
    seen: str | None = None
    """The other code that the cameras read on the item."""


class Desk:
    def __init__(self, shelf: Shelf, rig: PathLike, jobs: Jobs, shopping_list: Path | None, seed: int) -> None:
        self._shelf, self._rig, self._jobs, self._list, self._seed = shelf, rig, jobs, shopping_list, seed
        self._numbers = itertools.count(time.time_ns() // 1_000_000)
        self.waiting: Waiting | None = None
        self.scanner: dict[str, Any] | None = None
        self.recent: deque[dict[str, Any]] = deque(maxlen=30)
        self.shopping_list()

    def shopping_list(self) -> ShoppingList | None:
        """Read each time, so that it can be corrected while the console runs."""
        return read_shopping_list(self._list, self._shelf.names()) if self._list else None

    def scan(self, text: str, scanner: bool) -> None:
        self._jobs.refuse_if_busy()
        self.waiting, wanted = None, self._wanted()
        code = (scanned_code if scanner else typed_code)(text, {*wanted, *self._shelf.names()})
        item = self._shelf.with_code(code)
        name = item.name if item and item.name != code else wanted.get(code, Wanted(code)).name
        remark = _remark(item) if item else "It is not on the shopping list." * bool(wanted and code not in wanted)
        self.waiting = Waiting(next(self._numbers), code, name, bool(item and item.finished), remark)

    def start(self, code: str, name: str, mode: Mode) -> None:
        item = self._shelf.with_code(code := parse_code(code))
        pose = next_stance(self._shelf.path / item.folder) if item and mode == "pose" else 1
        self._begin(Order(code, name.strip(), pose, overwrite=mode == "replace"))

    def retake(self, number: int, trust_code: bool) -> None:
        job = self._jobs.numbered(number)
        if job is None or not isinstance(order := job.about, Order):
            raise MinimarketError("Another item has been captured since. Scan this one again.")
        overwrite, trust_code = order.overwrite or job.state == "done", order.trust_code or trust_code
        self._begin(replace(order, overwrite=overwrite, trust_code=trust_code, seen=None))

    @contextmanager
    def listening(self, port: str, baud: int) -> Iterator[None]:
        """Take scans from a serial scanner."""
        scanner, leaving = SerialScanner(port, baud), threading.Event()
        thread = threading.Thread(target=self._listen, args=(scanner, baud, leaving), name="scanner")
        thread.start()
        try:
            yield
        finally:
            leaving.set()
            thread.join()

    def _listen(self, scanner: SerialScanner, baud: int, leaving: threading.Event) -> None:
        self.scanner = ready = {"text": f"Or use the scanner on {scanner.port}.", "fault": False}
        while not leaving.is_set():
            try:
                text = scanner.read(0.2)
                if text and not self._jobs.busy:
                    self.scanner = ready
                    self.scan(text, scanner=True)
            except (MinimarketError, OSError) as fault:
                self.scanner = {"text": for_operator(fault), "fault": True}
                if isinstance(fault, DeviceFault):
                    scanner.close()
                    while not leaving.wait(1):
                        with suppress(DeviceFault):
                            scanner, self.scanner = SerialScanner(scanner.port, baud), ready
                            break
        scanner.close()

    def _wanted(self) -> dict[str, Wanted]:
        """A list that has become unreadable says so on the page, and does not hold up the work."""
        with suppress(MinimarketError, OSError):
            if shopping := self.shopping_list():
                return {wanted.code: wanted for wanted in shopping.items}
        return {}

    def _begin(self, order: Order) -> None:
        self._jobs.start("capture", lambda job: self._capture(order, job), order)
        self.waiting = None

    def _capture(self, order: Order, job: Job) -> dict[str, Any]:
        def listen(event: Event) -> None:
            if not isinstance(event, Saved):
                job.note(event)

        wanted = self._wanted().get(order.code) if read_rig(self._rig).simulated else None
        try:
            captured = capture(
                order.code,
                self._shelf.path,
                self._rig,
                name=order.name,
                mesh=wanted.mesh if wanted else None,
                pose=order.pose,
                overwrite=order.overwrite,
                trust_code=order.trust_code,
                seed=self._seed,
                progress=job.progress,
                listen=listen,
                attendant=job,
            )
        except WrongCode as wrong:
            order.seen = wrong.seen
            raise
        finally:
            self._shelf.revision += 1
        outcome = _outcome(captured)
        self.recent.appendleft({key: outcome[key] for key in ("name", "folder", "views", "flagged")})
        return outcome


def capture_routes(desk: Desk, shelf: Shelf) -> APIRouter:
    routes = APIRouter(prefix="/api/capture")

    @routes.get("/list")
    def shopping_list() -> Response:
        if (shopping := desk.shopping_list()) is None:
            return reply(None)
        return reply({"left": shopping.left(shelf.path), "total": len(shopping.items), "problems": shopping.problems})

    @routes.post("/scan")
    def scan(text: Annotated[str, Body()], scanner: Annotated[bool, Body()] = False) -> None:
        desk.scan(text, scanner)

    @routes.post("/cancel")
    def cancel() -> None:
        desk.waiting = None

    @routes.post("/start")
    def start(
        code: Annotated[str, Body(max_length=100)],
        name: Annotated[str, Body(max_length=200)] = "",
        mode: Annotated[Mode, Body()] = "new",
    ) -> None:
        desk.start(code, name, mode)

    @routes.post("/retake")
    def retake(job: Annotated[int, Body()], trust_code: Annotated[bool, Body()] = False) -> None:
        desk.retake(job, trust_code)

    return routes


def _remark(item: Listed) -> str:
    if item.finished:
        return f"It is in the dataset already, with {item.views:,} views."
    if item.state == "unfinished":
        return f"Its capture was stopped after {item.views:,} views, and will go on from there if it can."
    return "Its record in the dataset cannot be read. Remove it on the Dataset page first."


def _outcome(captured: Captured) -> dict[str, Any]:
    item, verdict = captured.item, captured.verdict
    flagged = [(index, view) for index, view in enumerate(item.views) if view.flags and view.stance == captured.pose]
    spread = flagged[:: -(-len(flagged) // _MOST_FLAGGED) or 1]
    return {
        "name": item.name,
        "folder": item.folder.name,
        "pose": captured.pose,
        "views": verdict.views,
        "flagged": verdict.flagged,
        "depth_share": verdict.depth_share,
        "advice": [f"{count:,} {FLAGS[flag]}." for flag, count in verdict.flags.items()],
        "flagged_views": [{"index": index, "caption": caption(view), "flags": view.flags} for index, view in spread],
    }
