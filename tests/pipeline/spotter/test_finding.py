import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from scipy.spatial.transform import Rotation

import minimarket
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import Scene, write_scene
from minimarket.pipeline.spotter.inputs import outliner_inputs
from minimarket.pipeline.spotter.runtime import open_network
from minimarket.pipeline.spotter.weights import torch_network
from tests.pipeline.spotter.conftest import photograph

KNOWN = ["big lime", "cherry", "cherry", "lime"]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def test_each_copy_is_found_under_its_own_name_and_a_stranger_is_not(spotter, table):
    frame, owner, names = table
    found = spotter.find(frame.color, frame.depth, frame.camera)
    assert sorted(thing.name for thing in found) == KNOWN
    for thing in found:
        number = np.bincount(owner[thing.mask]).argmax()
        assert names[number - 1] == thing.name and iou(thing.mask, owner == number) > 0.75
        assert thing.centre == pytest.approx(frame.cloud().points[owner.ravel() == number].mean(axis=0), abs=0.012)
        assert len(thing.points) == thing.mask.sum()


def test_a_stranger_is_outlined_all_the_same(spotter, table):
    frame, owner, names = table
    outlines, plum = spotter.outline(frame), owner == names.index("plum") + 1
    assert iou(outlines == np.bincount(outlines[plum]).argmax(), plum) > 0.75


def test_an_absent_item_is_not_here(spotter):
    frame = photograph([((200, 30, 40), 0.04, 0, 0)])[0]
    assert spotter.find(frame.color, frame.depth, frame.camera, "lime") == []
    assert len(spotter.find(frame.color, frame.depth, frame.camera, "Cherry")) == 1


def test_arrays_mean_the_same_however_a_camera_library_gives_them(spotter, table):
    color, lens, millimetres = table[0].color, table[0].camera, np.rint(table[0].depth * 1000).astype(np.uint16)
    answers = [
        spotter.find(color, millimetres, (lens.fx, lens.fy, lens.cx, lens.cy)),
        spotter.find(color, millimetres * np.float32(0.001), lens.matrix),
        spotter.find(np.dstack([color, color[..., 0]]), millimetres[..., None], lens, depth_scale=0.001),
    ]
    assert len({repr([(thing.name, thing.score, thing.centre) for thing in found]) for found in answers}) == 1
    for wrong, cause in [
        ((color, millimetres * 1.0, lens), "depth_scale"),
        ((color, millimetres[1:], lens), "Align"),
        ((color, millimetres, (lens.cx, lens.cy, lens.fx, lens.fy)), "out of order"),
        ((color, millimetres, (2 * lens.fx, 2 * lens.fy, 2 * lens.cx, 2 * lens.cy)), "for about 640×480"),
        ((color, millimetres, lens.matrix.T), "camera matrix"),
        ((color, millimetres, lens, 5410126116953), "quotes"),
    ]:
        with pytest.raises(MinimarketError, match=cause):
            spotter.find(*wrong)


@pytest.mark.parametrize("organised", [True, False])
def test_a_moved_cloud_is_labelled_like_its_frame_in_its_own_order_and_axes(spotter, table, organised):
    frame, owner, names = table
    order = np.arange(owner.size) if organised else np.random.default_rng(0).permutation(owner.size)
    cloud = frame.cloud().select(order)
    points = (Rotation.from_rotvec([2, -1, 0.5]).apply(cloud.points) + 1).astype(np.float32)
    result = spotter.label(Scene("moved", Cloud(points, cloud.colors, grid=owner.shape if organised else None)))
    assert sorted(thing.name for thing in result.things) == KNOWN
    (lime,) = (thing for thing in result.things if thing.name == "lime")
    truth = owner.ravel()[order] == names.index("lime") + 1
    assert iou(result.labels == lime.label, truth) > 0.7
    assert lime.centre == pytest.approx(points[truth].mean(axis=0), abs=0.012)


@pytest.mark.parametrize(
    "points",
    [np.empty((0, 3)), np.full((99, 3), np.nan), np.ones((500, 3)), np.linspace([0, 0, 1], [1, 0, 1], 500)],
    ids=["empty", "holes", "one place", "a line"],
)
def test_a_cloud_that_shows_nothing_has_nothing_in_it(spotter, points):
    result = spotter.label(Scene("odd", Cloud(points.astype(np.float32), np.zeros(points.shape, np.uint8))))
    assert result.things == [] and len(result.labels) == len(points) and result.picture().ndim == 3


