"""Correcting what a run finds."""

import queue
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from playwright.sync_api import expect

import minimarket
from minimarket.console import stream, try_page
from minimarket.core.scene import Scene, read_scene, write_scene
from minimarket.pipeline.detection import Box, Placement
from minimarket.pipeline.result import Result, make_things
from minimarket.pipeline.runs import RunRecord, training_run
from minimarket.rig.sim import scenes
from minimarket.rig.sim.products import PAPER_DISTRACTOR
from tests.minimarket.console.helpers import PATIENCE, button, drag, no_time_passing, point, press, settle
from tests.pipeline.made_up import BLUE, GREEN, RED, squares, write_item

TRUTH = squares(RED, GREEN, BLUE)
CAN, NEW = "8711000519325", "2900000000018"
NAMES = {RED: "Red jar", GREEN: "mug", BLUE: "Blue jar", CAN: "master chef can"}


class Mistaken:
    """Finds the red square, takes the green one for blue, misses the third, and sees something that is not there."""

    folder, names, min_score = Path("run"), NAMES, 0.5

    def label(self, scene, item=None, min_score=None):
        labels = np.zeros(scene.data.depth.shape, np.int16)
        labels[10:30, 10:30], labels[10:30, 60:80], labels[2:8, 140:155] = 1, 2, 3
        found = {1: (RED, 0.9), 2: (BLUE, 0.6), 3: (RED, 0.5)}
        first, *others = make_things(scene.cloud, labels.ravel(), found, NAMES)
        box = Box((-0.15, 0, 0.52), (0.05, 0.05, 0.04), ((1, 0, 0), (0, 1, 0), (0, 0, 1)))
        posed = replace(first, placement=Placement(np.eye(4), box, (), np.zeros((1, 3))))
        return Result(scene, labels.ravel(), [posed, *others])

    def outline(self, frame):
        return TRUTH.labels.reshape(frame.depth.shape)


@pytest.fixture
def client(serve, monkeypatch):
    for name in ("bin", "shelf"):
        write_scene(Path("scenes", name), Scene(name, TRUTH.data))
    for name in ("another", "run"):
        with training_run(name, RunRecord(model="spotter", items=NAMES, seed=0)):
            monkeypatch.setattr(try_page, "load_run", lambda folder: Mistaken())
    return serve()


def open_shelf(page, client):
    client.post("try/open", run="run", scene="scenes/shelf")
    page.goto(client.console.url + "#try")
    expect(page.locator("#instances .name")).to_have_text(["Red jar", "Blue jar", "Red jar"])


def save(page):
    press(page.locator("#save button"))
    expect(page.locator("#saved")).to_contain_text("Saved as")
    return read_scene("labelled-scenes/shelf")


