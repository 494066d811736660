import numpy as np
import pytest

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum
from minimarket.core.pcd import write_pcd
from minimarket.dataset.item import Item, finished_items, open_dataset
from minimarket.dataset.lookup import choose_item
from minimarket.dataset.schema import ItemRecord, View

POINTS = np.random.default_rng(0).uniform(0.4, 0.5, (50, 3)).astype(np.float32)


def test_a_bare_folder_is_an_item_whatever_litters_it(tmp_path):
    folder = tmp_path / "crème fraîche"
    write_pcd(folder / "a.pcd", Cloud(POINTS))
    write_pcd(folder / "B.PCD", Cloud(np.vstack([POINTS * 1000, [[0, 0, 0], [np.nan] * 3]])))
    (folder / "._a.pcd").write_text("resource fork")
    (tmp_path / ".DS_Store").touch()
    for path in (tmp_path, folder):
        (item,) = open_dataset(path)
        assert (item.key, len(item.views)) == ("crème fraîche", 2)
        for view in item.views:
            np.testing.assert_allclose(item.read(view).points, POINTS, atol=1e-6)


def test_a_fingerprint_changes_with_the_colours_of_any_one_view(tmp_path):
    def fingerprint(changed):
        for view in range(40):
            write_pcd(tmp_path / f"{view:02}.pcd", Cloud(POINTS, np.full((50, 3), 99 + (view == changed), np.uint8)))
        return open_dataset(tmp_path)[0].fingerprint()

    assert len({fingerprint(changed) for changed in (None, 0, 1, 38, None)}) == 4


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('{"complete": false}', "unfinished"),
        ('{"format": 2, "views": 7}', "Upgrade"),
        ('{"views": [{"file": "../../secret.pcd"}]}', "file"),
        ('{"views": [', "cannot be read"),
    ],
)
def test_an_item_that_cannot_be_learned_from_is_refused(tmp_path, record, cause):
    (tmp_path / "item.json").write_text(record)
    with pytest.raises(MinimarketError, match=cause):
        finished_items(tmp_path)


@pytest.mark.parametrize("recorded", [50, 49, 0, -1, 10**12, None])
def test_a_view_reads_the_same_whatever_its_record_says_of_its_size(tmp_path, recorded):
    colors = np.arange(150, dtype=np.uint8).reshape(50, 3)
    write_pcd(tmp_path / "a.pcd", Cloud(np.vstack([POINTS[:-1], [[np.nan] * 3]]), colors))
    cloud = Item(tmp_path, ItemRecord()).read(
        View("a.pcd", checksum=checksum((tmp_path / "a.pcd").read_bytes()), points=recorded)
    )
    assert np.array_equal(cloud.points, POINTS[:-1]) and np.array_equal(cloud.colors, colors[:-1])


def test_an_item_is_chosen_by_any_spelling_of_its_code_or_name():
    names = {"0036000291452": "Tissues", "lotus_400gm": "lotus_400gm", "96385074": "tea", "5410126116953": "Tea"}
    assert choose_item("036000291452", names, "d") == choose_item("tissues", names, "d") == "0036000291452"
    assert choose_item("Lotus 400gm", names, "d") == "lotus_400gm"
    for wanted, cause in [("tea", "Give the code"), ("tisues", "Choose 0036000291452"), ("96385075", "check digit")]:
        with pytest.raises(MinimarketError, match=cause):
            choose_item(wanted, names, "d")
