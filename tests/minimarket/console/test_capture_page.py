"""The Capture and Rig pages, in headless Chromium."""

from pathlib import Path

import yaml
from playwright.sync_api import expect

import minimarket
from minimarket.core.code import with_check_digit
from minimarket.rig.sim.faults import Fault
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET
from tests.minimarket.console.helpers import (
    MARKUP,
    Gate,
    button,
    console_command,
    no_time_passing,
    painted,
    press,
    scan,
    settle,
    start,
)
from tests.minimarket.console.test_scans import COFFEE, FRENCH
from tests.rig.capture.small import small_settings
from tests.rig.capture.test_barcodes import OTHER, box_with

BOX = "2900000000001"


def test_three_items_go_from_barcode_to_verdict_without_a_mouse(serve, room, page):
    Path("list.csv").write_text(f"code,name\n{PAPER_TARGET},Biscuit spread\n{PAPER_DISTRACTOR},\n{BOX},Tea\n")
    client, verdict = serve(small_settings(steps=4), shopping_list="list.csv"), page.locator("#verdict")
    page.goto(client.console.url)
    expect(page.locator("#shopping-count")).to_have_text("3 of 3 left")
    assert "token" not in page.url

    # A wrong barcode, then the right one with a scanner's prefix. The page is reloaded half-way.
    scan(page, PAPER_TARGET[:-1] + "0")
    expect(page.locator("#scan-error")).to_contain_text("wrong check digit")
    room.faults = [(gate := Gate(2)).fault]
    scan(page, f"]E0{PAPER_TARGET}")
    expect(page.locator("#name")).to_have_value("Biscuit spread")
    start(page)
    expect(page.locator("#running")).to_contain_text("4 of 16 views")
    page.reload()
    expect(page.locator("#running")).to_contain_text("Biscuit spread")
    for camera in "ab":
        expect(page.locator(f"#capture-cameras [alt='Camera {camera}']")).to_have_js_property("naturalWidth", 320)

    # A scan is answered, and its Tab moves nothing. Space pauses, even after a click on another control.
    with no_time_passing(page):
        page.keyboard.type(PAPER_DISTRACTOR)
        page.keyboard.press("Tab")
    expect(page.locator("#notice")).to_contain_text("that scan was ignored")
    expect(page.locator("#capture-job")).to_be_focused()
    page.get_by_label("Depth").check()
    page.keyboard.press("Space")
    expect(page.locator("#running")).to_contain_text("Pausing")
    gate.open()
    expect(page.locator(".activity")).to_have_text("Paused")
    page.keyboard.press("Space")
    expect(verdict).to_contain_text("16 views, none flagged")
    expect(page.locator("#notice")).to_have_count(0)

    # A camera is unplugged for good, and the capture goes on once it is back.
    room.faults = [Fault("b", 7, "unplug", lasts=1000)]
    scan(page, PAPER_DISTRACTOR)
    start(page, MARKUP)
    expect(verdict).to_contain_text('"b" is not connected')
    expect(verdict).to_contain_text("press “Try again” to go on")
    page.keyboard.press("Alt+r")
    start(page)
    expect(verdict).to_contain_text("16 views, none flagged")
    expect(verdict).to_contain_text(MARKUP)

    # The box stands off the middle, so views are flagged; a retake mends that.
    room.faults = [Fault("a", 0, lambda world: world.item_pose.__setitem__((0, 3), 0.085))]
    scan(page, BOX)
    start(page)
    expect(verdict).to_contain_text("cut the item off")
    expect(verdict.locator(".flagged-views")).to_contain_text("clipped")
    page.keyboard.press("Alt+r")
    expect(page.get_by_label("Replace all its views")).to_be_checked()
    start(page)
    expect(verdict).to_contain_text("16 views, none flagged")

    expect(page.locator("#shopping-count")).to_have_text("all done")
    items = minimarket.open_dataset("items")
    names = {PAPER_TARGET: "Biscuit spread", PAPER_DISTRACTOR: MARKUP, BOX: "Tea"}
    assert {item.key: item.name for item in items} == names
    assert all(item.record.complete and len(item.views) == 16 for item in items)
    assert page.locator("img[src=x]").count() == 0


def test_a_scanners_habits_start_nothing_and_lose_nothing(serve, page):
    client = serve()
    client.capture(PAPER_TARGET)
    captures = client.job("capture")["number"]
    page.goto(client.console.url)
    expect(page.locator("#code")).to_be_focused()

    # Letters follow the scan before the console has answered it.
    held = []
    page.route("**/capture/scan", lambda route: held.append(route), times=1)
    with page.expect_request("**/capture/scan"):
        scan(page, PAPER_DISTRACTOR)
    page.keyboard.type("Co")
    while not held:
        page.evaluate("0")
    held[0].continue_()
    expect(page.locator("#name")).to_be_focused()
    page.keyboard.type("coa")
    expect(page.locator("#name")).to_have_value("Cocoa")

    # A second scan, on a French layout and with two Enters, only changes the item.
    page.locator("#name").fill(FRENCH)
    with no_time_passing(page):
        page.keyboard.press("Enter")
        expect(page.locator("#ready-code")).to_have_text(COFFEE)
        page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_value("")

    # The form is the console's, so a reload keeps it.
    page.locator("#name").fill(PAPER_TARGET)
    page.keyboard.press("Enter")
    page.get_by_label("Replace all its views").check()
    page.locator("#name").fill("Yoghurt lot 20251231")
    client.wait(lambda state: state["waiting"]["name"] == "Yoghurt lot 20251231")
    page.reload()
    expect(page.locator("#name")).to_have_value("Yoghurt lot 20251231")
    expect(page.get_by_label("Replace all its views")).to_be_checked()
    assert client.job("capture")["number"] == captures


