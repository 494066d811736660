import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest

import minimarket
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.pcd import write_pcd
from minimarket.core.pictures import read_color
from minimarket.core.scene import Scene, write_scene
from minimarket.pipeline.density import filled_in, spacing, thinned
from minimarket.pipeline.result import Result, make_things
from tests.pipeline.made_up import BLUE, COLORS, GREEN, NAMES, RED, jar_side, squares


@dataclass
class Told:
    """A finder that gives the answer that it was handed."""

    labels: np.ndarray
    codes: dict
    folder, names, min_score = "told", NAMES, 0.5

    def label(self, scene, item=None, min_score=None):
        found = {label: (code, 0.9) for label, code in self.codes.items() if item is None or code in item}
        labels = self.labels * np.isin(self.labels, list(found))
        return Result(scene, labels, make_things(scene.cloud, labels, found, NAMES))


@pytest.fixture
def shelf(tmp_path):
    write_scene(tmp_path / "shelf", scene := squares(RED, GREEN, RED))
    return tmp_path / "shelf", Told(scene.labels, scene.items)


def test_a_result_has_a_point_for_each_pixel_a_record_and_a_picture(shelf, tmp_path):
    folder, finder = shelf
    minimarket.segment(finder, folder, tmp_path / "out", item="green jar")
    cloud = minimarket.read_cloud(tmp_path / "out/shelf.pcd")
    assert np.array_equal(cloud.labels == 2, finder.labels == 2) and set(cloud.labels) == {0, 2}
    assert np.array_equal(cloud.finite(), finder.labels > 0)
    (thing,) = json.loads((tmp_path / "out/shelf.json").read_text())["items"]
    assert (thing["label"], thing["code"], thing["points"]) == (2, GREEN, 400)
    assert thing["centre"] == pytest.approx([-0.02625, -0.00125, 0.5], abs=1e-4)
    assert thing["extent"] == pytest.approx([0.0475, 0.0475, 0], abs=1e-4)
    picture = read_color(tmp_path / "out/shelf.png")
    assert tuple(picture[24, 70]) != COLORS[GREEN] and tuple(picture[24, 20]) == COLORS[RED]


def test_a_centre_ignores_the_wall_behind_and_is_null_without_depth():
    points = np.random.default_rng(0).normal((0, 0, 0.5), 0.01, (2000, 3))
    points[:100, 2], points[1000:1990] = 3, np.nan
    things = make_things(Cloud(points), np.arange(2000) // 1000 + 1, {1: (RED, 1), 2: (RED, 1), 3: (RED, 1)}, NAMES)
    assert [thing.centre for thing in things] == [pytest.approx((0, 0, 0.5), abs=0.002), None]


def test_results_replace_neither_scenes_nor_each_other(shelf, tmp_path):
    folder, finder = shelf
    minimarket.segment(finder, folder, tmp_path / "out")
    for scenes, options, message in (
        (folder, {}, "--overwrite"),
        (tmp_path / "out/shelf.pcd", {"overwrite": True}, "would replace this scene"),
        ([folder, shutil.copytree(folder, tmp_path / "other/shelf")], {"overwrite": True}, "one name"),
    ):
        with pytest.raises(MinimarketError, match=message):
            minimarket.segment(finder, scenes, tmp_path / "out", **options)


def test_scores_count_pixels_with_depth_copies_and_false_alarms(shelf):
    folder, perfect = shelf
    scores = minimarket.evaluate(perfect, folder)
    assert (scores.iou, scores.copies_matched, scores.false_alarms, scores.present, scores.absent) == (1, 1, 0, 2, 1)

    labels = perfect.labels.reshape(40, 160).copy()
    labels[:, 110:] = 0
    labels[:10] = 1  # No depth here.
    labels[10:25, 60:80] = 3
    scores = minimarket.evaluate(Told(labels.ravel(), {1: RED, 2: GREEN, 3: BLUE}), folder)
    assert (scores.items[RED]["iou"], scores.items[GREEN]["iou"], scores.precision) == (0.5, 0.25, 1)
    assert (scores.found, scores.copies_matched, scores.scenes[0].false_alarms) == (0.5, 1 / 3, [BLUE])


def test_a_scene_without_labels_cannot_be_evaluated(shelf):
    folder, finder = shelf
    (folder / "label.png").unlink()
    with pytest.raises(MinimarketError, match="has no labels"):
        minimarket.evaluate(finder, folder)


@pytest.mark.parametrize("points", [250, 600, 20_000])
def test_a_point_network_finds_each_copy_at_any_density_far_from_the_origin(trained, points):
    rng = np.random.default_rng(0)
    sides = [jar_side(rng, points, COLORS[code]) for code in (RED, GREEN, RED, BLUE)]
    xyz = np.concatenate([side.points + np.array([5, 0.2 * place, 2]) for place, side in enumerate(sides)])
    xyz[::50] = np.nan
    cloud = Cloud(xyz, np.concatenate([side.colors for side in sides]))
    result = minimarket.load_run(trained.folder).label(Scene("jars", cloud))
    assert sorted(round(thing.centre[1], 1) for thing in result.things) == [0, 0.4]
    assert ((result.labels > 0) == (np.arange(len(xyz)) // points % 2 == 0)).mean() > 0.9
    assert not result.labels[::50].any()


@pytest.mark.parametrize("points", [0, 1, 20])
def test_a_scene_with_next_to_no_points_gives_an_empty_result(trained, tmp_path, points):
    write_pcd(tmp_path / "few.pcd", jar_side(np.random.default_rng(0), points, COLORS[GREEN]))
    assert minimarket.segment(trained.folder, tmp_path / "few.pcd", tmp_path / "out") == {"few": []}
    assert len(minimarket.read_cloud(tmp_path / "out/few.pcd")) == points


def test_cut_off_weights_and_a_colourless_scene_are_explained(trained, tmp_path):
    colourless = replace(jar_side(np.random.default_rng(0), 50, COLORS[RED]), colors=None)
    with pytest.raises(MinimarketError, match="no colours"):
        minimarket.load_run(trained.folder).label(Scene("grey", colourless))
    weights = shutil.copytree(trained.folder, tmp_path / "run") / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:99_999])
    with pytest.raises(MinimarketError, match=r"weights\.safetensors: is cut off"):
        minimarket.load_run(weights.parent)


def test_thinning_and_filling_in_reach_the_spacing_asked_for():
    cloud = jar_side(np.random.default_rng(0), 5000, COLORS[RED])
    assert spacing(cloud.points) == pytest.approx((0.072 * 0.059 / 5000) ** 0.5, rel=0.1)
    sparse, _ = thinned(cloud, 0.003)
    assert spacing(sparse.points) == pytest.approx(0.003 / 1.5**0.5, rel=0.2)
    assert spacing(filled_in(sparse, 4 * len(sparse)).points) == pytest.approx(spacing(sparse.points) / 2, rel=0.2)


def test_the_evaluate_command_prints_a_row_for_each_scene(cli, trained, shelf):
    lines = cli("evaluate", trained.folder, shelf[0]).stdout.splitlines()
    assert [line.split()[:2] for line in lines[:3]] == [["Scene", "Copies"], ["shelf", "2"], ["All", "2"]]