def test_a_frame_without_depth_gives_no_centre(spotter, table):
    assert all(thing.centre is None for thing in spotter.find(table[0].color, 0 * table[0].depth, table[0].camera))


def test_the_commands_segment_and_score_and_refuse_a_cloud_without_colour(cli, run, table, tmp_path):
    frame, owner, names = table
    write_scene(tmp_path / "table", Scene("table", frame, owner.ravel(), dict(enumerate(names, 1))))
    cli("segment", run, tmp_path / "table", "--out", tmp_path / "out", "--item", "cherry")
    assert [item["code"] for item in json.loads((tmp_path / "out/table.json").read_text())["items"]] == ["cherry"] * 2
    scores = json.loads(cli("evaluate", run, tmp_path / "table", "--json").stdout)
    assert scores["iou"] > 0.75 and scores["copies_matched"] == 1
    write_pcd(tmp_path / "grey.pcd", Cloud(frame.cloud().points))
    assert "no colour" in cli("segment", run, tmp_path / "grey.pcd", "--out", tmp_path / "out", fails=True).stderr


def test_finding_needs_neither_torch_nor_the_network(run):
    script = f"""
import sys, numpy, minimarket
minimarket.load_run({str(run)!r}).find(numpy.zeros((48, 64, 3), "uint8"), numpy.ones((48, 64)), (60, 60, 32, 24))
assert not {{"torch", "huggingface_hub", "open3d", "pyrealsense2"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_loaded_run_no_longer_needs_its_files_and_one_that_lacks_a_print_does_not_load(run, spotter, table, tmp_path):
    copy, frame = shutil.copytree(run, tmp_path / "run"), table[0]
    loaded = minimarket.load_run(copy)
    for file in copy.glob("print-*"):
        file.unlink()
    assert loaded.label(Scene("table", frame)).things == spotter.label(Scene("table", frame)).things
    with pytest.raises(MinimarketError, match=r"print-.*Copy the whole run"):
        minimarket.load_run(copy)


def test_a_run_that_has_been_used_still_works_in_a_forked_process(run, table, tmp_path):
    write_scene(tmp_path / "table", Scene("table", table[0]))
    script = f"""
import multiprocessing, minimarket
spotter, scene = minimarket.load_run({str(run)!r}), minimarket.read_scene({str(tmp_path / "table")!r})
def things():
    return spotter.label(scene).things
before = things()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert before and pool.apply_async(things).get(120) == before"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_recording_is_followed_frame_by_frame(cli, run, tmp_path):
    from tests.rig.test_live import record

    record(tmp_path / "bin.db3", 6)
    done = cli("segment", run, tmp_path / "bin.db3", "--out", tmp_path / "out", "--frames", 2, "--json")
    assert list(json.loads(done.stdout)["scenes"]) == ["bin-000000", "bin-000001"]
    assert len(list((tmp_path / "out").iterdir())) == 6


def test_the_exported_networks_agree_with_torch_at_a_size_they_were_not_traced_at(cli, run, table, tmp_path):
    cli("export", run, "--out", tmp_path)
    picture, relief = (array[None] for array in outliner_inputs(table[0], 9, 12))
    tokens = torch_network(run, "backbone", "cpu")(picture, np.arange(108))
    assert np.corrcoef(tokens.ravel(), open_network(tmp_path, "backbone")(picture, np.arange(108)).ravel())[0, 1] > 0.99
    inputs = picture, relief, tokens[:, 1:].reshape(1, 9, 12, -1)
    maps = open_network(tmp_path, "outliner")(*inputs)
    np.testing.assert_allclose(maps, torch_network(run, "outliner", "cpu")(*inputs), atol=2e-3)
    items = json.loads((tmp_path / "spotter.json").read_text())["items"]
    session = onnxruntime.InferenceSession(tmp_path / "identity.onnx")
    blank = {given.name: np.zeros((5, given.shape[1]), np.float32) for given in session.get_inputs()}
    assert session.run(None, blank)[0].shape == (5, 3, len(items))
    assert all((tmp_path / item["print"]).is_file() for item in items)
    assert "--overwrite" in cli("export", run, "--out", tmp_path, fails=True).stderr
