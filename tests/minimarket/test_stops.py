"""A kill or a full disk in the commands that take too long to stop and start in a process each time.

Whatever is visible gets there by a rename, so the folder as it is before each one is all that a kill can leave.
MINIMARKET_EVERY_STOP makes these tests go on from every such moment, and not from a few.
"""

import errno
import itertools
import os
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import minimarket
from minimarket.core.files import visible
from minimarket.demo import points, tour
from minimarket.pipeline.benchmark import running, worker
from minimarket.remedies import explained
from minimarket.rig.bench import calibrate as calibrating
from minimarket.rig.calibrated import read_calibration
from minimarket.rig.sim.world import World
from tests.pipeline.benchmark.conftest import SIZE
from tests.pipeline.made_up import RED, write_dataset
from tests.pipeline.spotter.conftest import BALLS, LEAST, write_backbone, write_balls
from tests.rig.capture.small import small_config, small_settings


def before_each_rename(act, work):
    def watched(rename):
        return lambda source, target: (act(Path(target)), rename(source, target))[1]

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, watched(getattr(os, name)))
        return work()


def stopped(work, folder, few):
    """What `work(folder)` returns, and copies of the folder as kills and full disks would have left it."""
    start, moments = shutil.copytree(folder, folder.with_name("start")), []

    def kill(target):
        if target.is_relative_to(folder):
            ignored = shutil.ignore_patterns("*.partial")  # Other threads are still writing them.
            moments.append(shutil.copytree(folder, folder.with_name(f"killed {len(moments)}"), ignore=ignored))

    outcome = before_each_rename(kill, lambda: work(folder))
    count = len(moments) if os.environ.get("MINIMARKET_EVERY_STOP") else min(few, len(moments))
    chosen = [(number + 1) * len(moments) // count - 1 for number in range(count)]
    left = [moments[moment] for moment in chosen]
    for moment in chosen[:: 1 if os.environ.get("MINIMARKET_EVERY_STOP") else few]:
        copy, to_come = shutil.copytree(start, folder.with_name(f"full {moment}")), itertools.count(moment, -1)
        left.append(fill_disk(work, copy, lambda _, to_come=to_come: next(to_come) == 0))
    return outcome, left


def fill_disk(work, folder, is_first_to_fail):
    full = False

    def fail(target):
        nonlocal full
        if target.is_relative_to(folder) and (full := full or is_first_to_fail(target)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises((OSError, minimarket.MinimarketError)) as raised:
        before_each_rename(fail, lambda: work(folder))
    assert str(folder) in explained(raised.value) and "Free some space" in explained(raised.value)
    assert not list(folder.rglob("*.partial"))
    return folder


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_a_stopped_benchmark_goes_on_to_the_same_tables(out, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "supervise", worker.work)
    monkeypatch.setattr(
        worker, "_SECONDS_BETWEEN_NOTES", 1e9
    )  # Or a slow run would have more moments than a quick one.
    dataset, size = write_dataset(tmp_path / "dataset", points=100), tmp_path / "tiny.yaml"
    size.write_text(yaml.safe_dump(SIZE))

    def work(folder):
        report = minimarket.benchmark("suodo-20480", dataset, folder, target=RED, size=size, networks="pointnet2")
        return [(row["name"], row["status"], row["iou"], row["epochs"]) for row in report.rows]

    rows, folders = stopped(work, out, few=3)
    assert [status for _, status, *_ in rows] == ["done", "done"]
    assert [work(folder) for folder in folders] == [rows] * len(folders)


def test_a_stopped_calibration_leaves_the_old_one_in_use(out, monkeypatch):
    (out / "rig.yaml").write_text(yaml.safe_dump(small_settings(cameras=1)))

    def work(folder, cameras=2):
        measured = calibrating.Report(World(small_config(cameras=cameras)).calibration(), {}, SimpleNamespace(), [])
        monkeypatch.setattr(calibrating, "measure", lambda *_: measured)
        return len(read_calibration(minimarket.calibrate(folder / "rig.yaml").file).cameras)

    work(out, cameras=1)
    for folder in stopped(work, out, few=2)[1]:
        assert len(read_calibration(folder / "rig.calibration.npz").cameras) == 1
        assert work(folder) == 2 and len(read_calibration(folder / "rig.calibration.npz.previous").cameras) == 1


def test_a_stopped_export_of_a_mesh_leaves_the_earlier_one(out, format_1):
    (out / "jar.glb").write_text("earlier")

    def work(folder):
        return minimarket.export_item(format_1 / "dataset" / RED, folder / "jar.glb", voxel=0.004, overwrite=True)

    mesh, folders = stopped(work, out, few=1)
    assert mesh.read_bytes().startswith(b"glTF")
    assert [[file.read_text() for file in visible(folder)] for folder in folders] == [["earlier"]] * 2


@pytest.fixture(scope="module")
def spotter_run(tmp_path_factory):
    """It was stopped in each stage, and would not load until it was finished."""
    balls = write_balls(tmp_path_factory.mktemp("balls"), dict(itertools.islice(BALLS.items(), 2)))
    backbone, run = write_backbone(tmp_path_factory.mktemp("backbone")), tmp_path_factory.mktemp("run")

    def work(folder):
        return minimarket.train(balls, folder, backbone=backbone, recipe=LEAST)

    for name in ("backbone.onnx", "projection", "gallery-", "segmenter-", "spotter.json"):
        fill_disk(work, run, lambda target, name=name: target.name.startswith(name))
        with pytest.raises(minimarket.MinimarketError):
            minimarket.load_run(run)
    return work(run)


def test_a_spotter_that_is_stopped_in_each_stage_goes_on_to_a_run_that_loads(spotter_run):
    assert spotter_run.record.finished and len(minimarket.load_run(spotter_run.folder).names) == 2


def test_a_stopped_onnx_export_never_leaves_its_record_beside_other_networks(spotter_run, out):
    def work(folder):
        return {
            file.name: file.read_bytes() for file in minimarket.export_onnx(spotter_run.folder, folder, overwrite=True)
        }

    for name in work(out):
        (out / name).write_text("earlier")
    files, folders = stopped(work, out, few=99)
    for folder in folders:
        left = {file.name: file.read_bytes() for file in visible(folder)}
        assert "spotter.json" not in left or left in (files, dict.fromkeys(files, b"earlier"))
        assert work(folder) == files


def test_a_demo_that_is_stopped_in_each_stage_goes_on_to_its_report(out, tmp_path, monkeypatch):
    (tmp_path / "rigs").mkdir()
    (tmp_path / "rigs/paper.yaml").write_text(yaml.safe_dump(small_settings(cameras=1)))
    monkeypatch.setattr("minimarket.rig.config.files", lambda _: tmp_path)
    monkeypatch.setattr(tour, "make_scene", partial(tour.make_scene, size=(160, 120)))
    monkeypatch.setattr(points, "_QUICK", {"per_epoch": 8, "validation": 4, "points": 64})

    def work(folder):
        return minimarket.run_demo(folder, model="pointnet2", quick=True)

    for name in ("a_s001_l0.pcd", f"{RED}.h5", "checkpoint.safetensors", "scene.json", "1-table.json", "report.html"):
        fill_disk(work, out, lambda target, name=name: target.name == name)
        assert not (out / "report.html").exists()
    assert work(out).report.is_file()
    checked = minimarket.check(out / "dataset")  # So small a rig cannot tell the two jars apart.
    assert checked.views == 12 and {finding.kind for finding in checked.findings} <= {"two codes"}
