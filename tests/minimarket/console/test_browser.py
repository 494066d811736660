"""The pages, in headless Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import minimarket
from minimarket.console import try_page
from minimarket.core.scene import read_scene, write_scene
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import ItemRecord
from minimarket.pipeline.result import Result, make_things
from minimarket.pipeline.runs import RunRecord, training_run
from minimarket.rig.sim.faults import Fault
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET
from tests.minimarket.console.helpers import Gate
from tests.pipeline.made_up import BLUE, GREEN, NAMES, RED, squares, write_dataset
from tests.rig.capture.small import small_settings
from tests.rig.capture.test_barcodes import OTHER, box_with

BOX = "2900000000001"
MARKUP = '<img src=x onerror="document.title=1">&amp;'


def scan(page, text):
    expect(page.locator("#code")).to_be_focused()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def start(page, name=""):
    expect(page.locator("#name")).to_be_focused()
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def painted(canvas):
    return canvas.evaluate("c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)")


def test_three_items_go_from_barcode_to_verdict_without_a_mouse(serve, room, page):
    Path("list.csv").write_text(f"code,name\n{PAPER_TARGET},Biscuit spread\n{PAPER_DISTRACTOR},\n{BOX},Tea\n")
    client, verdict = serve(shopping_list="list.csv"), page.locator("#verdict")
    page.goto(client.console.url)
    expect(page.locator("#shopping-count")).to_have_text("3 of 3 left")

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
    second = page.context.new_page()
    second.goto(client.console.url)
    expect(second.locator("#running")).to_be_visible()
    expect(second.locator("#code")).to_be_hidden()
    second.close()
    page.keyboard.press("Space")
    expect(page.locator("#running")).to_contain_text("Pausing")
    gate.open()
    expect(page.locator("#activity")).to_have_text("Paused")
    page.keyboard.press("Space")
    expect(verdict).to_contain_text("16 views, none flagged")

    # A camera is unplugged for good, and the capture goes on once it is back.
    room.faults = [Fault("b", 7, "unplug", lasts=1000)]
    scan(page, PAPER_DISTRACTOR)
    start(page, MARKUP)
    expect(verdict).to_contain_text('"b" is not connected')
    expect(verdict).to_contain_text("Not captured")
    page.keyboard.press("Alt+r")
    expect(verdict).to_contain_text("16 views, none flagged")
    expect(verdict).to_contain_text(MARKUP)

    # A second scan replaces the first. The box stands off the middle, so views are flagged; a retake mends that.
    scan(page, PAPER_TARGET)
    expect(page.locator("#ready")).to_contain_text("in the dataset already")
    room.faults = [Fault("a", 0, lambda world: world.item_pose.__setitem__((0, 3), 0.085))]
    start(page, BOX)
    expect(page.locator("#name")).to_have_value("Tea")
    start(page)
    expect(verdict).to_contain_text("cut the item off")
    expect(verdict.locator(".flagged-views")).to_contain_text("clipped")
    page.keyboard.press("Alt+r")
    expect(verdict).to_contain_text("16 views, none flagged")

    expect(page.locator("#shopping-count")).to_have_text("all done")
    items = minimarket.open_dataset("items")
    assert {item.key: item.name for item in items} == {
        PAPER_TARGET: "Biscuit spread",
        PAPER_DISTRACTOR: MARKUP,
        BOX: "Tea",
    }
    assert all(item.record.complete and len(item.views) == 16 for item in items)
    assert page.locator("img[src=x]").count() == 0


def test_an_item_that_bears_another_barcode_is_not_filed(serve, room, page):
    room.faults = [Fault("a", 0, lambda world: setattr(world, "item", box_with(OTHER, OTHER).item))]
    page.goto(serve(small_settings(cameras=1, steps=4, levels=[1.0])).console.url)
    scan(page, PAPER_TARGET)
    start(page)
    expect(page.locator("#verdict")).to_be_visible()
    assert f"bears the barcode {OTHER}" in page.locator("#verdict").inner_text()
    assert not list(Path("items").rglob("*.pcd"))


def test_items_are_searched_opened_removed_and_restored(serve, page):
    write_dataset(Path("items"))
    item = open_item(Path("items", BLUE))
    item.record.name = MARKUP
    item.save()
    for number in range(100):
        Item(Path("items", f"loose #{number}"), ItemRecord(name=f"Crème {number}")).save()
    page.goto(serve().console.url + "#dataset")
    expect(page.locator("#count")).to_have_text("103 items, 30 views")
    page.keyboard.type("creme 77")
    expect(page.locator(".item")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("#item-name")).to_have_text("Crème 77")
    page.keyboard.press("Escape")

    page.locator("#search").fill(BLUE)
    page.locator(".item", has_text=MARKUP).click()
    expect(page.locator("#cloud-facts")).to_contain_text("points")
    page.get_by_label("View by view").check()
    page.get_by_label("Next view").click()
    expect(page.locator("#cloud-facts")).to_have_text("View 2: top, step 0, light 100% · 600 points")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert painted(page.locator("#cloud"))

    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#removal")).to_contain_text(MARKUP)
    expect(page.locator(".item")).to_have_count(0)
    assert not item.folder.exists()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".item")).to_have_count(1)
    assert open_item(item.folder).views == item.views
    assert page.locator("img[src=x]").count() == 0


def test_the_rig_is_tested_and_drawn(serve, page):
    page.goto(serve().console.url + "#rig")
    expect(page.locator("#layout-facts")).to_contain_text("2 cameras × 4 steps × 2 light levels = 16 views")
    page.get_by_role("button", name="Test the rig").click()
    expect(page.locator("#findings")).to_contain_text('camera "b"')
    expect(page.locator("#rig-cameras [alt='Camera a']")).to_have_js_property("naturalWidth", 320)
    assert painted(page.locator("#layout"))


class Mistaken:
    """Finds the red square, takes the green one for blue, misses the third, and sees a thing that is not there."""

    names = NAMES

    def label(self, scene, item=None):
        labels = np.zeros((40, 160), np.int16)
        labels[10:30, 10:30], labels[10:30, 60:80], labels[2:8, 140:155] = 1, 2, 3
        found = {1: (RED, 0.9), 2: (BLUE, 0.6), 3: (RED, 0.5)}
        return Result(scene, labels.ravel(), make_things(scene.cloud, labels.ravel(), found, NAMES))


def test_a_result_is_corrected_and_saved_as_a_labelled_scene(serve, page, monkeypatch):
    truth = squares(RED, GREEN, BLUE)
    write_scene(Path("scenes/shelf"), type(truth)("shelf", truth.data))
    with training_run("run", RunRecord(model="spotter", items=NAMES, seed=0)):
        monkeypatch.setattr(try_page, "load_run", lambda folder: Mistaken())
    page.goto(serve().console.url + "#try")
    expect(page.locator("#source")).to_have_value("scenes/shelf")
    page.get_by_role("button", name="Find items").click()
    expect(page.locator("#things-count")).to_have_text("3 things")

    def move_to(column, row):
        place = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
        point = page.locator("#scene").evaluate(place, [column, row])
        page.mouse.move(point["x"], point["y"])

    page.locator("#outlines [data-label='3']").click()
    page.keyboard.press("Delete")
    expect(page.locator("#things-count")).to_have_text("2 things")
    page.get_by_label("Item of thing 2").select_option(GREEN)
    page.get_by_label("Add", exact=True).check()
    page.get_by_label("The item to add").select_option(BLUE)
    move_to(105, 5)
    page.mouse.down()
    move_to(135, 35)
    page.mouse.up()
    expect(page.locator("#things-count")).to_have_text("3 things")
    page.reload()
    page.get_by_role("button", name="Save as a labelled scene").click()
    expect(page.locator("#saved")).to_be_visible()

    saved = read_scene("labelled-scenes/shelf")
    assert saved.items == truth.items
    assert np.array_equal(saved.labels, truth.labels) and np.array_equal(saved.data.depth, truth.data.depth)
    assert minimarket.evaluate(Mistaken(), "labelled-scenes").found == 1 / 3


def test_another_site_in_the_same_browser_cannot_drive_or_see_the_rig(serve, page, tmp_path):
    write_dataset(Path("items"))
    client = serve()
    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="site")) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    picture_loaded = page.evaluate(
        """async ([url, folder]) => {
            const json = { "Content-Type": "application/json" };
            await Promise.allSettled([
                fetch(`${url}api/rig/look`, { method: "POST", mode: "no-cors" }),
                fetch(`${url}api/rig/look`, { method: "POST", headers: json, body: "{}" }),
            ]);
            const image = Object.assign(new Image(), { src: `${url}api/dataset/thumbnail?folder=${folder}` });
            return image.decode().then(() => true, () => false);
        }""",
        [client.console.url, RED],
    )
    assert not picture_loaded and client.get(f"dataset/thumbnail?folder={RED}")
    assert client.get("state")["jobs"] == {}
