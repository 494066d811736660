"""Recognition from end to end, with the real backbone and printed packs."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import minimarket
from minimarket.core.camera import Pinhole, moved
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import Scene, write_scene
from minimarket.pipeline.evaluate import score_result, summarise
from minimarket.pipeline.metrics import pose_errors
from minimarket.pipeline.spotter import detector
from minimarket.pipeline.spotter.proposals import Proposals
from minimarket.pipeline.spotter.runtime import open_backbone
from minimarket.pipeline.spotter.torch_runtime import torch_backbone
from minimarket.rig.sim.groceries import build
from minimarket.rig.sim.products import product
from minimarket.rig.sim.things import read_mesh
from tests.pipeline.spotter.conftest import BOTTLE, BOX, CAN, JAR, LOOK_ALIKE, capture

KNOWN = sorted([JAR, BOX, CAN])


def find(spotter, frame, *arguments, **options):
    return spotter.find(frame.color, frame.depth, frame.camera, *arguments, **options)


def codes(found):
    return sorted(thing.code for thing in found)


def truth(scene, code):
    (label,) = (label for label, own in scene.items.items() if own == code)
    return (scene.labels == label).reshape(scene.data.depth.shape), scene.poses[label]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def scores(spotter, scenes):
    return summarise([score_result(spotter.label(scene), spotter.names) for scene in scenes]).instances


def test_each_copy_has_its_name_mask_pose_and_size_and_a_stranger_is_only_outlined(spotter, table):
    found = find(spotter, table.data)
    assert codes(found) == KNOWN
    for thing in found:
        mask, pose = truth(table, thing.code)
        assert iou(thing.mask, mask) > 0.85 and len(thing.points) == np.count_nonzero(table.data.depth[thing.mask])
        assert pose_errors(thing.placement.model, thing.pose, pose)[thing.symmetries != ()] < 0.005
        assert sorted(thing.box.size) == pytest.approx(sorted(product(thing.code).size), abs=0.008)
        assert thing.box.centre == pytest.approx(moved(np.array([0, 0, thing.box.size[2] / 2]), pose), abs=0.006)
    outlines, bottle = spotter.outline(table.data), truth(table, BOTTLE)[0]
    assert iou(outlines == np.bincount(outlines[bottle]).argmax(), bottle) > 0.7


def test_look_alike_jars_are_told_apart_or_not_reported(spotter):
    got = scores(spotter, [minimarket.make_scene([JAR, LOOK_ALIKE], seed, "shelf", count=2) for seed in range(2)])
    assert got.wrong == 0 and got.found >= 0.6 * got.copies > 5


def test_the_same_pack_in_an_unknown_flavour_or_size_is_rejected(spotter, monkeypatch):
    box = product(BOX)
    flavour = replace(box, flavour="mint", artwork=7, palette=(*box.palette[:2], (70, 184, 140), box.palette[3]))
    counts = []
    for pack in (box, flavour, replace(box, size=tuple(1.2 * side for side in box.size))):
        monkeypatch.setattr("minimarket.rig.sim.scenes.built_in", lambda _, pack=pack: build(pack))
        counts.append(len(find(spotter, minimarket.make_scene([BOX], 3, "shelf", count=1).data)))
    assert counts[0] >= 3 and counts[1:] == [0, 0]


def test_an_item_that_is_known_twice_is_listed_as_confused_and_not_guessed(run, table, tmp_path):
    capture(tmp_path / "new", "4006381333931", build(replace(product(BOX), amount="431 g")))
    twice = minimarket.train(tmp_path / "new", shutil.copytree(run, tmp_path / "run"))
    shares = {(pair["item"], pair["taken_for"]): pair["share"] for pair in twice.metrics.scores["confusions"]}
    assert shares["4006381333931", BOX] > 0.7
    assert codes(find(minimarket.load_run(twice.folder), table.data)) == sorted([JAR, CAN])


def with_proposals(monkeypatch, labels):
    given = Proposals(labels.astype(np.int16), np.append(0, np.ones(int(labels.max()))))
    monkeypatch.setattr(detector, "propose", lambda *_: given)


def test_the_pieces_of_a_copy_that_a_bar_crosses_are_joined(spotter, table, monkeypatch):
    frame, (mask, _) = table.data, truth(table, BOX)
    rows = np.indices(mask.shape)[0]
    bar = np.abs(rows - rows[mask].mean()) < 6
    crossed = Frame(
        np.where(bar[..., None], 90, frame.color).astype("u1"), np.where(bar, 0.3, frame.depth), frame.camera
    )
    with_proposals(monkeypatch, mask * ~bar * (1 + (rows > rows[mask].mean())))
    (box,) = find(spotter, crossed)
    assert iou(box.mask, mask & ~bar) > 0.85 and 0.6 < box.visible < 0.95 and not box.truncated


def test_touching_copies_that_were_proposed_as_one_are_parted(spotter, monkeypatch):
    shelf = minimarket.make_scene([BOX], 3, "shelf", count=1)
    labels = shelf.labels.reshape(shelf.data.depth.shape)
    whole = [one for one in shelf.items if not (labels == one)[[0, -1]].any() and not (labels == one)[:, [0, -1]].any()]
    pair = next((one, one + 1) for one in whole if one + 1 in whole)
    with_proposals(monkeypatch, np.isin(labels, pair))
    found = find(spotter, shelf.data)
    assert len(found) == 2 and all(max(iou(thing.mask, labels == one) for thing in found) > 0.8 for one in pair)


def test_a_copy_that_the_image_cuts_says_so(spotter, table):
    frame, middle = table.data, int(np.percentile(np.nonzero(truth(table, BOX)[0])[1], 70))
    cut = Frame(frame.color[:, :middle], frame.depth[:, :middle], frame.camera.cropped(0, 0, middle, len(frame.depth)))
    (box,) = find(spotter, cut, BOX)
    assert box.truncated and box.visible < 0.85


def test_items_and_a_least_score_narrow_the_answer(spotter, table):
    assert codes(find(spotter, table.data, [product(CAN).name, BOX])) == sorted([BOX, CAN])
    assert find(spotter, table.data, LOOK_ALIKE) == []
    found = find(spotter, table.data)
    assert find(spotter, table.data, min_score=(found[-1].score + found[-2].score) / 2) == found[:-1]


def test_arrays_mean_the_same_however_a_camera_library_gives_them(spotter, table):
    color, lens, millimetres = table.data.color, table.data.camera, np.rint(table.data.depth * 1000).astype(np.uint16)
    first = spotter.find(color, millimetres, (lens.fx, lens.fy, lens.cx, lens.cy))
    assert first and first == spotter.find(color, millimetres * np.float32(0.001), lens.matrix)
    assert first == spotter.find(np.dstack([color, color[..., 0]]), millimetres[..., None], lens, depth_scale=0.001)
    assert first == spotter.find(color[..., ::-1], millimetres, lens, channels="bgr")
    for wrong, cause in [
        ((color, millimetres * 1.0, lens), "depth_scale"),
        ((color, millimetres * 4, lens), "depth_scale.*by 0.2"),
        ((color, millimetres // 10, lens), "depth_scale.*by 10"),
        ((color[..., ::-1], millimetres, lens), "blue first"),
        ((color, millimetres[1:], lens), "Align"),
        ((color, millimetres, lens, 5410126116953), "quotes"),
    ]:
        with pytest.raises(MinimarketError, match=cause):
            spotter.find(*wrong)


def test_a_far_wall_has_nothing_on_it_and_the_result_says_that_it_is_out_of_range(spotter, table):
    result = spotter.label(Scene("wall", replace(table.data, depth=np.full_like(table.data.depth, 20))))
    assert result.things == [] and result.in_range == 0 < 0.5 < spotter.label(table).in_range


def test_a_distorted_frame_gives_the_same_poses(spotter, table):
    frame, ideal = table.data, table.data.camera
    lens = Pinhole(ideal.width, ideal.height, ideal.fx, ideal.fy, ideal.cx, ideal.cy, (0.3, 0.1, 0.002, 0, 0))
    places = ideal.project(lens.rays()).astype(np.float32)
    bent = Frame(cv2.remap(frame.color, places, None, 1), cv2.remap(frame.depth, places, None, 0), lens)
    straight = {thing.code: thing.box.centre for thing in find(spotter, frame)}
    assert {thing.code: pytest.approx(thing.box.centre, abs=0.003) for thing in find(spotter, bent)} == straight


@pytest.mark.parametrize("organised", [True, False])
def test_a_moved_cloud_is_labelled_and_posed_in_its_own_order_and_axes(spotter, table, organised):
    size, motion = table.data.depth.shape, np.eye(4)
    order = np.arange(len(table.cloud)) if organised else np.random.default_rng(0).permutation(len(table.cloud))
    motion[:3] = np.column_stack([Rotation.from_rotvec([2, -1, 0.5]).as_matrix(), (1, 1, 1)])
    cloud = table.cloud.select(order)
    result = spotter.label(
        Scene("moved", Cloud(moved(cloud.points, motion), cloud.colors, grid=size if organised else None))
    )
    assert codes(result.things) == KNOWN
    (box,), (mask, pose) = (thing for thing in result.things if thing.code == BOX), truth(table, BOX)
    assert iou(result.labels == box.label, mask.ravel()[order] & cloud.measured()) > 0.8
    assert pose_errors(box.placement.model, box.pose, motion @ pose)[1] < 0.005


@pytest.mark.parametrize(
    "points",
    [np.empty((0, 3)), np.full((99, 3), np.nan), np.ones((500, 3)), np.linspace([0, 0, 1], [1, 0, 1], 500)],
    ids=["empty", "holes", "one place", "a line"],
)
def test_a_cloud_that_shows_nothing_has_nothing_in_it(spotter, points):
    result = spotter.label(Scene("odd", Cloud(points.astype(np.float32), np.zeros(points.shape, np.uint8))))
    assert result.things == [] and len(result.labels) == len(points) and result.picture().ndim == 3


def test_a_pack_that_gives_no_depth_has_no_centre_and_is_placed_by_its_size(spotter, table):
    mask, pose = truth(table, BOX)
    (box,) = find(spotter, replace(table.data, depth=table.data.depth * ~mask), BOX)
    assert box.centre is None and pose_errors(box.placement.model, box.pose, pose)[1] < 0.02


def test_bare_views_are_verified_one_by_one_and_give_no_pose(groceries, run, tmp_path):
    for item in minimarket.open_dataset(groceries / BOX):
        for number, view in enumerate(item.views):
            write_pcd(tmp_path / "bare" / BOX / f"{number}.pcd", item.read(view))
    minimarket.train(tmp_path / "bare", copy := shutil.copytree(run, tmp_path / "run"), forget=[BOX])
    result = minimarket.load_run(copy).label(minimarket.make_scene([BOX], 3, "shelf", count=1))
    got = summarise([score_result(result, [BOX])]).instances
    assert got.found >= 10 and got.wrong == 0 and {(thing.pose, thing.box) for thing in result.things} == {(None, None)}


def test_corrected_scenes_unteach_a_wrong_detection_and_teach_a_missed_one(groceries, run, table, tmp_path):
    """The can is said to be no item, and the bottle to be the look-alike in a new pack."""
    items = {label: LOOK_ALIKE if code == BOTTLE else code for label, code in table.items.items() if code != CAN}
    write_scene(
        tmp_path / "scenes/a", replace(table, items=items, labels=table.labels * np.isin(table.labels, [*items]))
    )
    taught = minimarket.train(groceries, shutil.copytree(run, tmp_path / "run"), scenes=tmp_path / "scenes")
    before, after = {"copies": 3, "found": 2, "wrong": 1}, {"copies": 3, "found": 3, "wrong": 0}
    assert taught.metrics.scores["scenes"] == {"before": before, "after": after}
    found = find(minimarket.load_run(minimarket.train(groceries, taught.folder).folder), table.data)
    assert {thing.code: thing.pose is not None for thing in found} == {JAR: True, BOX: True, LOOK_ALIKE: False}


def test_real_frames_are_recognised_from_scans(real_data, run, tmp_path):
    with (real_data / "meshes/catalogue.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["name"] in ("cracker box", "sugar box", "potted meat can")]
    for row in rows:
        capture(tmp_path / "scans", row["code"], read_mesh(real_data / "meshes" / row["mesh"]))
    copy = shutil.copytree(run, tmp_path / "run")
    spotter = minimarket.load_run(minimarket.train(tmp_path / "scans", copy, recipe={"examples": 150}).folder)
    frames = [
        *real_data.glob("scenes/ycbv-*"),
        *real_data.glob("scenes/clutter-*"),
        *real_data.glob("scenes-none/osd*"),
    ]
    got = scores(spotter, map(minimarket.read_scene, frames))
    assert got.found >= 0.7 * got.copies > 7 and got.wrong == 0 and got.add_s_auc > 95
    with pytest.raises(MinimarketError, match="not aligned"):
        spotter.label(minimarket.read_scene(real_data / "mistakes/depth-not-aligned"))


def test_the_commands_segment_and_score_and_refuse_a_cloud_without_colour(cli, run, table, tmp_path):
    write_scene(tmp_path / "table", table)
    done = cli("segment", run, tmp_path / "table", "--out", tmp_path / "out", "--item", BOX, "--item", CAN)
    items = json.loads((tmp_path / "out/table.json").read_text())["items"]
    assert sorted(item["code"] for item in items) == sorted([BOX, CAN]) and "simulated" in done.stdout
    assert all(np.shape(item["pose"]) == (4, 4) and len(item["box"]["size"]) == 3 for item in items)
    got = json.loads(cli("evaluate", run, tmp_path / "table", "--json").stdout)["instances"]
    assert (got["found"], got["wrong"], got["posed"]) == (3, 0, 3) and got["add_s_auc"] > 95
    write_pcd(tmp_path / "grey.pcd", Cloud(table.cloud.points))
    assert "no colour" in cli("segment", run, tmp_path / "grey.pcd", "--out", tmp_path / "out", fails=True).stderr
    with pytest.raises(MinimarketError, match="--device is 'gpu'"):
        minimarket.load_run(run, "gpu")


def test_a_loaded_run_goes_on_while_its_files_are_overwritten_in_place(run, spotter, table, tmp_path):
    loaded = minimarket.load_run(copy := shutil.copytree(run, tmp_path / "run"))
    for file in copy.glob("*.*"):
        file.write_bytes(b"another run")
    assert loaded.label(table).things == spotter.label(table).things != []


def test_an_export_finds_without_torch_and_a_forked_child_can_use_it_and_let_it_go(run, spotter, table, tmp_path):
    write_scene(tmp_path / "table", table)
    assert not [file for file in minimarket.export_onnx(run, tmp_path / "robot") if file.name == "backbone.safetensors"]
    script = f"""
