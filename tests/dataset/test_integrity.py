"""Damage, lost records and other commands at work are told, by every command that reads a dataset."""

import json
import shutil
import zipfile

import numpy as np
import pytest

import minimarket
from minimarket import MinimarketError
from minimarket.core.cloud import Cloud
from minimarket.core.locks import item_lock
from minimarket.core.pcd import write_pcd
from minimarket.dataset.item import finished_items, open_item
from minimarket.dataset.retired import removed_keys, retired_keys
from tests.pipeline.made_up import BLUE, GREEN, RED, write_dataset, write_item

READERS = {
    "chunk": lambda shop: minimarket.chunk(shop, shop.with_name("chunks"), points=64),
    "archive": lambda shop: minimarket.export_archive(shop, shop.with_name("shop.zip")),
}
every_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@pytest.fixture
def shop(tmp_path):
    return write_dataset(tmp_path / "shop", steps=20, points=120)


@pytest.fixture
def captured(format_1, tmp_path):
    return shutil.copytree(format_1 / "dataset", tmp_path / "captured")


def zero_half(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def findings(shop):
    return [(finding.item, finding.kind) for finding in minimarket.check(shop).findings if finding.kind != "two codes"]


@every_reader
def test_a_view_that_is_half_zeros_is_not_used(shop, read):
    zero_half(shop / GREEN / "000-1.pcd")  # The fingerprint reads other views.
    with pytest.raises(MinimarketError, match=r"000-1\.pcd: is damaged"):
        read(shop)


def test_pictures_are_verified_too(captured):
    item = open_item(captured / RED)
    picture = item.views[0].picture
    assert item.color(picture).shape[:2] == item.mask(picture).shape
    for file, read in ((picture.color, item.color), (picture.mask, item.mask)):
        (item.folder / file).write_bytes(item.content(file) + b"\0")
        for attempt in (lambda: read(picture), lambda: item.content(file)):  # noqa: B023
            with pytest.raises(MinimarketError, match=f"{file}: is damaged"):
                attempt()


@every_reader
def test_an_item_whose_disk_is_not_mounted_does_not_vanish(shop, read):
    shutil.rmtree(shop / GREEN)
    (shop / GREEN).symlink_to("/no/such/disk")
    assert findings(shop) == [(GREEN, "missing")]
    assert {listed.key: listed.state for listed in minimarket.list_items(shop)}[GREEN] == "unreadable"
    for command in (read, minimarket.info, lambda shop: minimarket.capture(GREEN, shop, "sim", overwrite=True)):
        with pytest.raises(MinimarketError, match="is a link to /no/such/disk"):
            command(shop)


@every_reader
def test_a_capture_that_has_lost_its_record_is_not_taken_for_bare_views(captured, read):
    (captured / RED / "item.json").unlink()
    assert findings(captured) == [(RED, "missing")]
    with pytest.raises(MinimarketError, match=r"lost its item\.json"):
        read(captured)
    arrivals = minimarket.import_data(captured, captured.with_name("other"))
    assert [arrival.outcome for arrival in arrivals if arrival.key == RED] == ["failed"]
    shutil.rmtree(captured / RED / "pictures")
    assert open_item(captured / RED).views


def test_a_products_name_may_have_the_word_scene_and_whatever_is_skipped_is_listed(tmp_path, cli):
    shop = tmp_path / "shop"
    products = ["autumn scenes calendar", "scene_cafe_coffee", "tea", "winter scene"]
    for number, name in enumerate([*products, "real_scenes"]):
        write_item(tmp_path / "shop" / name, RED, steps=1, points=200 + number, bare=True)
    room = np.random.default_rng(0).uniform((-0.6, -0.4, 0.8), (0.6, 0.4, 1.2), (500, 3))
    write_pcd(tmp_path / "shop/kitchen scenes/a.pcd", Cloud(room.astype(np.float32)))
    assert [item.key for item in minimarket.open_dataset(shop)] == products
    skipped = dict.fromkeys(["kitchen scenes", "real_scenes"], "a folder of scenes")
    assert minimarket.check(shop).skipped == minimarket.info(shop)["skipped"] == skipped
    assert "real_scenes: it is a folder of scenes" in cli("chunk", shop, "--points", 64, "--out", tmp_path / "c").stderr
    arrivals = minimarket.import_data(shop, tmp_path / "other", dry_run=True)
    assert sorted(arrival.key for arrival in arrivals if arrival.kind == "item") == products


@every_reader
def test_an_item_that_is_being_recorded_is_not_called_unfinished(shop, read):
    (item := open_item(shop / GREEN)).record.complete = False
    item.save()
    with item_lock(shop, GREEN):
        assert findings(shop) == [(GREEN, "busy")]
        with pytest.raises(MinimarketError, match=f"{GREEN} is being recorded"):
            read(shop)
    assert findings(shop) == [(GREEN, "unfinished")]


def test_an_item_that_is_removed_while_it_is_read_is_said_to_be(shop):
    def meanwhile(*_):
        if (shop / RED).exists():
            minimarket.remove_item(shop, RED)

    for command in (
        lambda: minimarket.chunk(shop, shop.with_name("chunks"), points=64, progress=meanwhile),
        lambda: minimarket.export_archive(shop, shop.with_name("shop.zip"), progress=meanwhile),
    ):
        with pytest.raises(MinimarketError, match=f"{RED}: was removed, renamed or replaced"):
            command()
        minimarket.restore_item(shop)
    assert [(each.item, each.kind) for each in minimarket.check(shop, meanwhile).findings] == [(RED, "busy")]


@pytest.mark.parametrize("bare", [False, True])
def test_an_item_that_is_replaced_while_it_is_packed_gives_no_archive(tmp_path, bare):
    write_item(tmp_path / "shop" / RED, RED, steps=60, points=20, bare=bare)
    write_item(tmp_path / "other" / RED, RED, steps=60, points=21, bare=bare)

    def meanwhile(*_):
        if not (tmp_path / "shop/.removed").exists():
            minimarket.import_data(tmp_path / "other", tmp_path / "shop", on_conflict="replace")

    with pytest.raises(MinimarketError, match="replaced by another command"):
        minimarket.export_archive(tmp_path / "shop", tmp_path / "shop.zip", progress=meanwhile)
    assert not (tmp_path / "shop.zip").exists()


def test_an_item_keeps_its_former_codes_through_renaming_replacing_and_sharing(shop, tmp_path):
    minimarket.rename_item(shop, RED, code="80135463")
    minimarket.rename_item(shop, "80135463", code="96385074")
    minimarket.import_data(
        write_item(tmp_path / "views", GREEN, bare=True), shop, code="96385074", on_conflict="replace"
    )
    minimarket.import_data(minimarket.export_archive(shop, tmp_path / "a.zip", items=["96385074"]), tmp_path / "theirs")
    assert open_item(tmp_path / "theirs/96385074").record.former_codes == [RED, "80135463"]
    minimarket.rename_item(shop, "96385074", code=RED)
    assert open_item(shop / RED).record.former_codes == ["80135463", "96385074"]


def test_chunks_follow_their_dataset_and_leave_another_datasets_alone(shop, tmp_path):
    def chunked(dataset):
        minimarket.chunk(dataset, tmp_path / "chunks", points=64)
        return {file.stem for file in (tmp_path / "chunks").glob("*.h5")}

    write_item(tmp_path / "other/tea", RED, bare=True)
    assert chunked(shop) < chunked(tmp_path / "other") == chunked(shop / RED) == {RED, GREEN, BLUE, "tea"}
    shutil.rmtree(shop / GREEN)
    minimarket.rename_item(shop, RED, code="80135463")
    (item := open_item(shop / "80135463")).views.pop()  # So its fingerprint no longer tells.
    item.save()
    assert chunked(item.folder) == {"80135463", GREEN, BLUE, "tea"}
    assert chunked(shop) == {"80135463", BLUE, "tea"}
    assert {file.stem for file in (tmp_path / "chunks/.removed").glob("*/*.h5")} == {GREEN}
    minimarket.remove_item(shop, BLUE)
    assert chunked(shop.rename(tmp_path / "moved")) == {"80135463", "tea"}


def test_a_name_cannot_steer_a_terminal_or_break_a_file(shop, tmp_path, cli):
    assert minimarket.rename_item(shop, RED, name="a\0b").name == "a b"
    record = json.loads((shop / GREEN / "item.json").read_text())
    (shop / GREEN / "item.json").write_text(json.dumps(record | {"name": "\x1b[2J\a\u202e\0" + "x" * 70_000}))
    assert len(minimarket.chunk(shop, tmp_path / "chunks", points=64)) == 3
    with zipfile.ZipFile(minimarket.export_archive(shop, tmp_path / "a.zip")) as archive:
        card = archive.read("README.md").decode()
    for text in (card, cli("info", shop).stdout):
        assert all(line.isprintable() and len(line) < 400 for line in text.splitlines())


@pytest.mark.parametrize("name", ["a:b\\c", "n" * 252])
def test_any_folder_name_can_be_shared_removed_and_restored(tmp_path, name):
    write_item(tmp_path / "shop" / name, RED, steps=1, bare=True)
    archive = minimarket.export_archive(tmp_path / "shop", tmp_path / "a.zip")
    assert [each.outcome for each in minimarket.import_data(archive, tmp_path / "theirs")] == ["new"]
    assert minimarket.remove_item(tmp_path / "shop", name).item.key == name
    assert minimarket.restore_item(tmp_path / "shop").views == 2


def face(width, spacing):
    x, y = (each.ravel() for each in np.meshgrid(*[np.arange(-width / 2, width / 2, spacing)] * 2))
    return np.column_stack([x, y, np.full_like(x, width / 6)]).astype(np.float32)


def test_a_views_unit_is_that_of_the_items_other_views_or_is_asked_for(tmp_path):
    # A small face in millimetres, or a large thinned one in centimetres.
    write_pcd(tmp_path / "box/top.pcd", Cloud(face(30, 0.5)))
    with pytest.raises(MinimarketError, match="centimetres or millimetres"):
        (item := finished_items(tmp_path / "box")[0]).read(item.views[0])

    def widths(dataset):
        return [
            round(float(np.ptp(item.read(view).points[:, 0])), 2)
            for item in finished_items(dataset)
            for view in item.views
        ]

    minimarket.import_data(tmp_path / "box", tmp_path / "told", unit="cm")
    assert widths(tmp_path / "told") == [pytest.approx(0.3, abs=0.011)]
    write_pcd(tmp_path / "box/side.pcd", Cloud(face(100, 1)))
    minimarket.import_data(tmp_path / "box", tmp_path / "shop")
    assert widths(tmp_path / "box") == widths(tmp_path / "shop") == [0.1, 0.03]


def test_a_dataset_remembers_every_code_of_a_removed_item_after_the_item_is_deleted(shop):
    minimarket.rename_item(shop, RED, code="80135463")
    minimarket.remove_item(shop, "80135463")
    assert removed_keys(shop) == {RED, "80135463"}
    shutil.rmtree(shop / ".removed")
    assert (removed_keys(shop), retired_keys(shop)) == (set(), {RED, "80135463"})
