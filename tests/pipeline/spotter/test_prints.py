"""Packs that are flat, so that any view of one is a warp of its picture."""

import cv2
import numpy as np
import pytest

from minimarket.pipeline.spotter.marks import KIND, find_marks, from_views
from minimarket.pipeline.spotter.prints import Print, learn_print
from minimarket.pipeline.spotter.weighing import CHANCE_SPOTS, weigh
from minimarket.pipeline.synth.cutouts import Sprite

SCALE = 1200


def pack(*lines):
    """100 by 125 mm."""
    picture = np.full((150, 120, 3), (235, 225, 200), np.uint8)
    for row, line in enumerate(lines):
        cv2.putText(picture, line, (8, 28 + 35 * row), cv2.FONT_HERSHEY_DUPLEX, 0.8, (150, 20, 30), 2, cv2.LINE_AA)
    return picture


BISCUIT, CARAMEL = pack("Belora", "SPREAD", "biscuit", "400 g"), pack("Belora", "SPREAD", "toffee", "400 g")
STRANGER = pack("Quimz", "wax 71", "HYVK", "jump?")


def seen(picture, seed, size=1.0, mask=None):
    """Turned, farther off, dimmer and noisy. `size` is that of the pack itself."""
    rng, (height, width) = np.random.default_rng(seed), picture.shape[:2]
    zoom = rng.uniform(0.6, 0.9)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), zoom * size)
    matrix[:, 2] += 150 - np.array([width, height]) / 2
    color = cv2.warpAffine(cv2.GaussianBlur(picture, (0, 0), 0.7), matrix, (300, 300)) * rng.uniform(0.4, 1)
    mask = cv2.warpAffine(np.ones((height, width), np.uint8) if mask is None else mask, matrix, (300, 300))
    return find_marks((color + rng.normal(0, 2, color.shape)).clip(0, 255).astype(np.uint8), mask, SCALE * zoom, 400)


@pytest.fixture(scope="module")
def prints():
    def views(picture):
        rgba = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)
        return [Sprite(cv2.resize(rgba, None, fx=squeeze, fy=1), np.empty(0), SCALE) for squeeze in (1, 0.9, 0.8)]

    return [Print(learn_print(views(picture))) for picture in (BISCUIT, CARAMEL)]


def named(prints, marks, likely):
    """The item that is reported when the namer gives these log-odds, or None."""
    evidence = weigh(np.array([likely, [0, 0], [0, 0]]), lambda: marks, prints.__getitem__, [0.95, 0.95]).evidence
    return int(evidence.argmax()) if evidence.max() > 0 else None


@pytest.mark.parametrize("seed", range(5))
def test_print_fits_its_own_pack_at_its_own_size_and_says_where_the_middle_is(prints, seed):
    fit = prints[0].fit(seen(BISCUIT, seed))
    assert fit.spots > 2 * CHANCE_SPOTS and np.linalg.norm(fit.copies[0, 1:]) < 0.008
    assert prints[0].fit(seen(STRANGER, seed)).spots < CHANCE_SPOTS + 0.5
    assert prints[0].fit(seen(BISCUIT, seed, size=1.3)).spots < 0.6 * fit.spots


@pytest.mark.parametrize("seed", range(5))
def test_one_word_tells_look_alikes_apart(prints, seed):
    assert named(prints, seen(BISCUIT, seed), [3, 3.5]) == 0
    assert named(prints, seen(CARAMEL, seed), [3.5, 3]) == 1


def test_a_look_alike_that_shows_only_shared_print_is_seldom_named(prints):
    upper = np.zeros((150, 120), np.uint8)
    upper[:68] = 1
    assert [named(prints, seen(CARAMEL, seed, mask=upper), [3, 3]) for seed in range(10)].count(None) >= 8


def test_print_confirms_a_doubted_item_and_turns_away_a_stranger_in_its_colours(prints):
    assert named(prints, seen(BISCUIT, 0), [-3, -9]) == 0
    assert named(prints, seen(STRANGER, 0), [0.5, -9]) is None


def test_two_packs_side_by_side_show_as_two_copies(prints):
    copies = prints[0].fit(seen(np.hstack([BISCUIT, BISCUIT]), 0)).copies
    middles = copies[copies[:, 0] > CHANCE_SPOTS, 1:]
    assert np.linalg.norm(middles - middles[0], axis=1).max() == pytest.approx(0.1, abs=0.015)


def test_the_quick_search_finds_what_comparing_every_pair_does():
    known, marks = seen(CARAMEL, 1), seen(BISCUIT, 2)
    distances = np.square(marks.looks[:, None].astype(int) - known.looks).sum(axis=2)
    distances[marks.places[:, None, KIND] != known.places[:, KIND]] = 10**6
    expected = np.log(distances.min(axis=1).clip(max=176**2 // 3) / (2 * 176**2) + 0.01)
    np.testing.assert_allclose(Print(known).fit(marks).misfits, expected, atol=1e-4)


def test_a_blank_or_tiny_thing_fits_nothing(prints):
    for side in (1, 60):
        blank = find_marks(np.full((side, side, 3), 90, np.uint8), np.ones((side, side), np.uint8), SCALE, 100)
        assert len(blank) == 0 and prints[0].fit(blank).spots == 0
    assert Print(from_views([])).fit(seen(BISCUIT, 0)).spots == 0