def test_a_result_is_corrected_saved_reopened_and_mended(client, page):
    open_shelf(page, client)
    names = page.locator("#instances .name")
    expect(page.locator("#run")).to_have_value("run")
    expect(page.locator("#source")).to_have_value("scenes/shelf")
    expect(page.locator("#captions text")).to_have_text(["1 Red jar", "2 Blue jar", "3 Red jar"])
    assert page.locator("#boxes path").get_attribute("d").count("M") == 12

    page.locator("#outlines [data-label='3']").click()
    page.keyboard.press("Delete")
    expect(names).to_have_count(2)

    # Typing chooses nothing until Enter, and Backspace only takes back a letter.
    names.nth(1).focus()
    page.keyboard.type("mugs")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["Red jar", "mug"])
    page.keyboard.press("Backspace")

    # A click on what has a label only chooses it, whatever the tool.
    page.get_by_label("Add", exact=True).check()
    press(page.locator("#new-item"))
    press(button(page.locator("#picker"), "Blue jar"))
    page.mouse.click(*point(page, 20, 20))
    page.get_by_label("Paint").check()
    page.mouse.click(*point(page, 70, 20))
    expect(page.locator("#instances .chosen")).to_contain_text("mug")
    page.get_by_label("Add", exact=True).check()
    page.get_by_label("Zoom in").click()
    expect(page.locator("#scene")).to_have_attribute("data-zoomed", "true")
    drag(page, (105, 8), (132, 32))
    expect(names).to_have_text(["Red jar", "mug", "Blue jar"])
    page.keyboard.press("Control+z")
    expect(names).to_have_count(2)
    page.keyboard.press("Control+y")
    expect(names).to_have_count(3)
    saved = save(page)
    assert saved.items == TRUTH.items
    assert np.array_equal(saved.labels, TRUTH.labels) and np.array_equal(saved.data.depth, TRUTH.data.depth)

    # With a run or with none, it opens with its own labels and their names.
    for run in ("", "run"):
        client.post("try/open", run="run", scene="scenes/bin")
        settle(page)
        expect(page.locator("#source")).to_have_value("scenes/bin")
        page.locator("#run").select_option(run)
        page.locator("#source").select_option("labelled-scenes/shelf")
        press(page.locator("#find"))
        expect(names).to_have_text(["Red jar", "mug", "Blue jar"])
    expect(page.locator("#sheet-remark")).to_contain_text("the run finds 1")

    # An item that is captured meanwhile can be chosen, and saving again keeps the old version out of the score.
    write_item(Path("items", RED), RED, steps=1)
    minimarket.rename_item("items", RED, name="Loose apple", code=NEW)
    press(names.first)
    press(button(page.locator("#picker"), "Loose apple"))
    expect(names.first).to_have_text("Loose apple")
    assert save(page).items[1] == NEW
    assert [read_scene(old).items[1] for old in Path("labelled-scenes/.removed").glob("*/shelf")] == [RED]
    assert len(minimarket.evaluate(Mistaken(), "labelled-scenes").scenes) == 1

    press(button(page, "Show what the run finds"))
    expect(names).to_have_text(["Red jar", "Blue jar", "Red jar"])


def test_two_clicks_on_a_cross_remove_one_detection(client, page):
    open_shelf(page, client)
    with no_time_passing(page):
        page.get_by_label("Remove number 1").hover()
        for left in (2, 2):
            page.mouse.down()
            page.mouse.up()
            expect(page.locator("#instances .name")).to_have_count(left)
    assert save(page).items == {2: BLUE, 3: RED}


def test_what_the_page_shows_is_saved_however_bad_the_link(client, page):
    open_shelf(page, client)
    link = {"up": False}

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/try/paint", lambda route: route.fallback() if link["up"] else route.abort())
    page.route("**/try/remove", lose_the_answer, times=1)
    press(page.get_by_label("Remove number 3"))
    page.mouse.click(*point(page, 20, 20))
    page.get_by_label("Paint").check()
    for row in (3, 34, 38):
        drag(page, (12, row), (28, row))
    page.locator("#instances [data-label='2'] .name").focus()
    page.keyboard.type("mug")
    page.keyboard.press("Enter")
    press(page.locator("#save button"))
    expect(page.locator("#saved")).to_have_text("Sending 5 changes…")
    link["up"] = True
    expect(page.locator("#saved")).to_contain_text("Saved as")
    expect(page.locator("#notice")).to_have_count(0)
    saved = read_scene("labelled-scenes/shelf")
    assert saved.items == {1: RED, 2: GREEN} and saved.labels.reshape(40, 160)[[3, 34, 38], 20].tolist() == [1, 1, 1]


def test_corrections_outlast_a_second_tab_and_a_restart(serve, client, page):
    open_shelf(page, client)
    second = page.context.new_page()
    second.goto(client.console.url + "#try")
    second.locator("#source").select_option("scenes/bin")
    press(page.get_by_label("Remove number 3"))
    expect(page.locator("#saved")).to_have_text("Not saved yet")
    press(second.locator("#find"))
    expect(second.locator("#question")).to_contain_text("The corrections to shelf are not saved")
    press(button(second, "Cancel"))
    expect(second.locator("#instances .name")).to_have_count(2)
    second.close()

    serve.restart(client)
    page.reload()
    press(page.get_by_label("Remove number 2"))
    assert save(page).items == {1: RED}


