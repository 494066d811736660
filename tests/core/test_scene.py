import json
from itertools import permutations

import numpy as np
import pyrealsense2 as rs
import pytest

import minimarket
from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame, as_frame
from minimarket.core.scene import Scene, find_scenes, read_scene, write_scene


@pytest.fixture
def written(tmp_path):
    rng = np.random.default_rng(0)
    depth = rng.integers(300, 2000, (24, 32)).astype(np.float32) / 1000
    depth[0, 1] = 0
    frame = Frame(rng.integers(0, 256, (24, 32, 3), np.uint8), depth, Pinhole(32, 24, 30, 31, 15, 12))
    scene = Scene("one", frame, rng.integers(0, 300, 24 * 32), {1: "0036000291452"})
    write_scene(tmp_path / "one", scene)
    return tmp_path / "one", scene


def test_a_scene_comes_back_as_written(written):
    folder, scene = written
    assert find_scenes([folder.parent]) == [folder]
    back = read_scene(folder)
    np.testing.assert_allclose(back.cloud.points, scene.cloud.points, atol=1e-6)
    np.testing.assert_array_equal(back.cloud.colors, scene.cloud.colors)
    np.testing.assert_array_equal(back.labels, scene.labels)
    assert back.items == scene.items and np.isnan(back.cloud.points[1]).all()


def test_a_depth_scale_given_as_units_per_metre_is_caught(written):
    file = written[0] / "scene.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"depth_scale": 1000}))
    with pytest.raises(MinimarketError, match="depth_scale"):
        read_scene(written[0])


def blank(width, height):
    return np.zeros((height, width, 3), np.uint8), np.ones((height, width), np.float32)


@pytest.mark.parametrize(("meant", "size"), list(permutations([(640, 360), (640, 480), (848, 480), (1280, 720)], 2)))
def test_intrinsics_of_another_resolution_are_refused(meant, size):
    numbers = 600, 600, meant[0] / 2 - 8, meant[1] / 2 + 8
    assert as_frame(*blank(*meant), numbers).camera == Pinhole(*meant, *numbers)
    with pytest.raises(MinimarketError, match=f"seem to be for about .* are {size[0]}×{size[1]}"):
        as_frame(*blank(*size), numbers)


@pytest.mark.parametrize(("left", "top", "width", "height"), [(0, 0, 500, 480), (40, 0, 640, 480), (200, 0, 600, 400)])
def test_most_crops_need_only_their_four_numbers(left, top, width, height):
    lens = Pinhole(848, 480, 600, 600, 424, 240).cropped(left, top, width, height)
    assert as_frame(*blank(width, height), lens.matrix).camera == lens


def test_a_crop_that_looks_like_another_resolution_is_read_once_it_states_its_size(tmp_path):
    lens = Pinhole(200, 100, 600, 600, 320, 240)
    write_scene(tmp_path, Scene("corner", Frame(*blank(200, 100), lens)))
    assert read_scene(tmp_path).data.camera == lens
    record = json.loads((tmp_path / "scene.json").read_text())
    for size, cause in (({"width": None, "height": None}, "add `width`"), ({"width": 640}, "are for 640×100")):
        (tmp_path / "scene.json").write_text(json.dumps(record | size))
        with pytest.raises(MinimarketError, match=cause):
            read_scene(tmp_path)


def realsense(model, coeffs=(-0.0555, 0.0665, -0.0008, 0.0006, -0.0214)):
    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 128, 72, 64, 65, 63, 36
    lens.model, lens.coeffs = getattr(rs.distortion, model), list(coeffs)
    return lens


@pytest.mark.parametrize("model", ["brown_conrady", "inverse_brown_conrady", "modified_brown_conrady"])
def test_a_realsense_frame_gives_the_sdks_points_before_and_after_it_is_saved(tmp_path, model):
    steps = np.random.default_rng(0).integers(2000, 9000, (72, 128), np.uint16)
    frame = as_frame(blank(128, 72)[0], steps, lens := realsense(model), depth_scale=0.0001)
    points = frame.cloud().points
    assert rs.rs2_project_point_to_pixel(lens, points[127].tolist()) == pytest.approx([127, 0], abs=0.01)
    write_scene(tmp_path, Scene("bin", frame))
    np.testing.assert_array_equal(read_scene(tmp_path).cloud.points, points)


def test_a_fisheyes_coefficients_are_not_taken_for_browns(tmp_path):
    frame = as_frame(*blank(128, 72), lens := realsense("kannala_brandt4", (-0.01, 0.04, -0.04, 0.007, 0)))
    write_scene(tmp_path, Scene("bin", frame))
    corner = read_scene(tmp_path).cloud.points[127]
    assert rs.rs2_project_point_to_pixel(lens, corner.tolist()) == pytest.approx([127, 0], abs=0.01)
    with pytest.raises(MinimarketError, match="ftheta"):
        as_frame(*blank(128, 72), realsense("ftheta"))


@pytest.mark.parametrize("key", ["coeffs", "Distortion", "dist_coeffs", "D", "ignored"])
def test_a_key_that_was_meant_to_count_is_refused_and_a_note_is_not(written, key):
    record = json.loads((file := written[0] / "scene.json").read_text()) | {"camera": "D435", "distance": 2}
    file.write_text(json.dumps(record | {key: [0, 0, 0, 0, 0]}))
    assert read_scene(written[0]).data.camera == written[1].data.camera
    file.write_text(json.dumps(record | {key: [1, 0, 0, 0, 0]}))
    with pytest.raises(MinimarketError, match=f'unknown key "{key}"'):
        read_scene(written[0])


def test_a_scene_is_replaced_only_when_asked_and_then_whole_and_restorably(written):
    folder, scene = written
    other = Scene("one", Frame(*blank(32, 24), scene.data.camera))
    with pytest.raises(MinimarketError, match="already exists"):
        write_scene(folder, other)
    write_scene(folder, other, overwrite=True)
    assert read_scene(folder).labels is None and not read_scene(folder).data.color.any()
    np.testing.assert_array_equal(read_scene(minimarket.restore_previous(folder)).labels, scene.labels)


def test_a_cut_off_picture_is_named(written):
    file = written[0] / "depth.png"
    file.write_bytes(file.read_bytes()[:400])
    with pytest.raises(MinimarketError, match=r"depth\.png: is cut off"):
        read_scene(written[0])
