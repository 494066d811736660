import cv2
import numpy as np
import pytest

from minimarket.models.spotter.outliner import EDGE, OUTPUTS, SEED, THING, TIGHTNESS, VOTE
from minimarket.pipeline.spotter.grouping import group


def perfect_maps(owner):
    maps = np.zeros((OUTPUTS, *owner.shape), np.float32)
    maps[THING], maps[SEED], maps[TIGHTNESS] = np.where(owner > 0, 6, -6), 2, 0.5
    maps[EDGE] = np.where(cv2.morphologyEx(owner, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0, 3, -7)
    for number in range(1, owner.max() + 1):
        maps[VOTE : VOTE + 2, owner == number] = np.argwhere(owner == number).mean(axis=0)[:, None] / 32
    return maps


def row_of_packs(count):
    owner = np.zeros((60, 160), np.uint8)
    for number in range(count):
        owner[10:50, 8 + 20 * number : 28 + 20 * number] = number + 1
    return owner


def assert_same_things(maps, owner):
    found = group(maps, *owner.shape[::-1]).numbered()
    assert found.max() == owner.max()
    for number in range(1, owner.max() + 1):
        own = found == np.bincount(found[owner == number]).argmax()
        assert (own & (owner == number)).sum() > 0.85 * (own | (owner == number)).sum()


@pytest.mark.parametrize("seed", range(4))
def test_edges_part_touching_copies_whose_votes_have_run_together(seed):
    owner = row_of_packs(6)
    maps = perfect_maps(owner)
    maps[VOTE + 1] = cv2.blur(maps[VOTE + 1], (25, 1), borderType=cv2.BORDER_REPLICATE) * 0.3
    maps += np.random.default_rng(seed).normal(0, 0.03, maps.shape).astype(np.float32)
    assert_same_things(maps, owner)


def test_votes_part_copies_with_no_edge_between_them():
    owner = row_of_packs(3)
    maps = perfect_maps(owner)
    maps[EDGE] = perfect_maps((owner > 0).astype(np.uint8))[EDGE]
    assert_same_things(maps, owner)


def test_a_thing_that_another_cuts_in_two_is_one():
    owner = np.zeros((80, 120), np.uint8)
    owner[40:70, 10:110], owner[2:78, 30:45] = 1, 2
    assert_same_things(perfect_maps(owner), owner)


def test_maps_of_nothing_or_of_noise_give_outlines_of_the_frames_size():
    assert group(perfect_maps(np.zeros((16, 16), np.uint8)), 40, 30).things == []
    outlines = group(np.random.default_rng(0).normal(0, 3, (OUTPUTS, 96, 96)).astype(np.float32), 200, 150)
    assert outlines.labels.shape == (150, 200)
    assert set(np.unique(outlines.labels)) <= {0, *(part for parts in outlines.things for part in parts)}
