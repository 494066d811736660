import pytest

import minimarket
from minimarket.core.dataset import open_item
from minimarket.core.errors import MinimarketError
from minimarket.core.listing import list_items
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


def test_a_remembered_listing_follows_every_change(tmp_path):
    write_dataset(tmp_path, steps=1)
    write_item(tmp_path / "loose", RED, steps=1, bare=True)
    assert list_items(tmp_path, remember=True) == list_items(tmp_path, remember=True)
    write_item(tmp_path / RED, RED, steps=3)
    minimarket.remove_item(tmp_path, "green jar")
    assert {each.key: each.views for each in list_items(tmp_path, remember=True)} == {BLUE: 2, RED: 6, "loose": 2}
    (tmp_path / ".listing.json").write_text("[")
    assert len(list_items(tmp_path)) == 3
