"""From a scan to a verdict, without a browser."""

import os
import socket
from pathlib import Path

import minimarket
from minimarket.core.scanned import is_in_store
from minimarket.rig.capture import capturing
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET
from tests.minimarket.console.helpers import PATIENCE, Gate
from tests.minimarket.console.test_scans import FRENCH
from tests.rig.capture.small import small_settings

SIX_STEPS = small_settings(cameras=1, steps=6, levels=[1.0])


def the_item():
    (item,) = minimarket.open_dataset("items")
    return item


def stop_at(gate, client):
    assert gate.reached.wait(PATIENCE)
    client.post(f"jobs/{client.job('capture', 'running')['number']}/stop")
    gate.open()
    return client.job("capture")


def test_a_retake_waits_for_the_item_and_keeps_the_old_views(serve):
    client = serve()
    job = client.capture(PAPER_TARGET, name="Spread")
    for _ in range(2):
        client.post("capture/again", job=job["number"])
    state = client.get("state")
    assert state["running"] is None and state["jobs"]["capture"]["number"] == job["number"]
    assert [state["waiting"][key] for key in ("code", "name", "choice")] == [PAPER_TARGET, "Spread", "replace"]

    # The next item is scanned instead, and nothing is replaced.
    client.enter(name=PAPER_DISTRACTOR)
    assert (client.waiting()["code"], client.waiting()["choice"]) == (PAPER_DISTRACTOR, "new")
    assert client.get("dataset")["removed"] == []

    client.post("capture/again", job=job["number"])
    form = {"waiting": client.waiting()["number"], "name": "Spread", "choice": "replace"}
    for _ in range(2):
        client.post("capture/enter", **form)
    assert client.job("capture")["state"] == "done"
    assert [(old["name"], old["views"]) for old in client.get("dataset")["removed"]] == [("Spread", 2)]


def test_a_stop_during_the_last_check_keeps_the_old_views_in_use(serve, monkeypatch):
    client, gate, judge = serve(), Gate(), capturing.judge
    client.capture(PAPER_TARGET)
    before = the_item().folder.stat().st_ino
    monkeypatch.setattr(capturing, "judge", lambda *arguments: gate.hold() or judge(*arguments))
    client.begin(PAPER_TARGET, choice="replace")
    assert stop_at(gate, client)["state"] == "stopped"
    assert the_item().folder.stat().st_ino == before and client.get("dataset")["removed"] == []


def test_a_stopped_replacement_is_offered_again_and_goes_on(serve, room):
    client, gate = serve(SIX_STEPS), Gate(3)
    client.capture(PAPER_TARGET)
    room.faults = [gate.fault]
    client.begin(PAPER_TARGET, choice="replace")
    assert gate.reached.wait(PATIENCE)
    for path in ("capture/scan", "rig/doctor", "rig/look"):
        assert "is capturing" in client.post(path, text=PAPER_DISTRACTOR, refused=True)
    assert stop_at(gate, client)["state"] == "stopped" and room.world.level == 0
    kept = client.get("state")["verdict"]["kept"]

    client = serve.restart(client)
    client.post("capture/scan", text=PAPER_TARGET)
    assert 0 < kept < 6 and f"Its replacement was stopped after {kept} view" in client.waiting()["remark"]
    assert client.waiting()["choice"] == "replace"
    client.enter()
    assert client.job("capture")["result"]["views"] == 6 and not list(Path("items").glob(".*.new"))


def test_a_name_given_with_a_pose_is_kept_and_a_retake_leaves_the_other_poses(serve):
    client = serve()
    client.capture(PAPER_TARGET, name="Spraed")
    job = client.capture(PAPER_TARGET, name="Spread")
    assert the_item().name == client.get("state")["verdict"]["name"] == "Spread"
    assert job["about"]["pose"] == 2 and client.get(f"dataset/contact-sheet?folder={PAPER_TARGET}&pose=2")
    client.post("capture/again", job=job["number"])
    client.enter()
    assert client.job("capture")["state"] == "done" and [view.stance for view in the_item().views] == [1, 1, 2, 2]
    retake = (pose_folder := Path("items", PAPER_TARGET, "pose2")).stat().st_ino
    assert client.get(f"dataset/item?folder={PAPER_TARGET}")["retaken"] == [2]
    client.post("dataset/swap-pose", folder=PAPER_TARGET, pose=2)
    assert pose_folder.stat().st_ino != retake and not minimarket.check("items").findings
    assert "Scan this one again" in client.post("capture/again", job=job["number"], refused=True)
    client.capture(PAPER_TARGET, choice="replace")
    assert [view.stance for view in the_item().views] == [1, 1]


