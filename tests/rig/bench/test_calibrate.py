import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.calibration import distances, pose_errors
from minimarket.calibration.board import Board
from minimarket.calibration.solve import PoorCalibration
from minimarket.core.camera import moved
from minimarket.rig.bench import calibrate as calibrating
from minimarket.rig.bench.rehearsal import Rehearsal
from minimarket.rig.calibrated import read_calibration
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.config import Plan, RigConfig, read_rig
from minimarket.rig.sim.groceries import build, built_in
from minimarket.rig.sim.products import PAPER_TARGET, product

LENSES = {"driver": "sim", "depth": "424x240", "color": "848x480"}
SETTINGS = {
    "cameras": [
        {"name": "a", "serial": "1", "placement": {"elevation": 30, "distance": 0.55, "aim": 0.08}} | LENSES,
        {"name": "b", "serial": "2", "placement": {"azimuth": 130, "elevation": 60, "aim": 0.08}} | LENSES,
    ],
    "table": {"driver": "sim"},
    "light": {"driver": "sim"},
}
CONFIG = RigConfig(**SETTINGS)
ALONE = CONFIG.model_copy(update={"cameras": CONFIG.cameras[1:]})


def test_a_rig_file_gets_a_true_calibration_that_a_poor_one_never_replaces(tmp_path, monkeypatch):
    stage, path = Rehearsal(CONFIG, shift=0.05, twist=10), tmp_path / "rig.yaml"
    path.write_text(json.dumps(SETTINGS).replace('"sim"', '"lab"'))
    monkeypatch.setattr(calibrating, "assemble", lambda *_: stage.rig)

    def operator(request):
        stage.lay_board() if "board.pdf" in request else stage.clear_table()

    report = calibrating.calibrate(path, ask=operator)
    stored = read_calibration(tmp_path / "rig.calibration.npz")
    for metres, degrees in pose_errors(stored, stage.world).values():
        assert metres < 0.001 and degrees < 0.1
    assert (tmp_path / "board.pdf").read_bytes().startswith(b"%PDF") and stage.world.level == 0

    before = report.file.read_bytes()
    with pytest.raises(PoorCalibration, match=r"rig\.yaml: not calibrated: each camera must find the board"):
        calibrating.calibrate(path, ask=lambda _: None)
    assert report.file.read_bytes() == before


def test_a_board_printed_one_percent_small_is_refused_until_its_size_is_given():
    stage = Rehearsal(ALONE, print_scale=0.99)
    with pytest.raises(PoorCalibration, match=r"measure 34\.[67] mm.*wrong size"):
        calibrating.measure(stage.rig, stage.lay_board, stage.clear_table)
    report = calibrating.measure(stage.rig, stage.lay_board, stage.clear_table, Board(0.03465))
    assert pose_errors(report.calibration, stage.world)["b"][0] < 0.001


@pytest.mark.parametrize(("left", "message"), [("board", "board is still in view"), ("jar", "something is on")])
def test_a_table_that_is_not_bare_is_not_recorded_as_empty(left, message):
    stage = Rehearsal(ALONE)

    def clear_badly():
        stage.world.item = built_in(PAPER_TARGET) if left == "jar" else stage.world.item

    with pytest.raises(PoorCalibration, match=message):
        calibrating.measure(stage.rig, stage.lay_board, clear_badly)


def test_a_measured_rig_keeps_all_of_a_15_mm_sachet_and_a_350_mm_bottle_and_none_of_the_table(tmp_path):
    paper = read_rig("sim")
    stage = Rehearsal(paper.model_copy(update={"cameras": paper.cameras[2:3], "plan": Plan(steps=4, levels=[1])}))
    report = calibrating.measure(stage.rig, stage.lay_board, stage.clear_table)
    assert report.fits[0].height >= 0.35
    for shape, size in (("box", (0.1, 0.07, 0.015)), ("bottle", (0.08, 0.08, 0.35))):
        stage.world.item, stage.world.degrees = build(replace(product(PAPER_TARGET), shape=shape, size=size)), 0
        item = record_item(PAPER_TARGET, tmp_path / shape, stage.rig, report.calibration).item
        points = np.concatenate([moved(item.read(view).points, np.array(view.pose)) for view in item.views])
        assert np.ptp(points[:, :2], axis=0) == pytest.approx(size[:2], abs=0.01)
        assert points[:, 2].max() == pytest.approx(size[2], abs=0.004) and points[:, 2].min() < 0.008
        assert distances(points, stage.world.item).max() < 0.007


def test_the_command_reports_each_camera_and_the_size_that_fits(tmp_path, cli):
    (tmp_path / "rig.yaml").write_text(json.dumps(SETTINGS | {"cameras": SETTINGS["cameras"][:1]}))
    report = json.loads(cli("calibrate", "--json", cwd=tmp_path).stdout)
    assert report["cameras"]["a"]["elevation"] == pytest.approx(30, abs=1)
    assert 0.2 < report["fits"][0]["height"] < 0.3 and report["fits"][0]["limited_by"] == "a"
    assert "--overwrite" in cli("calibrate", "--board", "rig.yaml", cwd=tmp_path, fails=True).stderr
