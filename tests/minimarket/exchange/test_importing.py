import json
import shutil
import zipfile

import numpy as np
import pytest
import trimesh

import minimarket
from minimarket.core.code import parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.scene import write_scene
from minimarket.dataset.item import open_dataset, open_item
from minimarket.exchange.importing import Conflicts, import_data
from minimarket.exchange.published import published_codes
from minimarket.pipeline.result import Result, write_result
from tests.pipeline.made_up import BLUE, GREEN, RED, jar_side, squares, write_dataset, write_item


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {name: path.read_bytes() for path in files if not (name := str(path.relative_to(folder))).startswith(".")}


def outcomes(arrivals):
    return {arrival.key: arrival.outcome for arrival in arrivals}


def write_ascii(path, seed, grey=100):
    points = jar_side(np.random.default_rng(seed), 50, (100, 100, 100)).points
    header = "VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nWIDTH 50\nHEIGHT 1\nPOINTS 50\nDATA ascii\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + "".join(f"{x:.9g} {y:.9g} {z:.9g} {0xFF000000 + grey * 0x10101}\n" for x, y, z in points))
    return points


@pytest.fixture
def published(tmp_path):
    top = tmp_path / "MiniMarket80"
    for angle in (0, 32):
        for light, grey in ((1, 200), (4, 60)):
            name = f"raw/biscuit_spread_lotus_400gm_1200/angle_{angle}_light_{light}_noise_1_cam7.pcd"
            write_ascii(top / name, angle, grey)
    write_ascii(top / "raw/honey_rowse_340gm/1.pcd", 1)
    write_ascii(top / "raw/070177264574/cam1/1.pcd", 2)
    write_ascii(top / "raw/070177264574/cam2/1.pcd", 3)
    write_ascii(top / "real_scenes/pile.pcd", 4)
    (top / "raw/honey_rowse_340gm/._1.pcd").write_text("from a Mac")
    return top


def test_export_then_import_gives_back_every_file_byte_for_byte(shop, tmp_path, cli):
    cli("export", shop, "--out", tmp_path / "shop.zip", "--licence", "CC0")
    arrivals = json.loads(cli("import", tmp_path / "shop.zip", "--dataset", tmp_path / "lab", "--json").stdout)
    assert content(tmp_path / "lab") == content(shop) and all(each["simulated"] for each in arrivals["arrivals"])
    card = zipfile.ZipFile(tmp_path / "shop.zip").read("README.md").decode()
    assert "2 of the 2 came from a simulator" in card and "CC0" in card
    assert set(outcomes(import_data(tmp_path / "shop.zip", tmp_path / "lab")).values()) == {"already there"}


def test_a_bare_folder_comes_back_from_an_archive_as_it_was(tmp_path):
    write_ascii(tmp_path / "ours/tea | [x]/1.pcd", 0)
    minimarket.export_archive(tmp_path / "ours", tmp_path / "ours.zip")
    import_data(tmp_path / "ours.zip", tmp_path / "lab")
    (item,) = open_dataset(tmp_path / "lab")
    assert (item.folder / "1.pcd").read_bytes() == (tmp_path / "ours/tea | [x]/1.pcd").read_bytes()
    assert r"tea \| \[x\]" in zipfile.ZipFile(tmp_path / "ours.zip").read("README.md").decode()


def test_an_archive_of_views_named_for_the_time_of_day_can_be_imported(tmp_path):
    write_ascii(tmp_path / "ours/tea/10:15.pcd", 0)
    minimarket.export_archive(tmp_path / "ours", tmp_path / "ours.zip", items="tea")
    assert outcomes(import_data(tmp_path / "ours.zip", tmp_path / "lab")) == {"tea": "new"}


@pytest.mark.parametrize("zipped", [False, True])
def test_the_published_data_gets_codes_and_binary_views_once(published, tmp_path, zipped):
    source = shutil.make_archive(tmp_path / "archive", "zip", published) if zipped else published
    import_data(source, tmp_path / "shop", workers=1 + zipped)
    items = {item.key: item for item in open_dataset(tmp_path / "shop")}
    assert {key: (item.name, len(item.views)) for key, item in items.items()} == {
        RED: ("biscuit_spread_lotus_400gm", 4),
        "0070177264574": ("tea_twinings_lemon_green_tea_20_bags_40gm", 2),
        "honey_rowse_340gm": ("honey_rowse_340gm", 1),
    }
    spread = items[RED]
    assert [(view.step, view.level) for view in spread.views] == [(0, 1), (0, 0.5), (1, 1), (1, 0.5)]
    assert b"DATA binary\n" in (spread.folder / spread.views[0].file).read_bytes()
    assert np.array_equal(spread.read(spread.views[0]).points, write_ascii(tmp_path / "again.pcd", 0))
    assert spread.record.simulated is None and minimarket.check(tmp_path / "shop").findings == []
    assert len(minimarket.read_scene(tmp_path / "shop-scenes/pile.pcd").cloud) == 50
    assert set(outcomes(import_data(source, tmp_path / "shop")).values()) == {"already there"}