import gc, multiprocessing, sys, minimarket
spotter, scene = minimarket.load_run({str(tmp_path / "robot")!r}), minimarket.read_scene({str(tmp_path / "table")!r})
def things():
    global spotter
    found, spotter = spotter.label(scene).things, None
    gc.collect()
    return found
before = spotter.label(scene).things
assert sorted(thing.code for thing in before) == {KNOWN!r}
assert not {{"torch", "huggingface_hub", "open3d", "pyrealsense2"}} & set(sys.modules)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(things).get(120) == before"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(MinimarketError, match="--overwrite"):
        minimarket.export_onnx(run, tmp_path / "robot")


def test_a_recording_is_followed_frame_by_frame(cli, run, tmp_path):
    from tests.rig.test_live import record

    record(tmp_path / "bin.db3", 6)
    done = cli("segment", run, tmp_path / "bin.db3", "--out", tmp_path / "out", "--frames", 2, "--json")
    assert list(json.loads(done.stdout)["scenes"]) == ["bin-000000", "bin-000001"]
    assert len(list((tmp_path / "out").iterdir())) == 6
    record = json.loads((tmp_path / "out/bin-000001.json").read_text())
    assert record["frame"] == 1 and record["time"] > 0


def test_the_8_bit_backbone_agrees_with_torch_at_a_size_that_it_was_not_traced_at(run, table):
    image, chosen = table.data.color[None, 150:276, 200:368], np.arange(108)
    exact, quick = (
        one(image, chosen)[0] for one in (torch_backbone(run / "backbone.safetensors", "cpu"), open_backbone(run))
    )
    cosines = (exact * quick).sum(axis=1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(quick, axis=1)
    assert cosines.mean() > 0.95