def test_a_name_outlasts_a_second_scan_of_its_item_and_a_restart(serve):
    client = serve()
    client.post("capture/scan", text=PAPER_TARGET)
    client.enter(name=f"Spread{PAPER_TARGET}", burst=PAPER_TARGET)
    for half_way in (PAPER_TARGET[:6], FRENCH):
        client.post("capture/amend", waiting=client.waiting()["number"], name=half_way, choice="new")
    client.enter(name=PAPER_TARGET, burst=PAPER_TARGET)
    client = serve.restart(client)
    assert client.waiting()["name"] == "Spread" and not client.get("state")["jobs"]
    client.enter(name="Tea 80135463")
    assert client.job("capture")["state"] == "done"
    assert (the_item().key, the_item().name) == (PAPER_TARGET, "Tea 80135463")


def test_a_verdict_lasts_as_long_as_its_views_are_in_the_dataset(serve):
    client = serve()
    client.capture(PAPER_TARGET)
    client = serve.restart(client)
    assert client.get("state")["verdict"]["folder"] == client.get("state")["recent"][0]["folder"] == PAPER_TARGET
    old = client.post("dataset/remove", folder=PAPER_TARGET)
    assert (client.get("state")["verdict"], client.get("state")["recent"]) == (None, [])
    client.capture(PAPER_TARGET)
    client.post("dataset/restore", ticket=old["ticket"], swap=True)
    assert client.get("state")["verdict"] is None


def test_an_item_without_a_barcode_gets_an_in_store_code_that_no_other_has_had(serve):
    client = serve()
    client.post("capture/without-barcode")
    first = client.waiting()["code"]
    client.enter(name="Loose apple")
    assert client.job("capture")["state"] == "done" and is_in_store(first) and the_item().name == "Loose apple"
    client.post("dataset/remove", folder=first)
    client.post("capture/without-barcode")
    assert client.waiting()["code"] != first


def test_closing_the_console_puts_the_light_out_and_frees_the_port(serve, room):
    client, gate = serve(SIX_STEPS), Gate(1)
    room.faults = [gate.fault]
    client.begin(PAPER_TARGET)
    assert gate.reached.wait(PATIENCE)
    client.post(f"jobs/{client.job('capture', 'running')['number']}/pause")
    gate.open()
    assert client.job("capture", "paused")["state"] == "paused" and room.world.level > 0
    serve.close()
    assert room.world.level == 0
    socket.create_server(("127.0.0.1", client.console.port)).close()


def test_a_serial_scan_during_a_capture_is_answered_until_the_capture_ends(serve, room):
    (scanner, port), gate = os.openpty(), Gate(1)
    client, room.faults = serve(scanner=os.ttyname(port)), [gate.fault]
    client.begin(PAPER_TARGET)
    os.write(scanner, f"{PAPER_DISTRACTOR}\r\n".encode())
    assert "was ignored" in client.wait(lambda state: (state["scanner"] or {}).get("fault"))["scanner"]["text"]
    gate.open()
    assert client.job("capture")["state"] == "done"
    assert not client.get("state")["scanner"]["fault"] and client.waiting() is None
    serve.close()
    os.close(scanner)
    os.close(port)


def test_looking_gives_way_to_a_capture(serve):
    client = serve()
    client.post("rig/look")
    look = client.wait(lambda state: state["jobs"]["look"]["images"])["jobs"]["look"]
    color, depth = (client.get(f"jobs/{look['number']}/images/a?depth={kind}") for kind in ("false", "true"))
    assert color[:2] == depth[:2] == b"\xff\xd8" and color != depth
    assert client.capture(PAPER_TARGET)["state"] == "done" and client.job("look")["state"] == "stopped"