def test_every_published_code_is_valid_and_has_one_name():
    codes = [parse_code(code) for code in published_codes().values() if code]
    assert len(codes) == len(set(codes)) == 76


def test_conflicts_stop_everything_until_the_user_chooses_and_replacing_can_be_undone(tmp_path):
    theirs, ours = write_dataset(tmp_path / "theirs", steps=1), tmp_path / "ours"
    for item in open_dataset(theirs):
        item.record.views = [type(view)(view.file) for view in item.views]
        item.save()
    write_item(ours / "my jar", RED, steps=2)
    before = content(ours)
    with pytest.raises(Conflicts, match=RED):
        import_data(theirs, ours)
    assert outcomes(import_data(theirs, ours, dry_run=True)) == {BLUE: "new", GREEN: "new", RED: "conflict"}
    assert content(ours) == before
    assert outcomes(import_data(theirs, ours, on_conflict="skip"))[RED] == "skipped"
    assert outcomes(import_data(theirs, ours, on_conflict="replace"))[RED] == "replaced"
    assert len(open_item(ours / RED).views) == 2
    with pytest.raises(MinimarketError, match="--swap"):
        minimarket.restore_item(ours, RED)
    earlier = minimarket.removed_items(ours)[0].ticket
    minimarket.remove_item(ours, RED)
    minimarket.restore_item(ours, earlier)
    assert before.items() <= content(ours).items()


def test_an_item_from_simulated_cameras_is_marked_so_whatever_its_record_claims(shop, tmp_path):
    item = open_item(shutil.copytree(shop / RED, tmp_path / "jar"))
    item.record.simulated = False
    item.save()
    import_data(item.folder, tmp_path / "lab")
    assert open_item(tmp_path / "lab" / RED).record.simulated


def test_a_damaged_item_is_named_and_stops_no_other(shop, tmp_path):
    theirs = shutil.copytree(shop, tmp_path / "theirs")
    (theirs / RED / "a_s001_l0.pcd").write_bytes(b"cut")
    (failed,) = (each for each in import_data(theirs, tmp_path / "lab") if each.outcome == "failed")
    assert "theirs/5410126116953/a_s001_l0.pcd" in failed.note and len(open_dataset(tmp_path / "lab")) == 1
    import_data(theirs, tmp_path / "lab", skip_damaged=True)
    assert len(open_item(tmp_path / "lab" / RED).views) == 15
    assert set(outcomes(import_data(theirs, tmp_path / "lab", skip_damaged=True)).values()) == {"already there"}
    assert outcomes(import_data(shop, tmp_path / "lab", dry_run=True))[RED] == "conflict"
    with pytest.raises(MinimarketError, match="minimarket check"):
        minimarket.export_archive(theirs, tmp_path / "theirs.zip")
    assert not (tmp_path / "theirs.zip").exists()


def test_a_folder_of_ply_views_in_millimetres_becomes_an_item(tmp_path):
    side = jar_side(np.random.default_rng(0), 200, (30, 200, 40))
    (tmp_path / "views").mkdir()
    for name, points in (("whole", side.points), ("sliver", side.points[:3] / 10)):
        trimesh.PointCloud(1000 * points, side.colors[: len(points)]).export(tmp_path / f"views/{name}.ply")
    import_data(tmp_path / "views", tmp_path / "shop", code="036000291452", name="Tea")
    item = open_item(tmp_path / "shop" / BLUE)
    sliver, whole = map(item.read, item.views)
    assert np.allclose(whole.points, side.points) and np.allclose(sliver.points, side.points[:3] / 10)
    assert np.array_equal(whole.colors, side.colors)


def test_scene_folders_keep_their_labels_and_conflict_like_items(tmp_path):
    write_scene(tmp_path / "theirs/shelf", squares(RED))
    write_scene(tmp_path / "ours/shelf", squares(GREEN))
    with pytest.raises(Conflicts):
        import_data(tmp_path / "theirs", scenes=tmp_path / "ours")
    import_data(tmp_path / "theirs", scenes=tmp_path / "ours", on_conflict="replace")
    assert minimarket.read_scene(tmp_path / "ours/shelf").items == {1: RED}


