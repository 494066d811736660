"""The rig's work, driven without a browser."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import minimarket
from minimarket.console.jobs import Job
from minimarket.pipeline.runs import RunRecord, training_run
from minimarket.rig.assembly import Rig
from minimarket.rig.config import RigConfig
from minimarket.rig.drivers.by_hand import FixedLight, HandTurntable
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET
from minimarket.rig.sim.twins import SimClock
from tests.minimarket.console.helpers import PATIENCE, Client, Gate
from tests.rig.capture.small import small_settings


def test_a_second_capture_is_refused_and_a_stopped_one_goes_on(serve, room):
    client, gate = serve(), Gate(3)
    room.faults = [gate.fault]
    client.post("capture/start", code=PAPER_TARGET)
    assert gate.reached.wait(PATIENCE)
    for path in ("capture/start", "rig/doctor", "rig/look"):
        assert "is capturing" in client.post(path, code=PAPER_DISTRACTOR, refused=True)
    number = client.job("capture", "running")["number"]
    client.post(f"jobs/{number}/stop")
    gate.open()
    assert client.job("capture")["state"] == "stopped" and room.world.level == 0
    assert client.get("dataset")["items"][0]["state"] == "unfinished"

    client.post("capture/retake", job=number)
    assert client.job("capture")["result"]["views"] == 16
    assert "Scan this one again" in client.post("capture/retake", job=number, refused=True)


def test_a_finished_item_is_replaced_only_when_asked_and_a_retake_keeps_other_poses(serve):
    client = serve(small_settings(cameras=1, steps=2, levels=[1.0]))

    def captured(path, **body):
        client.post(f"capture/{path}", **body)
        return client.job("capture"), [view.stance for view in minimarket.open_dataset("items")[0].views]

    captured("start", code=PAPER_TARGET)
    job, poses = captured("start", code=PAPER_TARGET)
    assert "Scan it again" in job["error"] and poses == [1, 1]
    job, poses = captured("start", code=PAPER_TARGET, mode="pose")
    assert poses == [1, 1, 2, 2] and client.get(f"dataset/contact-sheet?folder={PAPER_TARGET}&pose=2")
    job, poses = captured("retake", job=job["number"])
    assert job["state"] == "done" and poses == [1, 1, 2, 2]
    assert captured("start", code=PAPER_TARGET, mode="replace")[1] == [1, 1]


def test_closing_the_console_puts_the_light_out_and_frees_the_port(serve, room):
    client, gate = serve(), Gate(1)
    room.faults = [gate.fault]
    client.post("capture/start", code=PAPER_TARGET)
    assert gate.reached.wait(PATIENCE)
    client.post(f"jobs/{client.job('capture', 'running')['number']}/pause")
    gate.open()
    assert client.job("capture", "paused")["state"] == "paused" and room.world.level > 0
    serve.close()
    assert room.world.level == 0
    socket.create_server(("127.0.0.1", client.console.port)).close()


def test_looking_gives_way_to_a_capture(serve):
    client = serve(small_settings(cameras=1, steps=2))
    client.post("rig/look")
    look = client.wait(lambda state: state["jobs"]["look"]["pictures"])["jobs"]["look"]
    color, depth = (client.get(f"jobs/{look['number']}/pictures/a?depth={kind}") for kind in ("false", "true"))
    assert color[:2] == depth[:2] == b"\xff\xd8" and color != depth
    client.post("capture/start", code=PAPER_TARGET)
    assert client.job("capture")["state"] == "done" and client.job("look")["state"] == "stopped"


def test_a_hand_turned_table_asks_the_page_and_one_answer_answers_one_request():
    config = RigConfig.model_validate({"cameras": [{"name": "a"}], "table": {"driver": "hand"}})

    def work(job):
        table = Rig(config, SimClock(), {}, HandTurntable(), FixedLight()).attended_by(job).table
        table.open()
        table.turn_to(30)
        table.turn_to(60)

    job = Job("capture", work)
    client = Client(None)
    client.get = lambda path: job.summary()
    job.thread.start()
    try:
        assert "to 30.0°" in client.wait(lambda now: now["state"] == "asking")["request"]
        job.answer(1)
        client.wait(lambda now: now["requests"] == 2)
        job.answer(1)
        assert job.state == "asking" and "to 60.0°" in job.summary()["request"]
    finally:
        job.stop()
        job.thread.join()
    assert job.state == "stopped"


def test_calibration_is_stored_and_drawn(serve):
    settings = small_settings(cameras=1)
    place = {"elevation": 55, "distance": 0.45, "aim": 0}
    settings["cameras"][0] |= {"color": "640x480", "depth": "424x240", "placement": place}
    settings["table"]["radius"] = 0.17
    client = serve(settings)
    assert client.get("rig")["calibrated"] is None and client.get("rig/board.pdf").startswith(b"%PDF")
    assert "square" in client.post("rig/calibrate", square=1, paper="a4", refused=True)
    client.post("rig/calibrate", square=35, paper="a4")
    job = client.job("calibrate")
    assert job["state"] == "done", job["error"]
    assert client.get("rig")["cameras"][0]["error"] == pytest.approx(job["result"]["cameras"]["a"]["error"])


def test_a_serial_scanner_readies_an_item(serve):
    scanner, port = os.openpty()
    client = serve(scanner=os.ttyname(port))
    os.write(scanner, b"5410126116950\r\n")
    assert "check digit" in client.wait(lambda state: (state["scanner"] or {}).get("fault"))["scanner"]["text"]
    os.write(scanner, f"\x02]E0{PAPER_TARGET}\r\n".encode())
    state = client.wait(lambda state: state["waiting"])
    assert state["waiting"]["code"] == PAPER_TARGET and not state["jobs"]
    serve.close()
    os.close(scanner)
    os.close(port)


def test_a_live_frame_is_frozen_for_correcting(serve, monkeypatch):
    from minimarket.console import try_page
    from minimarket.pipeline.result import Result, make_things

    def label(scene):
        found = {label: (code, 1.0) for label, code in scene.items.items()}
        return Result(scene, scene.labels, make_things(scene.cloud, scene.labels, found, {}))

    finder = SimpleNamespace(names={PAPER_TARGET: "Jar"}, label=label)
    with training_run("run", RunRecord(model="spotter", items=finder.names, seed=0)):
        monkeypatch.setattr(try_page, "load_run", lambda folder: finder)
    client = serve()
    client.post("try/follow", run="run", camera="simulated")
    job = client.wait(lambda state: state["jobs"]["follow"]["pictures"] or not state["running"])["jobs"]["follow"]
    client.post(f"jobs/{job['number']}/stop")
    assert client.job("follow")["state"] == "stopped"
    sheet = client.get("try/sheet")
    assert [thing["code"] for thing in sheet["things"]] == [PAPER_TARGET]
    assert "letters" in client.post("try/save", sheet=sheet["number"], name="../up", refused=True)
    client.post("try/save", sheet=sheet["number"], name="first")
    assert "already exists" in client.post("try/save", sheet=sheet["number"], name="first", refused=True)
    assert minimarket.evaluate(finder, "labelled-scenes").iou == 1 and not Path("up").exists()


def test_the_command_serves_until_it_is_killed(tmp_path):
    command = [sys.executable, "-m", "minimarket", "console", "--dataset", "items", "--rig", "sim", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stdout.readline().split("http://127.0.0.1:")[1].partition("/")[0])
            assert len(Client(SimpleNamespace(port=port)).get("state")["cameras"]) == 8
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=PATIENCE)[1] == "" and process.returncode == 128 + signal.SIGTERM
