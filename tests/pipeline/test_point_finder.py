from dataclasses import replace

import numpy as np
import pytest

import minimarket
from minimarket.core.cloud import Cloud
from minimarket.core.scene import Scene
from minimarket.models import registry
from minimarket.pipeline.points.finder import TiledFinder
from minimarket.pipeline.points.network import item_chances
from tests.pipeline.made_up import COLORS, NAMES, RED, TINY, jar_side


@pytest.mark.parametrize("name", ["ptv3", "fpt"])
def test_far_strays_change_no_answer_of_a_voxel_network(name):
    network, answers = registry.build(name, {"voxel": 0.005}), []
    jar = jar_side(np.random.default_rng(0), 20, COLORS[RED])

    def classify(samples):
        answers.append(item_chances(network, samples)[0])
        return [answers[-1]] * len(samples)

    finder = TiledFinder(classify, NAMES, {"spacing": 0.02, "sample_points": 100})
    strays = np.array([[900, 0, 0], [0, -3e5, 40], [0, 0, 1e30]], np.float32)
    strayed = Cloud(np.concatenate([jar.points, strays]), np.concatenate([jar.colors, jar.colors[:3]]))
    labels = [finder.label(Scene("shelf", cloud)).labels for cloud in (jar, strayed)]
    assert np.array_equal(*answers) and np.array_equal(labels[1], np.append(labels[0], [0, 0, 0]))


def test_a_second_copy_far_away_is_found_too(trained):
    jar = jar_side(np.random.default_rng(0), 600, COLORS[RED])
    both = Cloud(np.concatenate([jar.points, jar.points + np.float32(40)]), np.tile(jar.colors, (2, 1)))
    things = minimarket.load_run(trained.folder).label(Scene("hall", both)).things
    assert sorted(round(thing.centre[0]) for thing in things) == [0, 40]


def test_a_run_of_shape_alone_is_blind_to_a_scenes_colours(chunks, tmp_path):
    recipe = TINY | {"inputs": {"color": False}, "samples": TINY["samples"] | {"per_epoch": 4, "validation": 4}}
    finder = minimarket.load_run(minimarket.train(chunks, tmp_path, target=RED, recipe=recipe, epochs=1).folder)
    classify, answers = finder.classify, []
    finder.classify = lambda samples: answers.append(classify(samples)) or answers[-1]
    jar = jar_side(np.random.default_rng(0), 200, COLORS[RED])
    for cloud in (jar, replace(jar, colors=255 - jar.colors)):
        finder.label(Scene("shelf", cloud))
    assert np.array_equal(np.concatenate(answers[0]), np.concatenate(answers[1]))
