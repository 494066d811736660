"""The page over the real drivers, on the SDK's software cameras and a pseudo-terminal; and a disk that fails."""

import builtins
import errno
import io
import os
import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import minimarket
from benchmarks.real_drivers import shown
from minimarket.console import try_page
from minimarket.pipeline.runs import RunRecord, training_run
from minimarket.rig import drivers
from minimarket.rig.calibrated import write_calibration
from minimarket.rig.config import RigConfig
from minimarket.rig.drivers import grbl, live, realsense
from minimarket.rig.emulated.bench import emulate
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET
from minimarket.rig.sim.world import World
from tests.minimarket.console.helpers import PATIENCE, button, no_time_passing, press, scan, settle, start
from tests.minimarket.console.test_try_page import NAMES, Mistaken
from tests.pipeline.made_up import RED, write_item
from tests.rig.drivers.helpers import QUICK

CAMERA = {"name": "a", "serial": "console-a", "depth": "424x240", "color": "424x240", "fps": 30}


@pytest.fixture
def bench(monkeypatch):
    """`bench.settings` is a rig file that names the real drivers. The item stands off the axis."""
    config = RigConfig(
        plan={"steps": 3, "levels": [1.0]},
        cameras=[CAMERA | {"driver": "sim"}],
        table={"driver": "sim"} | QUICK,
        light={"driver": "sim"},
    )
    world = World(config, built_in(PAPER_TARGET))
    world.item_pose[0, 3] = 0.04
    world.snapshot("a")
    by_hand, lamp = SimpleNamespace(degrees=0.0), SimpleNamespace(level=0.0)

    def film(camera, degrees, level):
        return world.snapshot(camera, degrees + by_hand.degrees, level or lamp.level)

    def turn_by_hand(degrees):
        by_hand.degrees = degrees
        camera._film.cache_clear()  # It goes by the motor's angle.

    with emulate(config, world.optics, film) as emulation:
        for module in (drivers, live):
            monkeypatch.setattr(module, "camera_bus", lambda: emulation.bus)
        monkeypatch.setattr(realsense, "RealSenseCamera", partial(realsense.RealSenseCamera, patience=PATIENCE))
        monkeypatch.setattr(grbl, "Grbl", partial(grbl.Grbl, patience=PATIENCE))
        settings = {
            "plan": config.plan.model_dump(mode="json"),
            "cameras": [CAMERA],
            "table": {"port": str(emulation.controller.port)} | QUICK,
        }
        camera = emulation.bus.cameras[CAMERA["serial"]]
        yield SimpleNamespace(settings=settings, world=world, camera=camera, lamp=lamp, turn_by_hand=turn_by_hand)


def test_an_item_is_captured_through_the_real_drivers_and_a_serial_scanner(bench, serve, page):
    with ExitStack() as stack:
        scanner, port = os.openpty()
        stack.callback(os.close, port)
        client = serve(bench.settings, scanner=os.ttyname(port))
        page.goto(client.console.url + "#rig")
        expect(page.locator("#calibrated")).to_have_text("Needed")
        expect(page.locator("#unplaced")).to_contain_text("Not drawn until the rig is calibrated: a")
        write_calibration(Path("rig.calibration.npz"), bench.world.calibration())
        expect(page.locator("#layout")).to_be_visible()

        press(page.get_by_role("link", name="Capture", exact=True))
        os.write(scanner, b"5410126116950\r\n")
        expect(page.locator("#scanner")).to_contain_text("check digit")
        os.write(scanner, f"\x02]E0{PAPER_TARGET}\r\n".encode())
        bench.camera.plugged = False
        start(page, "Spread")
        expect(page.locator("#verdict")).to_contain_text("is not plugged in")
        assert "`" not in page.locator("#verdict").inner_text()
        bench.camera.plugged = True
        press(button(page, "Try again"))
        start(page)
        expect(page.locator("#verdict")).to_contain_text("3 views")
        (item,) = minimarket.open_dataset("items")
        assert item.name == "Spread" and not item.record.simulated
        assert [shown(item, view, bench.world)[0] for view in item.views] == [0, 1, 2]

        os.close(scanner)
        expect(page.locator("#scanner")).to_contain_text("was unplugged")
        serve.close()


