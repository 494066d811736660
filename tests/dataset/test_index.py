import json

import pytest

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.dataset.index import list_items
from minimarket.dataset.item import open_item
from tests.pipeline.made_up import BLUE, GREEN, RED, write_dataset, write_item


def test_every_item_is_listed_with_its_state_whatever_is_wrong_with_the_others(tmp_path):
    write_dataset(tmp_path, steps=2)
    write_item(tmp_path / "loose", RED, steps=1, bare=True)
    (tmp_path / "notes").mkdir()
    (tmp_path / GREEN / "item.json").write_text("{")
    item = open_item(tmp_path / BLUE)
    item.record.complete = False
    item.save()
    assert [(each.key, each.state, each.views) for each in list_items(tmp_path)] == [
        (BLUE, "unfinished", 4),
        (GREEN, "unreadable", 0),
        (RED, "complete", 4),
        ("loose", "complete", 2),
    ]
    with pytest.raises(MinimarketError, match="cannot be read"):
        minimarket.info(tmp_path)


def test_a_records_tally_gives_the_line_that_its_views_would_until_they_are_edited(tmp_path):
    record = write_item(tmp_path / RED, RED, steps=3) / "item.json"
    text, (tallied,) = record.read_text(), list_items(tmp_path)
    assert (tallied.views, tallied.steps, tallied.levels, tallied.points) == (6, 3, 2, 3600)
    record.write_text(json.dumps({key: value for key, value in json.loads(text).items() if key != "tally"}))
    assert list_items(tmp_path) == [tallied]
    record.write_text(text.replace('"views": 6', '"views": 7'))
    assert list_items(tmp_path)[0].views == 7  # So the views were not counted.
    record.write_text(text.replace('"points":600', '"points":700', 1))
    assert list_items(tmp_path)[0].points == 3700


def test_a_remembered_listing_follows_every_change(tmp_path):
    write_dataset(tmp_path, steps=1)
    write_item(tmp_path / "loose", RED, steps=1, bare=True)
    assert list_items(tmp_path, remember=True) == list_items(tmp_path, remember=True)
    write_item(tmp_path / RED, RED, steps=3)
    minimarket.remove_item(tmp_path, "green jar")
    assert {each.key: each.views for each in list_items(tmp_path, remember=True)} == {BLUE: 2, RED: 6, "loose": 2}
    (tmp_path / ".listing.json").write_text("[")
    assert len(list_items(tmp_path)) == 3
