import shutil

import pytest

import minimarket
from minimarket.core.errors import MinimarketError
from tests.rig.capture.small import CODE

OTHER = "8715700421698"


@pytest.fixture
def ours(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / "ours")


def test_a_renamed_item_keeps_every_view_and_is_sound(ours):
    before = minimarket.open_dataset(ours / CODE)[0]
    assert minimarket.rename_item(ours, CODE, name=" Crème\n brûlée").name == "Crème brûlée"
    listed = minimarket.rename_item(ours, "crème brûlée", code=OTHER)
    assert (listed.key, listed.folder, listed.name) == (OTHER, OTHER, "Crème brûlée") and not (ours / CODE).exists()
    assert minimarket.open_dataset(ours / OTHER)[0].views == before.views
    assert minimarket.check(ours).findings == []


def test_chunking_again_leaves_no_copy_of_the_item_under_its_old_code_and_keeps_other_items(ours, tmp_path):
    before = {made.file for made in minimarket.chunk(ours, tmp_path / "chunks", points=256, samples=2)}
    minimarket.rename_item(ours, CODE, code=OTHER)
    (made,) = minimarket.chunk(ours / OTHER, tmp_path / "chunks", points=256)
    assert set(made.file.parent.iterdir()) == before - {made.file.with_stem(CODE)} | {made.file} and len(before) > 1


def test_a_bare_folder_gets_a_code_and_keeps_its_name(shop, tmp_path):
    (tmp_path / "ketchup").mkdir()
    shutil.copy(shop / CODE / "a_s000_l0.pcd", tmp_path / "ketchup/10:15.pcd")
    with pytest.raises(MinimarketError, match="Rename those files"):
        minimarket.rename_item(tmp_path, "ketchup", code=OTHER)
    (tmp_path / "ketchup/10:15.pcd").rename(tmp_path / "ketchup/view.pcd")
    listed = minimarket.rename_item(tmp_path, "ketchup", code=OTHER)
    assert (listed.key, listed.name, listed.views) == (OTHER, "ketchup", 1)


def test_a_code_that_is_taken_or_wrong_changes_nothing(ours):
    before = minimarket.list_items(ours)
    taken = next(listed.key for listed in before if listed.key != CODE)
    for code, cause in ((taken, "already has"), (OTHER[:-1] + "0", "check digit")):
        with pytest.raises(MinimarketError, match=cause):
            minimarket.rename_item(ours, CODE, name="New", code=code)
    assert minimarket.list_items(ours) == before


def test_swapping_brings_back_a_replaced_item_and_loses_neither(shop, ours):
    minimarket.rename_item(ours, CODE, name="Ours")
    minimarket.remove_item(ours, CODE)
    shutil.copytree(shop / CODE, ours / CODE)
    theirs = minimarket.open_dataset(ours / CODE)[0].name
    assert [minimarket.restore_item(ours, CODE, swap=True).name for _ in range(2)] == ["Ours", theirs]
    assert [removal.item.name for removal in minimarket.removed_items(ours)] == ["Ours"]


def test_an_item_that_is_a_relative_link_can_be_restored(ours, tmp_path):
    (link := tmp_path / "gathered" / CODE).parent.mkdir()
    link.symlink_to(f"../ours/{CODE}")
    minimarket.remove_item(link.parent, CODE)
    assert minimarket.list_items(link.parent) == []
    assert minimarket.restore_item(link.parent).key == CODE and str(link.readlink()) == f"../ours/{CODE}"
