"""Each kind of file gives what a clean one does, through every command that takes it."""

import ctypes
import json
import os
import shutil
import sys
import unicodedata
import zipfile
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import minimarket
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.scene import write_scene
from minimarket.pipeline.result import Result, make_things
from minimarket.remedies import explained
from tests.core.test_formats import saved
from tests.core.writers import KINDS, clean, pcd, plain_ply, rounded, viewer, xyz
from tests.pipeline.made_up import COLORS, GREEN, NAMES, RED, TINY, jar_side, squares, write_dataset

NAME = "crème fraîche"
ON_A_MAC = unicodedata.normalize("NFD", NAME)


class Reds:
    """Finds what is red."""

    folder, names, min_score = Path("reds"), NAMES, 0.5

    def label(self, scene, item=None, min_score=None):
        labels = (scene.cloud.measured() & (scene.cloud.colors[:, 0] > 150)).astype(np.int32)
        return Result(scene, labels, make_things(scene.cloud, labels, {1: (RED, 1.0)}, NAMES))


def side(seed=0, code=RED):
    cloud = jar_side(np.random.default_rng(seed), 80, COLORS[code], seed)
    return rounded(Cloud(cloud.points + np.float32((0, 0, 0.4)), cloud.colors))


def item(folder, files):
    folder.mkdir(parents=True)
    for name, data in files.items():
        saved(folder, name, data)
    return folder.parent


def chunks(dataset, out):
    (made,) = minimarket.chunk(dataset, out, points=64)
    with h5py.File(made.file) as file:
        return made.item, file["point_clouds"][:].tolist(), file["color_clouds"][:].tolist()


def outcomes(folder, name, data):
    """What each command makes of a file, as a view and as a scene."""
    dataset = item(folder / "bare" / NAME, {name: data})
    minimarket.import_data(dataset, folder / "imported")
    minimarket.import_data(minimarket.export_archive(dataset, folder / "out.zip"), folder / "unpacked")
    (things,) = minimarket.segment(Reds(), dataset / NAME / name, folder / "results").values()
    labelled = minimarket.read_cloud(folder / "results" / f"{Path(name).stem}.pcd").without_holes()
    datasets = {
        kind: (minimarket.info(folder / kind / NAME), minimarket.check(folder / kind), chunks(folder / kind, out))
        for kind, out in zip(("bare", "imported", "unpacked"), (folder / each for each in "abc"), strict=True)
    }
    return datasets | {"things": things, "result": [each.tolist() for each in (labelled.points, labelled.colors)]}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    found = outcomes(tmp_path_factory.mktemp("clean"), "a.pcd", clean(side()))
    assert found["things"][0].count == found["bare"][0]["points"] == 80 and not found["bare"][1].findings
    return found


@pytest.mark.parametrize("name", KINDS)
def test_another_programs_cloud_gives_what_a_clean_one_does(tmp_path, name, expected):
    assert outcomes(tmp_path, name, KINDS[name](side())) == expected
    if not any(word in name for word in ("millimetres", "zero", "largest")):  # `info` gives those as stored.
        facts = minimarket.info(tmp_path / "bare" / NAME / name)
        assert (facts["points"], facts["centroid"]) == (80, pytest.approx(side().points.mean(axis=0), abs=1e-6))
        assert facts["mean_color"] == pytest.approx(side().colors.mean(axis=0))


def test_the_viewers_flipped_cloud_gives_what_a_clean_one_in_that_frame_does(tmp_path):
    flipped = Cloud(side().points * np.float32((1, -1, -1)), side().colors)
    assert outcomes(tmp_path / "a", "a.ply", viewer(side())) == outcomes(tmp_path / "b", "a.pcd", clean(flipped))
    minimarket.segment(Reds(), saved(tmp_path, "a.pcd", clean(side())), tmp_path / "results")
    assert (tmp_path / "results/a.png").read_bytes() == (tmp_path / "a/results/a.png").read_bytes()


def test_a_network_learns_the_same_from_a_mixture_of_them_all(tmp_path):
    from minimarket.pipeline.tensors import read_tensors

    recipe, weights = TINY | {"samples": {"points": 64, "aliens": 1, "per_epoch": 8, "validation": 4}}, []
    for kind, writers in (("clean", dict.fromkeys(map("{}.pcd".format, KINDS), clean)), ("mixed", KINDS)):
        for code in (RED, GREEN):
            files = {f"{at:02} {name}": write(side(at, code)) for at, (name, write) in enumerate(writers.items())}
            item(tmp_path / kind / code, files)
        run = minimarket.train(tmp_path / kind, tmp_path / f"{kind} run", target=RED, recipe=recipe, epochs=1)
        weights.append(read_tensors(run.folder / "weights.safetensors")[0])
    assert all(np.allclose(weights[0][name], weights[1][name], atol=1e-5) for name in weights[0])


