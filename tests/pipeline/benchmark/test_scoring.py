import numpy as np
import pytest

from minimarket.core.errors import MinimarketError, silent
from minimarket.pipeline.benchmark.records import Judging
from minimarket.pipeline.benchmark.scoring import paper_score, score_samples, unseen_composer
from minimarket.pipeline.points.recipe import Composing
from minimarket.pipeline.points.samples import Fresh
from minimarket.pipeline.points.smoothing import smoothed
from tests.pipeline.made_up import GREEN, RED, write_dataset


def drawn(composer, whole, validation, what):
    objects = (each for index in range(120) for each in composer.sample(index, validation))
    return {(each.item, getattr(whole[each.item], what)[each.row]) for each in objects}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("light", ["all", "brightest"])
def test_test_steps_neither_train_nor_choose_the_epoch_and_keep_every_light_level(chunks, seed, light):
    samples = Fresh(chunks, RED, Composing(aliens=2, keep_test=True, light=light), seed, silent)
    sides = (samples.composer, False), (samples.composer, True), (unseen_composer(samples), True)
    steps = [drawn(composer, samples.whole, validation, "groups") for composer, validation in sides]
    assert [len(own) for own in steps] == [9, 3, 3] and len(set.union(*steps)) == 15
    levels = [{level for _, level in drawn(composer, samples.whole, held, "levels")} for composer, held in sides]
    assert levels == [{0, 1} if light == "all" else {1}] * 2 + [{0, 1}]


def test_one_light_level_is_refused_where_levels_are_not_known(tmp_path):
    with pytest.raises(MinimarketError, match="several light levels"):
        Fresh(write_dataset(tmp_path, points=50, bare=True), RED, Composing(light="brightest"), 0, silent)


def test_scores_tell_a_right_answer_from_silence_and_from_taking_the_look_alike(chunks):
    def scores(is_target):
        samples = Fresh(chunks, RED, Composing(aliens=9, keep_test=True), 0, silent)
        judging = Judging(look_alike=GREEN, samples=60, scenes=(), scenes_state="")
        return score_samples(
            lambda batch: [is_target(*own.colors.T)[:, None] for own in batch], samples, judging, silent
        )

    right, silence, fooled = (
        scores(lambda r, g, b: r > 0.5),
        scores(lambda r, g, b: r > 2),
        scores(lambda r, g, b: b < 0.5),
    )
    assert (right.iou, right.iou_error, right.paper_style, right.look_alike, right.false_alarms) == (1, 0, 1, 0, 0)
    assert silence.iou == 0 and silence.paper_style == silence.paper_floor > paper_score(0.9) == pytest.approx(
        0.818, abs=1e-3
    )
    assert (fooled.recall, fooled.look_alike) == (1, 1) and fooled.false_alarms > 0.5 and 0 < fooled.iou_error < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_halves_the_noise_on_a_jar_and_keeps_its_size(seed):
    rng = np.random.default_rng(seed)
    angles, heights = (grid.ravel() for grid in np.meshgrid(np.arange(60) / 25, np.arange(40) * 0.0015))
    radii = rng.normal(0.04, 0.0007, len(angles))
    points = smoothed(np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights]) + rng.normal(0, 1e-9))
    after = np.hypot(*points[:, :2].T)
    assert after.std() < radii.std() / 2 and after.mean() == pytest.approx(0.04, abs=2e-4)


def test_the_filter_leaves_coincident_points_and_tiny_clouds_alone():
    for count in (0, 3, 40):
        assert np.array_equal(smoothed(np.ones((count, 3), np.float32)), np.ones((count, 3)))
