from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from minimarket.core.alignment import refuse_unaligned
from minimarket.core.camera import Pinhole
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame, as_frame
from minimarket.core.scene import find_scenes, read_scene
from minimarket.rig.sim.products import catalogue
from minimarket.rig.sim.scenes import make_scene

COLOR, DEPTH = np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 700, np.uint16)
MATRIX = [40.0, 0, 31, 0, 41, 25, 0, 0, 1]
LENSES = {
    "plumb_bob": [0.1, -0.05, 0.002, 0.001, 0.01],
    "radtan": [-0.28, 0.07, 0.002, 0.001],
    "rational_polynomial": [0.54, -2.6, 0.0007, -0.0003, 1.5, 0.42, -2.4, 1.4],
    "": [0.1, -0.05, 0.002, 0.001, 0.01, 0.02, 0, 0, 0.004, -0.001, 0.003, 0.001, 0, 0],
    "equidistant": [-0.01, 0.04, -0.04, 0.007],
}


@pytest.mark.parametrize("model", LENSES)
@pytest.mark.parametrize("spell", [str.lower, str.upper], ids=["ROS 2", "ROS 1"])
def test_each_lens_of_a_camera_info_projects_as_opencv_does_and_its_rays_come_back_to_their_pixels(model, spell):
    info = SimpleNamespace(
        width=64, height=48, distortion_model=model, **{spell("k"): MATRIX, spell("d"): LENSES[model]}
    )
    lens = as_frame(COLOR, DEPTH, info).camera
    points = lens.rays().reshape(-1, 1, 3).astype(float)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    theirs = project(points, np.zeros(3), np.zeros(3), lens.matrix, np.array(LENSES[model]))[0]
    np.testing.assert_allclose(lens.project(points), theirs, atol=1e-6)
    np.testing.assert_allclose(theirs.reshape(48, 64, 2), np.dstack(np.meshgrid(range(64), range(48))), atol=0.01)


def test_a_camera_infos_binning_and_region_are_applied():
    region = {"x_offset": 100, "y_offset": 50, "width": 128, "height": 96}
    info = {"width": 640, "height": 480, "k": [600, 0, 319.5, 0, 600, 239.5, 0, 0, 1], "roi": region}
    lens = as_frame(COLOR, DEPTH, info | {"binning_x": 2, "binning_y": 2}).camera
    assert lens == Pinhole(64, 48, 300, 300, 109.5, 94.5)


@pytest.mark.parametrize(
    ("intrinsics", "cause"),
    [
        (Pinhole(64, 48, 0, 0, 32, 24), r"Give \(fx, fy, cx, cy\)"),
        (Pinhole(64, 48, np.nan, 60, 32, 24), r"Give \(fx, fy, cx, cy\)"),
        (SimpleNamespace(width=64, height=48, k=[0] * 9), r"Give \(fx, fy, cx, cy\)"),
        (Pinhole(64, 48, 60, 60, 32, 24, (np.nan,) * 5), "distortion"),
        (SimpleNamespace(width=64, height=48, k=MATRIX, d=[1], distortion_model="omni"), "omni"),
        ((1.93, 1.93, 32, 24), "in their pixels"),
        (Pinhole(64, 48, 1.93, 1.93, 32, 24), "in their pixels"),
    ],
)
def test_intrinsics_that_cannot_be_right_are_refused(intrinsics, cause):
    with pytest.raises(MinimarketError, match=cause):
        as_frame(COLOR, DEPTH, intrinsics)


@pytest.mark.parametrize(("width", "height"), [(640, 480), (1280, 720), (848, 480), (480, 640)])
def test_a_turned_camera_needs_turned_intrinsics(width, height):
    turned = np.zeros((width, height, 3), np.uint8), np.ones((width, height), np.float32)
    cx, cy = 0.48 * width, 0.51 * height
    for old in ((600, 600, cx, cy), Pinhole(width, height, 600, 600, cx, cy), Pinhole(height, width, 600, 600, cx, cy)):
        with pytest.raises(MinimarketError, match=r"(?i)turn the intrinsics"):
            as_frame(*turned, old)
    assert as_frame(*turned, (600, 600, height - 1 - cy, cx)).camera.cy == cx


@pytest.mark.parametrize(
    "depth", [np.full_like(DEPTH, 20_000), np.full(DEPTH.shape, 20.0), np.pad([[90.0]], (0, 63))[:48]]
)
def test_a_far_wall_or_a_stray_pixel_is_no_error(depth):
    assert as_frame(COLOR, depth, MATRIX).depth.max() == pytest.approx(90 if depth.max() == 90 else 20)


def test_the_largest_value_is_no_depth():
    assert not as_frame(COLOR, np.full_like(DEPTH, 65535), MATRIX).depth.any()


@pytest.mark.parametrize(
    ("depth", "scale"),
    [(DEPTH.astype(float), None), (DEPTH, 1), (DEPTH, -1), (DEPTH / 1000, 0.001), (COLOR[..., 0], None)],
)
def test_depth_that_no_camera_gives_is_refused(depth, scale):
    with pytest.raises(MinimarketError, match=r"depth_scale|16 bits"):
        as_frame(COLOR, depth, MATRIX, scale)


def from_its_own_lens(frame, zoom, baseline):
    """The depth as a lens beside the colour's, with another field of view, would have given it."""
    lens, points = frame.camera, frame.cloud().without_holes().points - (baseline, 0, 0)
    own = Pinhole(lens.width, lens.height, lens.fx / zoom, lens.fy / zoom, lens.cx + 3, lens.cy - 2)
    depth = np.full(frame.depth.shape, np.inf, np.float32)
    for nudge in (-0.25, 0.25):
        columns, rows = np.rint(own.project(points) + nudge).astype(int).T
        seen = (columns >= 0) & (columns < lens.width) & (rows >= 0) & (rows < lens.height)
        np.minimum.at(depth, (rows[seen], columns[seen]), points[seen, 2])
    return Frame(frame.color, np.nan_to_num(depth, posinf=0), lens)


@pytest.mark.parametrize(("seed", "kind"), [(0, "table"), (3, "shelf")])
def test_depth_that_is_not_aligned_is_refused(seed, kind):
    frame = make_scene([product.code for product in catalogue(6)], seed, kind).data
    refuse_unaligned(frame)
    refuse_unaligned(
        Frame(np.full_like(frame.color, 9), frame.depth, frame.camera)
    )  # In the dark there is no evidence.
    for zoom, baseline in ((1.6, 0.015), (1.35, -0.015), (0.9, 0.025)):
        with pytest.raises(MinimarketError, match="not aligned"):
            refuse_unaligned(from_its_own_lens(frame, zoom, baseline))


def test_no_real_frame_is_refused_but_the_spoilt_ones(real_data):
    for path in find_scenes(real_data / name for name in ("scenes", "scenes-none", "hope/scenes")):
        refuse_unaligned(read_scene(path).data)
    with pytest.raises(MinimarketError, match="not aligned"):
        refuse_unaligned(read_scene(real_data / "mistakes/depth-not-aligned").data)
    with pytest.raises(MinimarketError, match="Turn the intrinsics"):
        read_scene(real_data / "mistakes/turned-old-intrinsics")