def test_a_double_click_is_one_click_and_the_list_follows_the_disk(serve, page):
    Path("list.csv").write_text(f"code,name\n{PAPER_TARGET},Spread\n")
    client, count = serve(shopping_list="list.csv"), page.locator("#shopping-count")
    page.goto(client.console.url)
    line = page.locator("#shopping-left button")
    expect(line).to_be_visible()
    with no_time_passing(page):
        line.click()
        expect(page.locator("#ready")).to_be_visible()
        page.clock.run_for(300)
        page.locator("#start").click(force=True)  # It has only just appeared.
        page.clock.run_for(150)
        page.locator("#start").click(force=True)  # By now it is ready, but this is the second of two clicks.
    press(page.locator("#cancel"))
    expect(page.locator("#scan")).to_be_visible()
    assert not client.get("state")["jobs"]

    minimarket.capture(PAPER_TARGET, "items")
    expect(count).to_have_text("all done")
    client.capture(PAPER_TARGET)
    expect(page.locator("#verdict .overline")).to_contain_text("pose 2")
    with Path("list.csv").open("a") as file:
        print("8711000519320,Mistyped", file=file, flush=True)
        expect(count).to_have_text("1 line to correct")
        print(*(with_check_digit(f"21{number:010d}") for number in range(251)), sep="\n", file=file)
    expect(count).to_have_text("251 of 252 left, 1 line to correct")
    expect(page.locator("#shopping-left")).to_contain_text("And 51 more.")


def test_an_item_that_bears_another_barcode_is_filed_only_on_the_operators_word(serve, room, page):
    swapped = Fault("a", 0, lambda world: setattr(world, "item", box_with(OTHER, OTHER).item))
    room.faults = [swapped]
    page.goto(serve(small_settings(cameras=1, steps=4, levels=[1.0])).console.url)
    scan(page, PAPER_TARGET)
    start(page)
    expect(page.locator("#verdict")).to_contain_text(f"bears the barcode {OTHER}")
    assert not list(Path("items").rglob("*.pcd"))
    room.faults = [swapped]
    press(button(page, "all the same"))
    start(page)
    expect(page.locator("#verdict")).to_contain_text("4 views")


def test_a_capture_that_died_with_the_console_is_shown_as_stopped(serve, page):
    Path("rig.yaml").write_text(yaml.safe_dump(small_settings(cameras=1, steps=720, levels=[1.0])))
    with console_command() as (_, client):
        page.goto(client.console.url)
        scan(page, PAPER_TARGET)
        start(page, "Spread")
        job = client.wait(lambda state: state["jobs"].get("capture", {}).get("done"))["jobs"]["capture"]
        client.post(f"jobs/{job['number']}/pause")
        expect(page.locator(".activity")).to_have_text("Paused")
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator(".activity, progress")).to_have_count(0)

    serve(None, port=client.console.port)
    (item,) = minimarket.open_dataset("items")
    expect(page.locator("#verdict")).to_contain_text(f"Stopped after {len(item.views)} view")
    press(button(page, "Go on"))
    expect(page.locator("#name")).to_have_value("Spread")
    expect(page.locator("#ready-remark")).to_contain_text("will go on from there")


def test_the_rig_page_never_says_more_than_is_known(serve, page):
    settings = small_settings(cameras=1)
    place = {"elevation": 55, "distance": 0.45, "aim": 0}
    settings["cameras"][0] |= {"color": "640x480", "depth": "424x240", "placement": place}
    settings["table"]["radius"] = 0.17
    client = serve(settings)
    assert client.get("rig/board.pdf").startswith(b"%PDF")
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto(client.console.url + "#rig")
    expect(page.locator("#layout-facts")).to_contain_text("1 camera × 6 steps × 2 light levels = 12 views")
    assert painted(page.locator("#layout"))

    press(button(page, "Look through the cameras"))
    expect(page.locator("#rig-cameras [alt='Camera a']")).to_have_js_property("naturalWidth", 426)
    expect(page.locator(".camera")).to_be_in_viewport(ratio=1)
    press(page.locator(".camera"))
    expect(page.locator("#enlarged img")).to_have_js_property("naturalWidth", 640)
    page.keyboard.press("Escape")

    press(button(page, "Calibrate"))
    expect(page.locator("#report")).to_contain_text("ready to capture")
    press(button(page, "Test the rig"))
    expect(page.locator("#findings")).to_contain_text("calibration")
    findings = client.get("rig")["findings"]

    # A test that is stopped leaves the last result.
    client.post("rig/doctor")
    client.post(f"jobs/{(job := client.job('doctor', 'running'))['number']}/stop")
    assert client.job("doctor")["number"] == job["number"] and len(client.get("rig")["findings"]) == len(findings)

    settings["cameras"][0]["color"] = "320x240"
    Path("rig.yaml").write_text(yaml.safe_dump(settings))
    settle(page)
    expect(page.locator("#calibrated")).to_have_text("Needed")
    expect(page.locator("#doctor-tag")).to_have_text("Test again")
    expect(page.locator("#report, .finding")).to_have_count(0)
    press(button(page, "Test the rig"))
    expect(page.locator("#findings")).to_contain_text("at another resolution. Calibrate on the Rig page")
    expect(page.locator("#doctor-tag")).to_contain_text(" fault")