@pytest.mark.parametrize(("name", "write"), [("a.pcd", pcd), ("a.ply", plain_ply)])
def test_a_view_with_no_colour_is_described_and_passed_on_but_not_learnt_from(tmp_path, name, write):
    dataset = item(tmp_path / "bare" / RED, {name: write(xyz(side()))})
    assert minimarket.info(dataset / RED / name)["mean_color"] is None
    assert [each.outcome for each in minimarket.import_data(dataset, tmp_path / "lab")] == ["new"]
    with pytest.raises(MinimarketError, match=f"{name}: has no colour"):
        chunks(dataset, tmp_path / "chunks")


def test_a_macs_litter_and_its_spelling_of_accents_change_nothing(tmp_path, expected):
    litter = dict.fromkeys((".DS_Store", "._é.pcd", "Thumbs.db"), b"\0\5\x16\7")
    dataset = item(tmp_path / "mac" / ON_A_MAC, {"e\u0301.pcd": clean(side())} | litter)
    item(dataset / "@eaDir", {"a.pcd": b""})
    assert chunks(dataset, tmp_path / "a") == expected["bare"][2] and not minimarket.check(dataset).findings
    assert minimarket.export_archive(dataset, tmp_path / "one.zip", items=[NAME.upper()]).is_file()

    # Its zips hold UTF-8 without saying so.
    with zipfile.ZipFile(tmp_path / "mac.zip", "w") as archive:
        archive.writestr("#" * len(ON_A_MAC.encode()) + "/a.pcd", clean(side()))
        archive.writestr("__MACOSX/item/._a.pcd", b"")
    data = (tmp_path / "mac.zip").read_bytes().replace(b"#" * len(ON_A_MAC.encode()), ON_A_MAC.encode())
    assert [each.key for each in minimarket.import_data(saved(tmp_path, "mac.zip", data), tmp_path / "b")] == [NAME]

    minimarket.import_data(dataset, tmp_path / "lab")
    (tmp_path / "lab" / NAME / "é.pcd").rename(tmp_path / "lab" / NAME / "e\u0301.pcd")
    minimarket.import_data(tmp_path / "lab", tmp_path / "other lab")
    for copy in ("lab", "other lab"):
        assert chunks(tmp_path / copy, tmp_path / f"{copy} chunks") == expected["bare"][2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_from_an_old_disk_that_are_not_utf_8_are_used_or_named(tmp_path):
    folder, name = (os.fsdecode(text.encode("latin-1")) for text in ("thé", "é.pcd"))
    dataset = item(tmp_path / "old" / folder, {name: clean(side())})
    assert chunks(dataset, tmp_path / "chunks")[0] == "th%E9"
    assert list(minimarket.segment(Reds(), dataset / folder / name, tmp_path / "results")) == ["%E9"]
    assert [(each.key, each.outcome) for each in minimarket.import_data(dataset, tmp_path / "lab")] == [
        ("th%E9", "new")
    ]
    with pytest.raises(UnicodeError) as raised:
        minimarket.export_archive(dataset, tmp_path / "out.zip")
    assert "%E9.pcd: this name is not UTF-8" in explained(raised.value)


def test_a_recorded_view_that_was_saved_again_in_millimetres_is_refused_and_check_names_it(tmp_path):
    minimarket.import_data(item(tmp_path / "bare" / NAME, {"a.pcd": clean(side())}), tmp_path / "lab")
    saved(tmp_path / "lab" / NAME, "a.pcd", clean(side(), millimetres=True))
    with pytest.raises(minimarket.MinimarketError, match=r"a\.pcd: is damaged"):
        chunks(tmp_path / "lab", tmp_path / "chunks")
    assert [(each.kind, each.files) for each in minimarket.check(tmp_path / "lab").findings] == [("damaged", ["a.pcd"])]


def test_a_linked_item_goes_by_the_links_name(tmp_path):
    item(tmp_path / "disk" / "capture 7", {"a.pcd": clean(side())})
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / RED).symlink_to(tmp_path / "disk" / "capture 7")
    assert chunks(tmp_path / "shop", tmp_path / "chunks")[0] == RED


