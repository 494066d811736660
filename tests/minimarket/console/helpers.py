"""A console on a small simulated rig, a browser, and a client that is not one."""

import http.client
import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

from playwright.sync_api import expect, sync_playwright

from minimarket.rig.sim.faults import Fault
from tests.rig.capture.small import small_settings

PATIENCE = 180
"""Seconds. Every wait is for a state, and this only keeps a broken test from hanging."""
OTHER_NAME = "capture-pc"
"""The browser finds this computer under it, and treats it as it would another one."""
MARKUP = '<img src=x onerror="document.title=1">&amp;'
TINY_RIG = small_settings(cameras=1, steps=2, levels=[1.0])


@contextmanager
def chromium():
    """It can reach nothing but this computer, like one on a capture PC with no internet."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "These tests need chromium on PATH. scripts/test installs it."
    offline = f"--host-resolver-rules=MAP {OTHER_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--no-proxy-server", offline])


def settle(page):
    """Move the page's clock past the time for which a new control ignores presses. It also asks for the state."""
    page.clock.fast_forward(1000)


@contextmanager
def no_time_passing(page):
    """Whatever is done meanwhile comes at once for the page, however busy the computer is."""
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
    yield
    page.clock.resume()


def press(control, **options):
    expect(control).to_be_visible()
    settle(control.page)
    control.click(**options)


def button(place, name):
    return place.get_by_role("button", name=name)


def scan(page, text):
    expect(page.locator("#code")).to_be_focused()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def start(page, name=""):
    expect(page.locator("#name")).to_be_focused()
    settle(page)
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def painted(canvas):
    pixels = "c => c.width && c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    return canvas.evaluate(
        f"async c => {{ while (!({pixels})(c)) await new Promise(requestAnimationFrame); return true }}"
    )


def point(page, column, row):
    """Where a pixel of the open scene is on the screen."""
    place = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    found = page.locator("#scene").evaluate(place, [column, row])
    return found["x"], found["y"]


def drag(page, start, end):
    page.mouse.move(*point(page, *start))
    page.mouse.down()
    page.mouse.move(*point(page, *end))
    page.mouse.up()


@contextmanager
def console_command(*words, port=0):
    """`minimarket console` in the current folder, as a process."""
    command = [sys.executable, "-m", "minimarket", "console", "--dataset", "items", "--port", str(port), *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[1]
            yield process, Client(SimpleNamespace(url=url, port=int(url.split(":")[2].partition("/")[0])))
        finally:
            process.kill()


class Gate:
    """Holds a capture at one of the table's moves, until it is opened."""

    def __init__(self, move=0):
        self.reached, self._opened = threading.Event(), threading.Event()
        self.fault = Fault("table", move, self.hold)

    def hold(self, world=None):
        self.reached.set()
        self._opened.wait(PATIENCE)

    def open(self):
        self._opened.set()


class Client:
    def __init__(self, console):
        self.console = console
        self.token = console.url.partition("?token=")[2]

    def send(self, method, path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers.setdefault("cookie", f"minimarket-{self.console.port}={self.token}")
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
        assert response.status in ((400, 409, 422) if refused else (200,)), response.body
        return response.body.decode() if refused else json.loads(response.body)

    def wait(self, condition, path="state"):
        deadline = time.monotonic() + PATIENCE
        while not condition(answer := self.get(path)):
            assert time.monotonic() < deadline, answer
            time.sleep(0.03)
        return answer

    def job(self, kind, *states):
        """The last job of this kind, once it is in one of these states, or else has ended."""

        def there(state):
            return state["jobs"][kind]["state"] in states or state["jobs"][kind]["ended"]

        return self.wait(there)["jobs"][kind]

    def waiting(self):
        return self.get("state")["waiting"]

    def enter(self, **changes):
        """Press Enter on the item that waits."""
        waiting = self.waiting()
        form = {"waiting": waiting["number"], "name": waiting["name"], "choice": waiting["choice"]}
        return self.post("capture/enter", **form | changes)

    def begin(self, code, **changes):
        self.post("capture/scan", text=code)
        self.enter(**changes)

    def capture(self, code, **changes):
        self.begin(code, **changes)
        return self.job("capture")
