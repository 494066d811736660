"""The console, with headless Chromium on the same cores.

python -m benchmarks.console delays [STEPS [PAIRS]]      how much the page slows a capture with the hardware's delays
python -m benchmarks.console simulated [STEPS [PAIRS]]   the same with none, so that the capture wants every core
python -m benchmarks.console dataset ITEM                the Dataset page, at 1,000 copies of the item in this folder
"""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import yaml

import minimarket
from minimarket.console import capture_session
from minimarket.console.live import LiveImages
from minimarket.core.code import with_check_digit
from minimarket.dataset.item import open_item
from minimarket.dataset.schema import RECORD, encode_record
from minimarket.rig.config import read_rig
from minimarket.rig.devices import RealClock
from minimarket.rig.sim import twins
from minimarket.rig.sim.products import PAPER_TARGET
from tests.minimarket.console.helpers import Client, chromium

ITEMS = 1000


def live(clock: RealClock | None, folder: Path, steps: str = "50", pairs: str = "2") -> None:
    rig, dataset = folder / "rig.yaml", folder / "items"
    settings = read_rig("sim").model_dump(mode="json")
    longer = settings["plan"]["steps"] / int(steps)
    settings["plan"]["steps"] = int(steps)
    for key in ("speed", "acceleration"):  # So that a step takes as long as one of the paper's.
        settings["table"][key] *= longer
    rig.write_text(yaml.safe_dump(settings))
    minimarket.capture(PAPER_TARGET, dataset, rig, steps=1)
    seconds = []

    def timed_capture(*arguments, **options):
        start = time.perf_counter()
        captured = minimarket.capture(*arguments, **options)
        seconds.append(time.perf_counter() - start)
        return captured

    with (
        minimarket.open_console(dataset, rig, port=0) as console,
        mock.patch.object(capture_session, "capture", timed_capture),
        mock.patch.object(LiveImages, "jpeg", autospec=True, side_effect=LiveImages.jpeg) as shown,
        browser_at(console.url, folder / "profile") as browser,
    ):
        client = Client(console)
        client.post("rig/look")
        client.wait(lambda state: shown.call_count >= 16)
        client.post(f"jobs/{client.job('look', 'running')['number']}/stop")
        client.job("look")

        def on_the_page() -> None:
            os.killpg(browser, signal.SIGCONT)
            time.sleep(0.5)  # For it to draw the last verdict.
            count = len(seconds)
            client.begin(PAPER_TARGET, choice="replace")
            while len(seconds) == count:
                time.sleep(0.1)

        def with_no_page() -> None:
            os.killpg(browser, signal.SIGSTOP)
            timed_capture(PAPER_TARGET, dataset, rig, overwrite=True)

        shown.reset_mock()
        with mock.patch.object(twins, "simulated_rig", partial(twins.simulated_rig, clock=clock)):
            for _ in range(int(pairs)):
                with_no_page()
                on_the_page()
    alone, watched = statistics.fmean(seconds[::2]), statistics.fmean(seconds[1::2])
    print(f"{alone:.2f} s with no page, {watched:.2f} s on the page: {watched / alone - 1:+.1%}")
    print(f"{shown.call_count / 8 / sum(seconds[1::2]):.1f} pictures a second from each camera")
    print("each run:", *(f"{each:.2f}" for each in seconds))


@contextmanager
def browser_at(url: str, profile: Path):
    """Not through Playwright, which costs time of its own, and has the browser scheduled apart from the capture."""
    quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags = ["--headless", "--disable-gpu", "--window-size=1366,900", f"--user-data-dir={profile}", *quiet]
    flags += ["--remote-debugging-port=0", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    with subprocess.Popen([shutil.which("chromium"), *flags, url], stderr=subprocess.DEVNULL, process_group=0) as run:
        try:
            yield run.pid
        finally:
            os.killpg(run.pid, signal.SIGKILL)


def dataset(folder: Path, original: str) -> None:
    item = open_item(Path(original).resolve())
    item.record.code, item.record.name = "CODE", "NAME"
    record = encode_record(item.record)
    for number in range(ITEMS):
        (copy := folder / (code := with_check_digit(f"21{number:010d}"))).mkdir()
        (copy / RECORD).write_bytes(record.replace(b"CODE", code.encode(), 1).replace(b"NAME", b"Item %d" % number, 1))
        (copy / "pictures").symlink_to(item.folder / "pictures")
    start = time.perf_counter()
    with minimarket.open_console(folder, "sim", port=0) as console, chromium() as browser:
        print(f"the first start, with the browser's: {time.perf_counter() - start:.1f} s")
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(console.url)
        for visit in ("first visit", "later visit"):
            page.goto("about:blank")
            page.goto(f"{console.url}#dataset", wait_until="commit")
            listed, pictured = page.evaluate(_UNTIL_DRAWN)
            print(f"{visit}: items after {listed:.0f} ms, all pictures in sight after {pictured:.0f} ms")
        print(f"a search: {page.evaluate(_SEARCH):.0f} ms; {page.locator('#count').inner_text()}")


_UNTIL_DRAWN = """async () => {
    const until = async (done) => {
        while (!done()) await new Promise((resolve) => setTimeout(resolve, 10));
        return performance.now();
    };
    const inSight = () => [...document.images].filter((image) => image.y < innerHeight && image.closest(".item"));
    return [await until(() => inSight().length), await until(() => inSight().every((image) => image.naturalWidth))];
}"""
_SEARCH = """async () => {
    const [field, start] = [document.getElementById("search"), performance.now()];
    field.value = "item 77";
    field.dispatchEvent(new Event("input"));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        ways = {"delays": partial(live, RealClock()), "simulated": partial(live, None), "dataset": dataset}
        ways[sys.argv[1]](Path(scratch), *sys.argv[2:])