def _retyped(folder, **changes):
    record = json.loads((folder / "scene.json").read_text()) | changes
    (folder / "scene.json").write_bytes(json.dumps(record, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))


def _resaved(path, mode):
    Image.open(path).convert(mode).save(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: _retyped(folder, fx="200", items={"1": int(RED), "2": f" {GREEN}"}), None),
        (lambda folder: [file.rename(file.with_name(file.name.upper())) for file in folder.iterdir()], None),
        (lambda folder: [_resaved(folder / name, "RGBA") for name in ("color.png", "label.png")], None),
        (lambda folder: _resaved(folder / "depth.png", "L"), "depth.png: has 8 bits"),
        (lambda folder: _retyped(folder, items={"7": RED}), "label.png: .* none of the `items`"),
        (lambda folder: _retyped(folder, width=1280, height=720), "scene.json: the intrinsics are for 1280×720"),
        (lambda folder: _retyped(folder, fx=1.93, fy=1.93), "scene.json: the intrinsics do not fit"),
        (lambda folder: (folder / "scene.json").write_text("{}", "utf-16"), "scene.json: is not UTF-8"),
    ],
)
def test_a_scene_folder_scores_as_a_clean_one_does_or_its_fault_is_named(tmp_path, change, cause):
    write_scene(folder := tmp_path / "scenes" / ON_A_MAC, squares(RED, GREEN))
    before = minimarket.evaluate(Reds(), folder.parent), minimarket.info(folder)
    assert before[0].iou == 0.5 and before[0].scenes[0].scene == NAME
    change(folder)
    (arrival,) = minimarket.import_data(folder.parent, scenes=tmp_path / "imported")
    assert arrival.outcome == ("failed" if cause else "new")
    if cause:
        with pytest.raises(MinimarketError, match=cause):
            minimarket.evaluate(Reds(), folder)
    else:
        for copy in (folder, tmp_path / "imported" / NAME):
            assert (minimarket.evaluate(Reds(), copy), minimarket.info(copy)) == before


@contextmanager
def read_only(folder):
    """Root ignores permissions by a capability, which this thread, and those that it starts, do without."""
    header, sets, paths = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(), [folder, *folder.rglob("*")]
    libc = ctypes.CDLL(None)
    libc.capget(header, sets)
    effective, sets[0] = sets[0], sets[0] & ~0b10
    for path in paths:
        path.chmod(0o555)
    libc.capset(header, sets)
    try:
        with pytest.raises(PermissionError):
            (folder / "probe").touch()
        yield
    finally:
        sets[0] = effective
        libc.capset(header, sets)
        for path in paths:
            path.chmod(0o755)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's capabilities")
def test_a_read_only_dataset_can_be_read_by_every_command_and_a_change_to_it_is_explained(tmp_path, format_1):
    dataset = write_dataset(tmp_path / "disk" / "shop", points=80)
    for each in minimarket.open_dataset(dataset):  # Those made up have no true checksums.
        (each.folder / "item.json").unlink()
    minimarket.chunk(dataset, dataset.with_name("chunks"), points=64)
    shutil.copytree(format_1 / "run", dataset.with_name("run"))
    write_scene(dataset.with_name("scene"), squares(RED))
    recipe = TINY | {"samples": {"points": 64, "aliens": 1, "per_epoch": 4, "validation": 4}}
    with read_only(dataset.parent):
        assert minimarket.info(dataset)["views"] == minimarket.check(dataset).views == 30
        assert len(minimarket.list_items(dataset, remember=True)) == 3
        assert len(minimarket.chunk(dataset, tmp_path / "chunks", points=64)) == 3
        assert minimarket.compose(dataset.with_name("chunks"), tmp_path / "a.h5", target=RED, samples=5).samples == 5
        assert minimarket.train(dataset, tmp_path / "run", target=RED, recipe=recipe, epochs=1).record.finished
        assert minimarket.segment(dataset.with_name("run"), dataset.with_name("scene"), tmp_path / "results")
        assert minimarket.export_archive(dataset, tmp_path / "shop.zip").is_file()
        assert len(minimarket.import_data(dataset, tmp_path / "copy")) == 3
        for change in (
            lambda: minimarket.remove_item(dataset, RED),
            lambda: minimarket.import_data(tmp_path / "copy" / RED, dataset, code="96385074"),
            lambda: minimarket.chunk(dataset, dataset.with_name("chunks"), points=32),
        ):
            with pytest.raises((MinimarketError, OSError)) as raised:
                change()
            assert str(dataset.parent) in explained(raised.value) and "ermission" in explained(raised.value)
