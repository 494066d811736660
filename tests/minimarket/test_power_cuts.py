"""A power cut keeps what was flushed, and may keep a new name without the bytes behind it."""

import os
import sys
from pathlib import Path

import pytest

import minimarket
from minimarket.core.scene import write_scene
from minimarket.rig.calibrated import read_calibration, write_calibration
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.world import World
from tests.pipeline.made_up import RED, squares
from tests.rig.capture.small import record, small_config

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it cannot flush a folder")


def state(file):
    stat = os.stat(file)  # noqa: PTH116 (it may be a handle)
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def results(folder):
    """The visible files and folders, less the TensorBoard log, which is made again from `metrics.json`."""
    paths = [folder, *folder.rglob("*")] if folder.is_dir() else [folder]
    return [path for path in paths if not path.name.startswith((".", "events.out", "tensorboard"))]


def segment(old, out):
    write_scene(out.with_name("scene"), squares(RED))
    minimarket.segment(old / "run", out.with_name("scene"), out)


WRITERS = {
    "capture": lambda old, out: record(World(small_config(cameras=1, steps=2), built_in(RED)), out, code=RED),
    "calibrate": lambda old, out: write_calibration(out / "a.npz", read_calibration(old / "rig.calibration.npz")),
    "import": lambda old, out: minimarket.import_data(old / "dataset", out),
    "archive": lambda old, out: minimarket.export_archive(old / "dataset", out / "a.zip"),
    "scenes": lambda old, out: minimarket.export_scenes(old / "dataset", out, "yolo", scenes=1, size=128),
    "chunk": lambda old, out: minimarket.chunk(old / "dataset", out, points=64),
    "compose": lambda old, out: minimarket.compose(old / "chunks", out / "a.h5", target=RED, samples=5),
    "train": lambda old, out: minimarket.train(old / "samples.h5", out, recipe=old / "recipe.yaml", epochs=1),
    "segment": segment,
}


@pytest.mark.parametrize("name", WRITERS)
def test_work_is_on_the_disk_before_a_name_or_a_record_says_that_it_is_finished(format_1, tmp_path, monkeypatch, name):
    out, flushed, too_early = tmp_path / "out", set(), []

    def watched(rename):
        def watching(source, target):
            old, new, vouched = Path(source), Path(target), []
            if new.name == "item.json" and b'"complete": true' in old.read_bytes():
                vouched = [old, *results(new.parent)]
            elif name != "capture" and new.is_relative_to(out) and "/." not in str(new.relative_to(tmp_path)):
                vouched = [old, *results(old)]
            too_early.extend(file for file in vouched if file.is_file() and state(file) not in flushed)
            return rename(source, target)

        return watching

    monkeypatch.setattr(os, "fsync", lambda handle: flushed.add(state(handle)))
    for rename in ("rename", "replace"):
        monkeypatch.setattr(os, rename, watched(getattr(os, rename)))
    WRITERS[name](format_1, out)
    inodes = {inode for inode, *_ in flushed}
    lost = [
        path
        for path in results(out)
        if (state(path) not in flushed if path.is_file() else state(path)[0] not in inodes)
    ]
    assert len(results(out)) > 1 and lost == [] and too_early == []
