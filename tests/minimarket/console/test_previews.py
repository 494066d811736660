from minimarket.console.previews import bright_pictures
from minimarket.dataset.item import open_item
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.world import World
from tests.pipeline.made_up import RED, write_item
from tests.rig.capture.small import record, small_config


def test_a_glimpse_of_a_record_gives_the_pictures_of_its_brightest_views(tmp_path):
    record(World(small_config(steps=2), built_in(RED)), tmp_path, code=RED)
    item = open_item(tmp_path / RED)
    expected = [(view.picture.color, view.picture.mask) for view in item.brightest()]
    assert [(each.color, each.mask) for each in bright_pictures(item.folder)] == expected
    assert 0 < len(expected) < len(item.views)
    assert bright_pictures(write_item(tmp_path / "bare", RED, steps=1, bare=True)) == []
