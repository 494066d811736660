import json

import numpy as np
import pytest

import minimarket
from minimarket.core.pictures import write_picture
from minimarket.pipeline.result import Result, make_things

BOXES = [np.s_[5:25, 5:25], np.s_[30:50, 30:60], np.s_[0:2, 70:72]]


class Fixed:
    """Finds the first box exactly, and 0.72 of the second."""

    def __init__(self, *names):
        self.names = dict(zip("ab", names, strict=True))

    def label(self, scene, item=None, min_score=None):
        assert scene.data.depth[0, 0] == pytest.approx(0.8)
        labels = np.zeros((60, 80), np.int16)
        labels[BOXES[0]], labels[30:46, 30:57] = 1, 2
        return Result(
            scene, labels.ravel(), make_things(scene.cloud, labels.ravel(), {1: ("a", 0.9), 2: ("b", 0.8)}, {})
        )


@pytest.fixture
def split(tmp_path):
    scene = tmp_path / "test/000048"
    for frame in (1, 2):
        write_picture(scene / f"rgb/{frame:06d}.png", np.zeros((60, 80, 3), np.uint8))
        write_picture(scene / f"depth/{frame:06d}.png", np.full((60, 80), 8000, np.uint16))
        for index, box in enumerate(BOXES):
            mask = np.zeros((60, 80), np.uint8)
            mask[box] = 255
            write_picture(scene / f"mask_visib/{frame:06d}_{index:06d}.png", mask)
    records = {
        "camera": {"cam_K": [100, 0, 40, 0, 100, 30, 0, 0, 1], "depth_scale": 0.1},
        "gt": [{"obj_id": 3}, {"obj_id": 7}, {"obj_id": 3}],
        "gt_info": [{"visib_fract": 1}, {"visib_fract": 1}, {"visib_fract": 0.02}],
    }
    for name, record in records.items():
        (scene / f"scene_{name}.json").write_text(json.dumps({"1": record, "2": record}))
    return scene.parent


def test_mask_ap_counts_each_threshold_and_ignores_what_is_all_but_hidden(split):
    scores = minimarket.evaluate_bop(Fixed("obj_000003", "obj_000007"), split)
    assert scores.items == pytest.approx({"a": 1, "b": 0.5})
    assert (scores.ap, scores.ap50, scores.ap75, scores.frames) == pytest.approx((0.75, 1, 0.5, 2))


@pytest.mark.parametrize(("box", "ap"), [(BOXES[2], 1), (np.s_[0, 70], 0.5)])
def test_a_find_on_an_ignored_object_is_excused_only_if_it_matches_it(split, box, ap):
    class Eager(Fixed):
        def label(self, scene, item=None, min_score=None):
            labels = np.zeros((60, 80), np.int16)
            labels[BOXES[0]], labels[box] = 1, 2
            found = {1: ("a", 0.8), 2: ("a", 0.9)}
            return Result(scene, labels.ravel(), make_things(scene.cloud, labels.ravel(), found, {}))

    assert minimarket.evaluate_bop(Eager("obj_000003", "obj_000007"), split).items["a"] == pytest.approx(ap)


def test_only_the_leaderboards_frames_count_and_an_object_the_run_lacks_scores_nothing(split, tmp_path):
    (tmp_path / "test_targets_bop19.json").write_text('[{"scene_id": 48, "im_id": 2, "obj_id": 3, "inst_count": 1}]')
    (tmp_path / "objects.yaml").write_text("3: tea")
    scores = minimarket.evaluate_bop(Fixed("tea", "jam"), split, objects=tmp_path / "objects.yaml")
    assert (scores.frames, scores.unknown, scores.ap) == (1, [7], pytest.approx(0.5))
    with pytest.raises(minimarket.MinimarketError, match="--objects"):
        minimarket.evaluate_bop(Fixed("tea", "jam"), split)
