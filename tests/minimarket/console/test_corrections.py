import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimarket import MinimarketError
from minimarket.console.corrections import Corrections, Mark
from minimarket.console.discovery import find_runs, find_scenes
from minimarket.core.scene import write_scene
from tests.pipeline.made_up import BLUE, GREEN, RED, squares, write_dataset, write_item

SCENE = squares(RED, GREEN, BLUE)
TRUTH = SCENE.labels.reshape(40, 160)

places = st.tuples(st.integers(-20, 180), st.integers(-20, 60))
labels = st.integers(0, 5)
changes = st.one_of(
    st.tuples(st.just("remove"), labels),
    st.tuples(st.just("rename"), labels, st.just(BLUE)),
    st.tuples(st.just("join"), labels, labels),
    st.tuples(st.just("paint"), labels, st.lists(places, min_size=1, max_size=3), st.integers(1, 30), st.booleans()),
    st.tuples(st.just("add"), st.just(RED), places, places),
)


@given(st.lists(changes, max_size=4))
def test_every_instance_has_pixels_and_a_name_and_every_change_can_be_undone(made):
    marks = {label: Mark(code, 0.5) for label, code in SCENE.items.items()}
    corrections = Corrections(SCENE.data, SCENE.labels, marks)
    for name, *details in made:
        try:
            getattr(corrections, name)(*details)
        except MinimarketError:
            continue
        assert set(np.unique(corrections.labels)) - {0} == set(corrections.marks)
    last = corrections.labels, corrections.marks
    while corrections.can_undo:
        corrections.undo()
    assert np.array_equal(corrections.labels, TRUTH) and corrections.marks == marks
    while corrections.can_redo:
        corrections.redo()
    assert np.array_equal(corrections.labels, last[0]) and corrections.marks == last[1]


def test_a_click_takes_the_runs_outline_and_asks_for_a_box_where_it_has_none():
    corrections = Corrections(SCENE.data, 0 * SCENE.labels, {}, outline=lambda frame: TRUTH)
    label = corrections.add(GREEN, (70, 20), (71, 20))
    assert np.array_equal(corrections.labels == label, TRUTH == 2)
    with pytest.raises(MinimarketError, match="Drag a box"):
        corrections.add(GREEN, (45, 20), (45, 20))
    with pytest.raises(MinimarketError, match="has a label already"):
        corrections.add(RED, (70, 20), (70, 20))
    assert corrections.marks == {label: Mark(GREEN)}


def test_views_are_not_offered_as_scenes(tmp_path):
    write_item(tmp_path / "items" / "bare", RED, steps=1, bare=True)
    write_dataset(tmp_path / "other lab", steps=1)
    write_scene(tmp_path / "scenes" / "shelf", SCENE)
    (tmp_path / "pile.PCD").touch()
    (tmp_path / "scenes" / "loop").symlink_to(tmp_path)
    found = find_scenes([tmp_path], tmp_path / "items")
    assert list(found.values()) == [tmp_path / "pile.PCD", tmp_path / "scenes" / "shelf"]
    assert not find_runs([tmp_path], tmp_path / "items")
