import shlex
import shutil

import pytest
from typer.testing import CliRunner

import minimarket
from minimarket.cli import app
from minimarket.core.camera import spin
from minimarket.dataset.check import Checked, check
from minimarket.dataset.item import open_item
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_DISTRACTOR
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, record, small_config

OTHER = "4006381333931"


@pytest.fixture(scope="module")
def two_jars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jars")
    for code in (CODE, PAPER_DISTRACTOR):
        record(World(small_config(), built_in(code)), folder, code=code)
    return folder


@pytest.fixture
def dataset(two_jars, tmp_path):
    return shutil.copytree(two_jars, tmp_path / "dataset")


def found(dataset):
    return [(finding.item, finding.kind, finding.files) for finding in check(dataset).findings]


def test_workers_find_the_same_whether_they_share_items_or_one_items_views(dataset, monkeypatch):
    monkeypatch.setattr("minimarket.dataset.verify._LOT", 5)
    (dataset / CODE / "pictures/b_s003_mask.png").write_bytes(b"")
    shutil.copytree(dataset / PAPER_DISTRACTOR, dataset / "copy")
    for path, kinds in ((dataset, ["damaged", "duplicate", "duplicate"]), (dataset / CODE, ["damaged"])):
        alone = check(path)
        assert [finding.kind for finding in alone.findings] == kinds
        assert check(path, workers=2) == alone


def test_two_products_that_differ_only_in_print_are_sound(dataset):
    checked = check(dataset)
    assert (checked.items, checked.views, checked.findings) == (2, 48, [])


def test_missing_and_damaged_files_are_named_with_their_repair(dataset):
    item = dataset / CODE
    (item / "a_s000_l0.pcd").unlink()
    data = bytearray((item / "b_s002_l1.pcd").read_bytes())
    data[-5] ^= 1
    (item / "b_s002_l1.pcd").write_bytes(data)
    (item / "pictures/b_s003_l0.jpg").write_bytes((item / "pictures/b_s003_l0.jpg").read_bytes()[:900])
    assert found(dataset) == [
        (CODE, "missing", ["a_s000_l0.pcd"]),
        (CODE, "damaged", ["b_s002_l1.pcd", "pictures/b_s003_l0.jpg"]),
    ]
    assert all(f"minimarket capture {CODE}" in finding.repair for finding in check(dataset).findings)


def test_an_item_can_do_without_a_few_bad_views_but_not_without_many(dataset, tmp_path):
    (dataset / CODE / "a_s000_l0.pcd").unlink()
    (dataset / CODE / "b_s002_l1.pcd").write_bytes(b"")
    repair = shlex.split(check(dataset).findings[0].repair.split("`")[-2])
    assert "Dropped 2 views" in CliRunner().invoke(app, repair[1:]).output
    assert check(dataset) == Checked(2, 46, []) and minimarket.chunk(dataset, tmp_path / "chunks", points=256)
    (dataset / CODE / "a_s001_l0.pcd").unlink()
    with pytest.raises(minimarket.MinimarketError, match="lack 3 views"):
        minimarket.remove_damaged_views(dataset, CODE)
    assert len(open_item(dataset / CODE).views) == 22


def test_an_unreadable_record_does_not_hide_other_faults(dataset):
    (dataset / PAPER_DISTRACTOR / "item.json").write_text("{")
    item = open_item(dataset / CODE)
    dropped = item.views.pop()
    item.save()
    assert found(dataset) == [
        (PAPER_DISTRACTOR, "unreadable", []),
        (CODE, "missing", []),
        (CODE, "unlisted", [dropped.file]),
    ]


def test_copied_and_cut_off_views_are_found_in_bare_folders(two_jars, tmp_path):
    view = (two_jars / CODE / "a_s000_l0.pcd").read_bytes()
    for name, data in {"jam/1.pcd": view, "jam/2.pcd": view, "jam/3.pcd": view[:999], "tea/1.pcd": view}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert found(tmp_path) == [
        ("jam", "damaged", ["3.pcd"]),
        ("jam", "duplicate", ["2.pcd"]),
        ("tea", "duplicate", ["1.pcd"]),
    ]


def test_one_product_under_two_codes_is_found_however_it_was_put_down(dataset):
    world = World(small_config(), built_in(CODE), seed=1)
    world.item_pose = spin(77)
    world.item_pose[:2, 3] = 0.012, -0.007
    record(world, dataset, code=OTHER)
    (finding,) = check(dataset).findings
    assert finding.kind == "two codes" and CODE in str(finding) and OTHER in str(finding)