def test_a_hand_turned_table_takes_enter_for_an_answer_and_not_a_scan(bench, serve, page):
    client = serve(bench.settings | {"table": {"driver": "hand", "settle": 0}, "light": {"driver": "fixed"}})
    bench.lamp.level = 1.0
    write_calibration(Path("rig.calibration.npz"), bench.world.calibration())
    page.goto(client.console.url)
    scan(page, PAPER_TARGET)
    start(page)
    request = page.locator(".request")
    expect(request).to_contain_text("to 120.0°")
    with no_time_passing(page):
        page.keyboard.type(PAPER_DISTRACTOR)
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("that scan was ignored")
    job = client.job("capture", "asking")
    assert "to 120.0°" in job["request"] and job["state"] == "asking"

    while not job["ended"]:
        expect(request).to_contain_text(job["request"])
        bench.turn_by_hand(float(re.search(r"to ([0-9.]+)°", job["request"])[1]))
        settle(page)
        page.keyboard.press("Enter")
        answered = job["requests"]
        job = client.wait(partial(has_moved_on, answered))["jobs"]["capture"]
        client.post(f"jobs/{job['number']}/answer", request=answered)  # From another tab, and late.
        assert client.get("state")["jobs"]["capture"]["state"] == job["state"]
    expect(page.locator("#verdict")).to_contain_text("3 views")
    (item,) = minimarket.open_dataset("items")
    assert [shown(item, view, bench.world)[0] for view in item.views] == [0, 1, 2]


def has_moved_on(answered, state):
    return state["jobs"]["capture"]["ended"] or state["jobs"]["capture"]["requests"] > answered


class _Patience(int):
    """Without end for as long as the camera works, so that only a real fault ends its stream."""

    working = True

    def __gt__(self, waited):
        return self.working


@pytest.mark.parametrize("fault", ["frozen", "unplugged"])
def test_a_live_camera_that_fails_says_so_and_leaves_its_last_frame(bench, serve, page, monkeypatch, fault):
    monkeypatch.setattr(live, "_PATIENCE_MS", patience := _Patience())
    client = serve(bench.settings)
    with training_run("run", RunRecord(model="spotter", items=NAMES, seed=0)):
        monkeypatch.setattr(try_page, "load_run", lambda folder: Mistaken())
    page.goto(client.console.url + "#try")
    try:
        expect(page.locator("#source")).to_have_value("camera:console-a")
        press(page.locator("#find"))
        expect(page.locator("#following h2")).to_have_text("Live")
        bench.camera.plugged = fault != "unplugged"
        bench.camera.stalled.add("color")
    finally:
        patience.working = False
    expect(page.locator("#camera-fault")).to_contain_text("stopped sending frames")
    expect(page.locator("#instances .name")).to_have_count(3)
    if fault == "unplugged":
        press(page.locator("#find"))
        expect(page.locator("#camera-fault")).to_contain_text("Check its cable")


@pytest.fixture
def disk(monkeypatch):
    """While `disk.fault` is an errno, the dataset's disk gives it. A full one still lets empty files be made."""
    disk = SimpleNamespace(fault=None)

    def guard(module, name, is_refused):
        real = getattr(module, name)

        def guarded(path, *arguments, **options):
            if disk.fault and "items" in Path(str(path)).parts and is_refused(path, *arguments, **options):
                raise OSError(disk.fault, os.strerror(disk.fault), str(path))
            return real(path, *arguments, **options)

        monkeypatch.setattr(module, name, guarded)

    for module in (io, builtins):
        guard(module, "open", lambda path, mode="r", *_, **__: "r" not in mode)
    guard(os, "open", lambda path, flags, *_, **__: disk.fault == errno.EROFS and flags & os.O_CREAT)
    for name in ("mkdir", "rename"):
        guard(
            os,
            name,
            lambda path, *_, name=name, **__: (
                disk.fault == errno.EROFS and (name, Path(path).exists()) != ("mkdir", True)
            ),
        )
    return disk


def test_a_full_disk_is_named_and_the_capture_goes_on_once_there_is_room(serve, page, disk):
    page.goto(serve().console.url)
    disk.fault = errno.ENOSPC
    scan(page, PAPER_TARGET)
    start(page, "Spread")
    expect(page.locator("#verdict")).to_contain_text("the disk is full. Free some space, then press “Try again”")
    expect(page.locator("#unkept")).to_contain_text("No space left")
    disk.fault = None
    press(button(page, "Try again"))
    start(page)
    expect(page.locator("#verdict")).to_contain_text("2 views, none flagged")
    expect(page.locator("#unkept")).to_have_count(0)
    assert not minimarket.check("items").findings


def test_a_read_only_dataset_can_be_looked_at_and_says_why_not_changed(serve, page, disk):
    write_item(Path("items", RED), RED)
    before, disk.fault = sorted(Path("items").rglob("*")), errno.EROFS
    page.goto(serve().console.url + "#dataset")
    expect(page.locator(".item")).to_contain_text("Complete")
    press(page.locator(".item"))
    expect(page.locator("#cloud-facts")).to_contain_text("points")
    press(button(page, "Remove"))
    expect(page.locator("#item .fault")).to_contain_text("Read-only file system")
    press(button(page, "Capture again"))
    start(page)
    expect(page.locator("#verdict")).to_contain_text("Read-only file system")
    assert sorted(Path("items").rglob("*")) == before
