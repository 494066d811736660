"""`open_console`: the console on a port, for as long as a `with` block lasts."""

import ipaddress
import re
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from minimarket.console.app import build_app, state_routes
from minimarket.console.capture_page import Desk, capture_routes
from minimarket.console.dataset_page import dataset_routes
from minimarket.console.guard import Guard
from minimarket.console.jobs import Jobs
from minimarket.console.rig_page import rig_routes
from minimarket.console.shelf import Shelf
from minimarket.console.try_page import Easel, Places, try_routes
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.rig.assembly import signals_unwind


@dataclass(frozen=True)
class Console:
    url: str
    """With the token, if there is one."""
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
    seed: int = 0,
) -> Iterator[Console]:
    """Serve the operator's web page. Leaving the block stops any capture, puts the light out and frees the port.

    Port 0 takes a free one. On any `host` but loopback a token is needed, and one is made up if none is given.
    `runs` and `scenes` are the folders in which the Try it page looks, and it saves into `labelled`.
    """
    if token is not None and not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", token):
        raise MinimarketError("--token: give 16 to 200 letters, digits, _ and -, or leave it out to have one made up.")
    shelf, jobs = Shelf(Path(dataset)), Jobs()
    shelf.read()  # The first listing of a large dataset reads every record, and no page should wait for that.
    places = Places(shelf.path, _folders(runs, "--runs"), _folders(scenes, "--scenes"), Path(labelled))
    desk = Desk(shelf, rig, jobs, Path(shopping_list) if shopping_list else None, seed)
    app = build_app(
        state_routes(shelf, rig, jobs, desk),
        capture_routes(desk, shelf),
        rig_routes(rig, shelf.path, jobs, seed),
        dataset_routes(shelf),
        try_routes(places, rig, Easel(shelf.names), jobs, seed),
    )
    with ExitStack() as stack:
        stack.enter_context(signals_unwind())
        listener = stack.enter_context(_listen(host, port))
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            token = token or secrets.token_urlsafe(18)
        if scanner:
            stack.enter_context(desk.listening(scanner, baud))
        server = stack.enter_context(_serving(Guard(app, address, port, token), listener))
        stack.callback(jobs.close)  # The first thing on the way out.
        yield Console(f"http://{_name(address)}:{port}/" + (f"?token={token}" if token else ""), port, server)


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
