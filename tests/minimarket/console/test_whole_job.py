"""From an empty folder to a run that has learnt from its own mistakes, with the real backbone and no terminal."""

import os
from pathlib import Path

import numpy as np
import yaml
from playwright.sync_api import expect

import minimarket
from minimarket.pipeline.runs import RunRecord, training_run
from minimarket.rig.sim.products import catalogue
from tests.minimarket.console.helpers import PATIENCE, button, console_command, drag, press, scan, start
from tests.pipeline.made_up import BLUE, GREEN, NAMES, RED, write_dataset
from tests.rig.capture.small import small_settings

JAR, _, BOX, CAN = (product.code for product in catalogue(4))
TRAINING_MS = 5000 * PATIENCE


def go(page, name):
    press(page.locator("nav").get_by_role("link", name=name))


def capture(page, code, name):
    scan(page, code)
    start(page, name)
    expect(page.locator("#recent")).to_contain_text(name)


def freeze_a_frame_with_a_detection(page, client):
    """Which frame is on show depends on how busy the computer is."""
    while True:
        press(page.locator("#find"))
        press(page.locator("#freeze"))
        expect(page.locator("#sheet")).to_be_visible()
        if instances := client.get("try/sheet")["instances"]:
            return instances


def test_items_are_captured_learnt_found_corrected_and_learnt_again(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    settings = small_settings(steps=6, levels=[1.0])
    for camera in settings["cameras"]:
        camera |= {"color": "640x480", "placement": camera["placement"] | {"distance": 0.5, "aim": 0.08}}
    Path("rig.yaml").write_text(yaml.safe_dump(settings))
    Path("quick.yaml").write_text("examples: 25")
    with console_command("--recipe", "quick.yaml") as (_, client):
        page.goto(client.console.url)
        capture(page, JAR, "Spread")
        capture(page, BOX, "Tea")

        go(page, "Teach")
        expect(page.locator("#lacking")).to_contain_text("2 of 2 items to learn")
        press(button(page, "Teach 2 items"))
        expect(page.locator("#lacking.ok, .message.fault")).to_contain_text("knows every item", timeout=TRAINING_MS)
        expect(page.locator("#confusions")).to_be_visible()

        # One detection is thrown away, and drawn again by hand.
        go(page, "Try it")
        first, *others = freeze_a_frame_with_a_detection(page, client)
        name = {JAR: "Spread", BOX: "Tea"}[first["code"]]
        expect(page.locator("#captions")).to_contain_text(name)
        press(page.get_by_label(f"Remove number {first['label']}", exact=True))
        expect(page.locator("#instances .name")).to_have_count(len(others))
        page.get_by_label("Add", exact=True).check()
        outline = np.concatenate(first["outlines"])
        drag(page, outline.min(axis=0).tolist(), outline.max(axis=0).tolist())
        press(button(page.locator("#picker"), name))
        expect(page.locator("#instances .name")).to_have_count(len(others) + 1)
        press(page.locator("#save button"))
        expect(page.locator("#saved")).to_contain_text("Saved as")

        go(page, "Capture")
        capture(page, CAN, "Beans")
        go(page, "Teach")
        expect(page.locator("#lacking .line")).to_have_text(["BeansNot learnt"])
        press(button(page, "Learn from 1 scene"))
        expect(page.locator("#before-and-after, .message.fault")).to_contain_text("After", timeout=TRAINING_MS)
        expect(page.locator("#lacking")).to_contain_text("knows every item")
    assert minimarket.load_run("groceries-run").names == {JAR: "Spread", BOX: "Tea", CAN: "Beans"}


def test_a_run_says_what_it_lacks_and_confuses_and_its_teaching_can_be_stopped(serve, page, monkeypatch):
    write_dataset(Path("items"), steps=1)
    with training_run("run", RunRecord(model="spotter", items={RED: NAMES[RED], BLUE: NAMES[BLUE]}, seed=0)) as run:
        run.finish({"confusions": [{"item": RED, "taken_for": BLUE, "share": 0.25}]})
    before = Path("run/run.json").read_bytes()
    minimarket.rename_item("items", BLUE, name="Blue pot")
    later = Path("run/run.json").stat().st_mtime + 10  # A disk's clock may not tell two quick writes apart.
    os.utime(Path("items", BLUE, "item.json"), (later, later))
    # A trainer that reports once and never ends.
    report = '{"progress": ["Studying the items", 1, 3]}'
    Path("python").write_text(f"#!/bin/sh\necho '{report}'\nwhile read -r line; do :; done\n")
    Path("python").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(Path("python").resolve()))
    client = serve()
    page.goto(client.console.url + "#teach")
    expect(page.locator("#lacking .line")).to_have_text(["Blue potChanged since", f"{NAMES[GREEN]}Not learnt"])
    expect(page.locator("#confusions tr").last).to_have_text("Red jarBlue jar25%")
    press(button(page, "Teach 2 items"))
    expect(page.locator("#teach-job")).to_contain_text("Studying the items")
    assert "is being taught" in client.post("teach/start", run="run", refused=True)
    assert client.capture(CAN)["state"] == "done"
    press(button(page, "Stop"))
    expect(page.locator("#teach-page")).to_contain_text("Teaching was stopped")
    assert Path("run/run.json").read_bytes() == before
