import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.pipeline.detection import Box, Placement
from minimarket.pipeline.evaluate import score_result, summarise
from minimarket.pipeline.metrics import pose_errors
from minimarket.pipeline.result import Result, make_things
from tests.pipeline.made_up import BLUE, GREEN, NAMES, RED, squares

RING = 0.04 * np.column_stack([np.cos(turns := np.radians(np.arange(360))), np.sin(turns), 0 * turns])


def told(scene, found):
    labels = scene.labels * np.isin(scene.labels, list(found))
    return Result(scene, labels, make_things(scene.cloud, labels, found, NAMES))


def test_a_wrong_name_costs_a_copy_and_precision_until_the_sweep_passes_its_score():
    result = told(squares(RED, GREEN, RED), {1: (RED, 0.97), 2: (RED, 0.65), 3: (RED, 0.25)})
    scores = summarise([score_result(result, NAMES, 0.5)])
    one = scores.instances
    assert (one.copies, one.found, one.wrong, one.precision, one.wrong_per_frame, one.mask_iou) == (3, 1, 1, 0.5, 1, 1)
    sweep = {row.min_score: (row.found, row.wrong) for row in scores.sweep}
    assert (sweep[0.2], sweep[0.7], sweep[0.99]) == ((2, 1), (1, 0), (0, 0))


def test_a_detection_on_an_ignored_label_counts_neither_way(tmp_path):
    minimarket.write_scene(tmp_path / "a", replace(squares(RED, GREEN), items={1: RED}, ignore=(2,)))
    scores = summarise([score_result(told(minimarket.read_scene(tmp_path / "a"), {1: (RED, 1), 2: (BLUE, 1)}), NAMES)])
    assert (scores.instances.detections, scores.instances.wrong, scores.false_alarms) == (1, 0, 0)


def test_a_spin_counts_in_add_and_not_in_add_s():
    spun = np.eye(4)
    spun[:3, :3] = Rotation.from_euler("z", 180, degrees=True).as_matrix()
    assert pose_errors(RING, spun, np.eye(4)) == pytest.approx((0.08, 0), abs=1e-6)


def test_a_pose_that_is_a_centimetre_off_earns_nine_tenths(tmp_path):
    minimarket.write_scene(tmp_path / "a", replace(squares(RED), poses={1: np.eye(4)}))
    result, pose = told(minimarket.read_scene(tmp_path / "a"), {1: (RED, 1)}), np.eye(4)
    pose[2, 3] = 0.01
    placed = replace(result.things[0], placement=Placement(pose, Box((0, 0, 0), (1, 1, 1), np.eye(3)), (), RING))
    scores = summarise([score_result(replace(result, things=[placed]), NAMES)]).instances
    assert (scores.posed, scores.add_auc, scores.add_s_auc) == (1, pytest.approx(90), pytest.approx(90))


@pytest.mark.parametrize(
    ("pose", "cause"),
    [(np.eye(4) + 700 * np.eye(4, k=3), "Give metres"), (np.eye(4) + np.eye(4, k=-3), "rigid"), (np.eye(3), "rigid")],
)
def test_poses_in_millimetres_or_by_columns_are_refused(tmp_path, pose, cause):
    minimarket.write_scene(tmp_path / "a", squares(RED))
    (tmp_path / "a/poses.json").write_text(json.dumps({"1": pose.tolist()}))
    with pytest.raises(MinimarketError, match=f"poses.json.*{cause}"):
        minimarket.read_scene(tmp_path / "a")
