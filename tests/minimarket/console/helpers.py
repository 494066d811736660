"""A console on a small simulated rig, a browser, and a client that is not one."""

import http.client
import json
import shutil
import threading
import time
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from minimarket.rig.sim.faults import Fault

PATIENCE = 180
"""Seconds. Every wait is for a state, and this only keeps a broken test from hanging."""


@contextmanager
def chromium():
    """It can reach nothing but this computer, like one on a capture PC with no internet."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "These tests need chromium on PATH. scripts/test installs it."
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", offline])


class Gate:
    """Holds a capture at one of the table's moves, until it is opened."""

    def __init__(self, move):
        self.reached, self._opened = threading.Event(), threading.Event()
        self.fault = Fault("table", move, self._hold)

    def _hold(self, world):
        self.reached.set()
        self._opened.wait(PATIENCE)

    def open(self):
        self._opened.set()


class Client:
    def __init__(self, console):
        self.console = console

    def send(self, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(http.client.HTTPConnection("127.0.0.1", self.console.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def get(self, path):
        response = self.send("GET", f"/api/{path}")
        assert response.status == 200, response.body
        return json.loads(response.body) if "json" in response.getheader("content-type") else response.body

    def post(self, path, refused=False, **body):
        response = self.send("POST", f"/api/{path}", json.dumps(body), content_type="application/json")
        assert response.status in ((400, 422) if refused else (200,)), response.body
        return response.body.decode() if refused else json.loads(response.body)

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(state := self.get("state")):
            assert time.monotonic() < deadline, state
            time.sleep(0.03)
        return state

    def job(self, kind, *states):
        """The last job of this kind, once it is in one of these states, or else has ended."""

        def there(state):
            return state["jobs"][kind]["state"] in states or state["jobs"][kind]["ended"]

        return self.wait(there)["jobs"][kind]