def test_an_item_in_subfolders_is_named_by_every_command_and_gathered_by_import(tmp_path):
    shop = write_dataset(tmp_path / "shop", steps=1, bare=True)
    for seed, part in enumerate(["tea/cam1", "tea/cam2/light_4", "jam/cam1", "drinks/cola"]):
        write_ascii(shop / part / "0.pcd", seed)
    for command in (
        minimarket.info,
        minimarket.check,
        lambda data: minimarket.chunk(data, tmp_path / "chunks", points=64),
        lambda data: minimarket.train(data, tmp_path / "run", model="pointnet", target=RED),
    ):
        with pytest.raises(MinimarketError, match=r"drinks: has clouds only in subfolders, such as cola.*import"):
            command(shop)
    import_data(shop, tmp_path / "new")
    views = {item.key: len(item.views) for item in open_dataset(tmp_path / "new")}
    assert views == {RED: 2, GREEN: 2, BLUE: 2, "tea": 2, "jam": 1, "cola": 1}


def test_results_scenes_and_exports_in_a_dataset_are_no_items(tmp_path):
    shop, scene = write_dataset(tmp_path / "shop", steps=1), squares(RED)
    for place in ("results", "monday/results"):
        write_result(shop / place, Result(scene, scene.labels, []))
    write_scene(shop / "tests/shelf", scene)
    for seed, file in enumerate(["tea scene mug/0.pcd", "real_scenes/pile.pcd", "scenes/monday/pile-2.pcd"]):
        write_ascii(shop / file, seed)
    (shop / "tea scene mug/0.json").write_text('{"scene": "turntable"}')
    keys = {RED, GREEN, BLUE, "tea scene mug"}
    assert {each.key for each in import_data(shop, tmp_path / "new", dry_run=True) if each.kind == "item"} == keys
    write_ascii(shop / "bop/models/obj_000001.pcd", 0)
    (shop / "bop/export.json").write_text("{}")
    assert {item.key for item in open_dataset(shop)} == {item.key for item in minimarket.list_items(shop)} == keys
    assert minimarket.info(shop / "real_scenes") == {"kind": "scenes", "scenes": ["pile.pcd"]}


def test_a_recording_becomes_scenes(tmp_path):
    from tests.rig.test_live import assert_aligned, record

    record(tmp_path / "bin.db3", 6)
    arrivals = import_data(tmp_path / "bin.db3", scenes=tmp_path / "scenes", every=4)
    assert [each.key for each in arrivals[:2]] == ["bin-000000", "bin-000004"]
    assert_aligned(minimarket.read_scene(tmp_path / "scenes/bin-000004").data)


@pytest.mark.parametrize(
    ("name", "mode", "size", "cause"),
    [
        ("../out.pcd", 0, 1, "outside"),
        ("tea\\..\\..\\out.pcd", 0, 1, "outside"),
        ("C:/out.pcd", 0, 1, "outside"),
        ("tea/1.pcd", 0o120777, 1, "link"),
        ("tea/1.pcd", 0, 60_000_000, "would unpack"),
    ],
)
def test_an_archive_that_leaves_its_folder_or_swells_is_refused(tmp_path, name, mode, size, cause):
    member = zipfile.ZipInfo(name)
    member.external_attr = mode << 16
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(member, bytes(size), zipfile.ZIP_DEFLATED, 1)
    with pytest.raises(MinimarketError, match=cause):
        import_data(tmp_path / "bad.zip", tmp_path / "shop")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.zip"]


def test_a_record_that_points_outside_its_item_or_a_cut_off_archive_is_refused(shop, tmp_path):
    (tmp_path / "theirs/tea").mkdir(parents=True)
    (tmp_path / "theirs/tea/item.json").write_text('{"views": [{"file": "../../secret.pcd"}]}')
    assert outcomes(import_data(tmp_path / "theirs", tmp_path / "lab")) == {"tea": "failed"}
    archive = minimarket.export_archive(shop, tmp_path / "shop.zip", items=[RED])
    archive.write_bytes(archive.read_bytes()[:50_000])
    with pytest.raises(MinimarketError, match="cut off"):
        import_data(archive, tmp_path / "lab")


def test_workers_that_share_one_items_files_copy_them_all_and_find_the_damaged_one(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("minimarket.exchange.staging._LOT", 7)
    source = shutil.copytree(shop / RED, tmp_path / "theirs" / RED)
    import_data(source, tmp_path / "whole", workers=2)
    assert content(tmp_path / "whole" / RED) == content(source)
    (source / (picture := open_item(source).views[-1].picture.color)).write_bytes(b"other")
    (arrival,) = import_data(source, tmp_path / "broken", workers=2)
    assert arrival.outcome == "failed" and f"{picture}: is damaged" in arrival.note
