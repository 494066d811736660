"""Looking after the dataset."""

import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

import minimarket
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.schema import ItemRecord
from tests.minimarket.console.helpers import MARKUP, OTHER_NAME, button, no_time_passing, painted, press, settle
from tests.pipeline.made_up import BLUE, GREEN, RED, write_dataset, write_item


def card(page, name):
    return page.locator(".item", has_text=name)


def states(client):
    """Once the background check has had its say."""

    def checked(listing):
        client.get("state?showing_items=true")
        return all(item["state"] != "unchecked" for item in listing["items"])

    return {item["folder"]: item["state"] for item in client.wait(checked, "dataset")["items"]}


def test_no_item_is_called_complete_unless_its_files_are(serve):
    write_dataset(Path("items"))
    for cloud in Path("items", GREEN).glob("*.pcd"):
        cloud.unlink()
    shutil.copytree(Path("items", BLUE), Path("items", "blue again"))
    client = serve()
    assert "complete" not in [item["state"] for item in client.get("dataset")["items"]]
    assert states(client) == {RED: "complete", GREEN: "damaged", BLUE: "duplicate", "blue again": "duplicate"}
    assert "over a tenth" in client.post("dataset/repair", folder=GREEN, refused=True)
    assert "Mend or remove it" in client.post("teach/start", run="new", new=True, refused=True)

    client.post("dataset/check")
    assert {GREEN, "blue again"} <= {problem["folder"] for problem in client.job("check")["result"]["problems"]}


