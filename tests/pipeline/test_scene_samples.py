"""Point networks that train on crops of synthetic frames."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import minimarket
from minimarket.core.camera import look_at, moved
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError, silent
from minimarket.core.scene import Scene
from minimarket.pipeline.points import scene_samples
from minimarket.pipeline.points.crops import head_on
from minimarket.pipeline.points.finder import TiledFinder
from minimarket.pipeline.points.network import point_scores
from minimarket.pipeline.points.recipe import read_recipe
from minimarket.pipeline.points.samples import open_samples
from minimarket.pipeline.points.trainer import CHECKPOINT
from tests.pipeline.made_up import BLUE, COLORS, GREEN, NAMES, RED, SMALL_SCENES, TINY, squares

RECIPE = TINY | {
    "scene_samples": SMALL_SCENES,
    "optimizer": {"name": "muon", "rate": 0.01},
    "schedule": {"name": "step"},
    "samples": {"per_epoch": 8, "validation": 4},
}


@pytest.fixture(autouse=True)
def few_scenes(monkeypatch):
    monkeypatch.setattr(scene_samples, "_SHUFFLED", 12)


def samples_of(dataset, target=None):
    return open_samples(dataset, target, read_recipe(None, RECIPE, None), 0, silent)


@pytest.mark.parametrize("target", [None, GREEN])
def test_labels_lie_on_their_items_among_a_background(dataset, target):
    samples = samples_of(dataset, target)
    crops = [samples.training(index) for index in range(60)]
    colors, labels = (np.concatenate([getattr(crop, part) for crop in crops]) for part in ("colors", "labels"))
    assert list(samples.names) == ([target] if target else sorted(NAMES)) and 0.3 < (labels == 0).mean() < 0.99
    for label, key in enumerate(samples.names, 1):
        assert (colors[labels == label].argmax(axis=1) == np.argmax(COLORS[key])).mean() > 0.9
    assert np.array_equal(samples_of(dataset, target).training(59).points, crops[59].points)


def test_validation_shares_no_turntable_step_with_training(dataset, monkeypatch):
    steps, cut_out = [], scene_samples.item_sprites

    def recording(item, *rest):
        steps.append({view.step for view in item.views})
        return cut_out(item, *rest)

    monkeypatch.setattr(scene_samples, "item_sprites", recording)
    samples_of(dataset).validation(0)
    assert len(steps) == 6 and all(a and b and a.isdisjoint(b) for a, b in zip(steps[::2], steps[1::2], strict=True))


def test_a_run_of_the_whole_catalogue_resumes_to_the_same_weights(dataset, tmp_path):
    for folder, epochs in (("whole", 2), ("cut", 1), ("cut", 2)):
        run = minimarket.train(dataset, tmp_path / folder, recipe=RECIPE, epochs=epochs)
    whole, cut = (load_file(tmp_path / folder / CHECKPOINT) for folder in ("whole", "cut"))
    assert any(name.startswith("muon") for name in whole) and all(np.array_equal(whole[n], cut[n]) for n in whole)
    finder = minimarket.load_run(run.folder)
    assert finder.names == NAMES and finder.label(squares(RED)).labels.shape == (40 * 160,)


def test_chunks_cannot_make_scenes(chunks, tmp_path):
    with pytest.raises(MinimarketError, match="Give the dataset"):
        minimarket.train(chunks, tmp_path, recipe="pointnet2-scenes")


def by_colour(samples):
    return [np.eye(3, dtype=np.float32)[own.colors.argmax(axis=1)] * 0.9 for own in samples]


@pytest.mark.parametrize("as_cloud", [False, True])
def test_crops_cover_a_scene_and_each_copy_of_each_item_is_a_detection(as_cloud):
    scene = truth = squares(RED, BLUE, RED)
    if as_cloud:
        points = moved(scene.cloud.points, look_at(np.array([1.0, 2, 3]), np.zeros(3))).astype(np.float32)
        scene = Scene(
            "moved", Cloud(np.vstack([points, np.float32([[1e9, 0, 0]])]), np.resize(scene.cloud.colors, (6401, 3)))
        )
    result = TiledFinder(by_colour, NAMES, {"voxel": 0.005, "crop_points": 40}).label(scene)
    found = {(thing.code, *np.unique(truth.labels[result.labels[:6400] == thing.label])) for thing in result.things}
    assert found == {(RED, 1), (BLUE, 2), (RED, 3)} and np.count_nonzero(result.labels) == 1200
    assert [thing.score for thing in result.things] == pytest.approx([0.9] * 3)


def test_a_crop_is_turned_to_face_the_camera_and_keeps_its_shape():
    centre, points = np.float32([0.3, -0.2, 0.6]), np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32)
    assert head_on(np.zeros((1, 3), np.float32), centre, 1.0)[0] == pytest.approx([0, 0, -0.7], abs=1e-6)
    assert np.linalg.det(head_on(points + centre, centre, 1.0)) == pytest.approx(np.linalg.det(points), rel=1e-4)


def test_a_point_taken_for_another_item_is_both_missed_and_false():
    scores = point_scores([(np.array([0, 0, 1, 1, 2]), np.array([0, 2, 1, 2, 2]))])
    assert (scores["iou"], scores["precision"], scores["recall"]) == pytest.approx((2 / 5, 2 / 4, 2 / 3))
