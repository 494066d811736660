"""`open_console`: the console on a port, for as long as a `with` block lasts."""

import ipaddress
import re
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from minimarket.console.access_token import access_token
from minimarket.console.annotation import Annotation
from minimarket.console.app import build_app, state_routes
from minimarket.console.capture_page import capture_routes
from minimarket.console.capture_session import CaptureSession
from minimarket.console.dataset_cache import DatasetCache
from minimarket.console.dataset_page import dataset_routes
from minimarket.console.discovery import Places
from minimarket.console.exchange_page import exchange_routes
from minimarket.console.guard import Guard
from minimarket.console.integrity import Integrity
from minimarket.console.jobs import Jobs
from minimarket.console.rig_page import rig_routes
from minimarket.console.serial_scans import SerialScans
from minimarket.console.store import Store
from minimarket.console.teach_page import teach_routes
from minimarket.console.try_page import LoadedRuns, try_routes
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.rig.assembly import signals_unwind


@dataclass(frozen=True)
class Console:
    url: str
    """With the token."""
    port: int
    _server: threading.Thread

    def wait(self) -> None:
        """Serve until Ctrl-C or `kill`."""
        while self._server.is_alive():
            threading.Event().wait(1)


@contextmanager
def open_console(
    dataset: PathLike,
    rig: PathLike = "rig.yaml",
    *,
    port: int = 8765,
    host: str = "127.0.0.1",
    token: str | None = None,
    shopping_list: PathLike | None = None,
    scanner: str | None = None,
    baud: int = 9600,
    runs: Sequence[PathLike] = (".",),
    scenes: Sequence[PathLike] = (".",),
    labelled: PathLike = "labelled-scenes",
    recipe: PathLike | None = None,
    seed: int = 0,
) -> Iterator[Console]:
    """Serve the operator's web page. Leaving the block stops any capture, puts the light out and frees the port.

    Port 0 takes a free one. Every request needs the `token`; left out, it is one that only this user can read.
    `runs` and `scenes` are the folders in which the pages look. New runs go into the first of `runs`, trained by
    `recipe`, and corrected scenes into `labelled`.
    """
    token, items = access_token(token), DatasetCache(Path(dataset))
    items.read()  # The first listing of a large dataset reads every record, and no page should wait for that.
    places = Places(items.path, _folders(runs, "--runs"), _folders(scenes, "--scenes"), Path(labelled))
    if recipe is not None and not Path(recipe).is_file():
        raise MinimarketError(f"--recipe: {recipe} is not a file. Give a YAML file of spotter's settings.")
    store = Store(items.path, rig)
    jobs, loaded = Jobs(store), LoadedRuns(places)
    session = CaptureSession(items, rig, jobs, store, Path(shopping_list) if shopping_list else None, seed)
    rig_is_busy = partial(jobs.busy, "capture")
    scans = SerialScans(lambda text: session.scan(text, burst=text), rig_is_busy)
    integrity = Integrity(items, store, rig_is_busy)
    annotation = Annotation(store, places.labelled, loaded.outline)
    app = build_app(
        state_routes(rig, items, store, jobs, session, scans, integrity, annotation),
        capture_routes(session, items),
        rig_routes(rig, items.path, jobs, store, seed),
        dataset_routes(items, integrity, jobs),
        exchange_routes(items, jobs, store),
        teach_routes(places, items, integrity, jobs, Path(recipe) if recipe else None, seed),
        try_routes(places, rig, items, loaded, annotation, jobs, session.mesh, seed),
    )
    with ExitStack() as stack:
        stack.enter_context(signals_unwind())
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        if scanner:
            stack.enter_context(scans.listening(scanner, baud))
        stack.enter_context(integrity.running())
        server = stack.enter_context(_serving(Guard(app, port, token), listener))
        stack.callback(jobs.close)  # The first thing on the way out.
        yield Console(f"http://{_name(address)}:{port}/?token={token}", port, server)


def _folders(given: Sequence[PathLike], option: str) -> list[Path]:
    if missing := [str(path) for path in given if not Path(path).is_dir()]:
        raise MinimarketError(f"{option}: {missing[0]} is not a folder. Give the folder that holds them.")
    return [Path(path) for path in given]


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError, OverflowError) as error:
        cause = re.sub(r" \(while .*", "", getattr(error, "strerror", None) or str(error))
        raise MinimarketError(
            f"cannot listen on {host}, port {port}: {cause}. If a console is running already, open that one. "
            "Otherwise check --host, or choose another --port."
        ) from None
    # Otherwise each reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _serving(app: ASGIApp, listener: socket.socket) -> Iterator[threading.Thread]:
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False, server_header=False
    )
    config.timeout_graceful_shutdown = 3
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="console")
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join()


def _name(address: str) -> str:
    if ipaddress.ip_address(address).is_unspecified:
        return socket.gethostname()
    return f"[{address}]" if ":" in address else address