def test_another_scene_of_the_same_name_is_replaced_only_when_asked(client):
    poses = {1: np.eye(4)}
    write_scene("labelled-scenes/shelf", replace(TRUTH, items={1: RED, 2: GREEN}, ignore=(3,), poses=poses))
    sheet = client.post("try/open", run="run", scene="scenes/shelf")["number"]
    assert "letters" in client.post("try/save", sheet=sheet, name="../up", refused=True)
    assert "Replace it?" in client.post("try/save", sheet=sheet, name="shelf", refused=True)

    sheet = client.post("try/open", run="run", scene="labelled-scenes/shelf")["number"]
    client.post("try/remove", sheet=sheet, label=2)
    client.post("try/save", sheet=sheet, name="shelf")
    saved = read_scene("labelled-scenes/shelf")
    assert (saved.items, saved.ignore, list(saved.poses)) == ({1: RED}, (3,), [1])


def test_a_run_that_cannot_be_read_is_named(client):
    Path("another/run.json").write_text("{")
    for listing in (client.get("try"), client.get("teach")):
        assert list(listing["runs"]) == ["run"] and "The run another cannot be used" in listing["problems"][0]


def test_freeze_keeps_the_frame_on_show_and_find_works_while_the_camera_is_live(client, page, monkeypatch):
    shades, taken = queue.Queue(), queue.Queue()

    def camera(finder, source):
        shade = 0
        while True:
            shade = shade if shades.empty() else shades.get()
            yield finder.label(Scene("camera", replace(TRUTH.data, color=np.full((40, 160, 3), shade, np.uint8))))
            taken.put(shade)
            time.sleep(0.02)

    monkeypatch.setattr(try_page, "follow", camera)
    page.goto(client.console.url + "#try")
    page.locator("#source").select_option("camera")
    press(page.locator("#find"))
    expect(page.locator("#freeze")).to_be_enabled()
    with page.expect_event("requestfailed", lambda request: "try/frame" in request.url):
        page.route("**/try/frame?*", lambda route: route.abort())
    shades.put(200)
    while taken.get(timeout=PATIENCE) != 200:
        pass
    press(page.locator("#freeze"))
    expect(page.locator("#instances .name")).to_have_count(3)
    page.locator("#scene-name").fill("shelf")
    assert save(page).data.color.max() == 0
    page.unroute("**/try/frame?*")

    page.locator("#source").select_option("camera")
    press(page.locator("#find"))
    expect(page.locator("#following")).to_be_visible()
    page.locator("#source").select_option("scenes/bin")
    press(page.locator("#find"))
    expect(page.locator("#scene-name")).to_have_value("bin")
    assert client.job("follow")["state"] == "stopped"


def test_the_simulated_camera_shows_only_items_as_they_were_captured(client, monkeypatch):
    tin = trimesh.creation.box((0.05, 0.05, 0.09))
    tin.visual.vertex_colors = np.random.default_rng(0).integers(256, size=(8, 3), dtype=np.uint8)
    tin.export("tin.ply")
    for code, mesh in ((CAN, "tin.ply"), (PAPER_DISTRACTOR, None)):
        minimarket.capture(code, "items", mesh=mesh)
    write_item(Path("items", RED), RED, steps=1)  # Under a built-in item's code, and nothing like it.
    shown = queue.Queue()
    monkeypatch.setattr(scenes, "make_scene", lambda items, seed: shown.put(items) or TRUTH)
    client.post("try/follow", run="run", camera=stream.SIMULATED)
    assert shown.get(timeout=PATIENCE) == {CAN: Path("tin.ply").resolve(), PAPER_DISTRACTOR: None}
    assert "2 items of this run" in client.job("follow", "running")["notes"][0]