def test_damage_is_noticed_with_the_page_open_and_is_repaired(serve, page):
    item = open_item(write_item(Path("items", RED), RED, steps=10))
    page.goto(serve().console.url + "#dataset")
    expect(card(page, "Red jar")).to_contain_text("Complete")
    gone, cut = (item.folder / view.file for view in item.brightest()[:2])
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:500])
    expect(card(page, "Red jar")).to_contain_text("Damaged")

    press(card(page, "Red jar"))
    expect(page.locator("#problems")).to_contain_text(gone.name)
    expect(page.locator("#problems")).to_contain_text(cut.name)
    expect(page.locator("#cloud-facts")).to_contain_text("points")
    assert painted(page.locator("#cloud"))
    press(button(page, "Do without those views"))
    expect(page.locator("#item-facts")).to_contain_text("18 views")
    expect(page.locator("#problems")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(card(page, "Red jar")).to_contain_text("Complete")
    assert not minimarket.check("items").findings


def test_items_are_found_as_people_type_and_scan(serve, page):
    write_dataset(Path("items"))
    minimarket.rename_item("items", GREEN, name="Kellogg’s Crème 400 g")
    for number in range(100):
        Item(Path("items", f"loose #{number}"), ItemRecord(name=f"Loose {number}")).save()
    page.goto(serve().console.url + "#dataset")
    expect(page.locator("#count")).to_have_text("103 items, 30 views")
    page.keyboard.type("loose 77")
    expect(page.locator(".item")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator("#item-name")).to_have_text("Loose 77")
    page.keyboard.press("Escape")
    expect(page.locator("#item")).to_have_count(0)

    names = page.locator(".item strong")
    for query, name in (
        ("5-410126-116953", "Red"),
        ("400g", "Kellogg"),
        (f"0{RED}", "Red"),
        ("kellogg's creme", "Kel"),
    ):
        page.locator("#search").fill(query)
        expect(names).to_contain_text([name])
        expect(names).to_have_count(1)
    page.locator("#search").fill(RED)
    page.keyboard.type(BLUE)
    page.keyboard.press("Enter")
    expect(page.locator("#item-name")).to_have_text("Blue jar")
    page.get_by_label("View by view").check()
    page.get_by_label("Next view").click(click_count=2)
    expect(page.locator("#cloud-facts")).to_have_text("View 3: top, step 1, light 0% · 600 points")


def test_an_item_is_renamed_removed_and_swapped_back(serve, page):
    write_item(Path("items", RED), RED)
    client = serve()
    page.goto(client.console.url + "#rig")
    press(page.get_by_role("link", name="Dataset"))

    # The second of two taps lands on Remove.
    expect(card(page, "Red jar")).to_be_visible()
    with no_time_passing(page):
        card(page, "Red jar").click()
        button(page, "Remove").click(force=True)
    press(button(page, "Rename"))
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#item-name")).to_have_text(MARKUP)
    assert open_item(Path("items", RED)).name == MARKUP

    press(button(page, "Remove"))
    expect(page.locator("#notice")).to_contain_text(MARKUP)
    expect(page.locator(".item, #item")).to_have_count(0)
    write_item(Path("items", RED), RED, steps=1)
    press(button(page, "Undo"))
    expect(page.locator("#question")).to_contain_text("has Red jar again, with 2 views")
    press(button(page, "Swap them"))
    expect(card(page, MARKUP)).to_contain_text("10 views")
    expect(page.locator("#notice")).to_contain_text("is back")
    press(button(page, "Dismiss"))
    expect(page.locator("#notice")).to_have_count(0)

    page.locator("#filter").select_option("removed")
    expect(card(page, "Red jar").locator("time")).to_contain_text(":")
    expect(card(page, "Red jar").locator("img")).to_have_js_property("naturalWidth", 300)
    assert page.locator("img[src=x]").count() == 0
    page.go_back()
    expect(page.locator("#rig-page")).to_be_visible()


def test_a_tablet_with_the_token_exports_and_imports(serve, page):
    write_dataset(Path("items"))
    address = serve().console.url.replace("127.0.0.1", OTHER_NAME)
    assert page.goto(address.partition("?")[0]).status == 401
    page.goto(address + "#dataset")
    expect(page.locator(".item")).to_have_count(3)
    press(button(page, "Export"))
    with page.expect_download() as download:
        press(page.get_by_role("link", name="Download"))
    download.value.save_as("theirs.zip")
    assert {name.partition("/")[0] for name in zipfile.ZipFile("theirs.zip").namelist()} > {RED, GREEN, BLUE}

    for code in (RED, GREEN):
        shutil.rmtree(Path("items", code))
    write_item(Path("items", RED), RED, steps=1)
    page.locator("#archive").set_input_files("theirs.zip")
    expect(page.locator("#import")).to_contain_text("Nothing has been changed yet")
    assert not Path("items", GREEN).exists()
    press(button(page, "Take the archive's"))
    expect(page.locator("#import")).to_contain_text("Yours is kept under Removed")
    expect(page.locator("#count")).to_have_text("3 items, 30 views")
    assert [old.item.views for old in minimarket.removed_items("items")] == [2]
    assert not list(Path("items").rglob("*.zip"))

    Path("notes.zip").write_text("not an archive")
    settle(page)
    page.locator("#archive").set_input_files("notes.zip")
    expect(page.locator("#import .fault")).to_contain_text("notes.zip")
    press(button(page, "Dismiss").first)
    expect(page.locator("#import")).to_have_count(0)


@pytest.mark.parametrize("name", ["", RED])
def test_a_name_is_words(serve, name):
    write_item(Path("items", GREEN), GREEN, steps=1)
    assert "in words" in serve().post("dataset/rename", folder=GREEN, name=name, refused=True)


def test_another_site_in_the_same_browser_cannot_drive_or_see_the_rig(serve, page, tmp_path):
    write_dataset(Path("items"))
    client = serve()
    page.goto(client.console.url)
    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="site")) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    image_loaded = page.evaluate(
        """async ([url, folder]) => {
            const json = { "Content-Type": "application/json" };
            await Promise.allSettled([
                fetch(`${url}api/rig/look`, { method: "POST", mode: "no-cors", credentials: "include" }),
                fetch(`${url}api/rig/look`, { method: "POST", headers: json, body: "{}", credentials: "include" }),
            ]);
            const image = Object.assign(new Image(), { src: `${url}api/dataset/thumbnail?folder=${folder}` });
            return image.decode().then(() => true, () => false);
        }""",
        [client.console.url.partition("?")[0], RED],
    )
    assert not image_loaded and client.get(f"dataset/thumbnail?folder={RED}")
    assert client.get("state")["jobs"] == {}
