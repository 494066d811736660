import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import minimarket
from minimarket.core.camera import Pinhole
from minimarket.core.estimate_camera import find_viewpoint
from minimarket.core.reproject import framed, seen_through
from tests.pipeline.spotter.conftest import BALLS, PLUM, photograph


@pytest.fixture(scope="module")
def table():
    places = [("cherry", -0.17, 0.08), ("cherry", -0.04, 0.1), ("lime", 0.13, 0.1), ("big lime", 0.1, -0.1)]
    return photograph([(*(BALLS | PLUM)[name], x, y) for name, x, y in (*places, ("plum", -0.13, -0.09))])


def scrambled(points, seed):
    """The points shuffled and rigidly moved, and the motion."""
    rng = np.random.default_rng(seed)
    turn, shift = Rotation.random(rng=rng), rng.normal(size=3)
    return (turn.apply(rng.permutation(points)) + shift).astype(np.float32), turn, shift


@pytest.mark.parametrize("seed", range(4))
def test_the_camera_of_a_moved_scene_is_found(table, seed):
    points, _, shift = scrambled(table[0].cloud().points, seed)
    found = find_viewpoint(points)
    assert np.linalg.norm(found.pose[:3, 3] - shift) < 0.08
    assert found.focal == pytest.approx(table[0].camera.fx, rel=0.15)


def test_the_order_of_the_points_changes_nothing(table):
    points = scrambled(table[0].cloud().points, 0)[0]
    np.testing.assert_array_equal(find_viewpoint(points).pose, find_viewpoint(points[::-1]).pose)


@pytest.mark.parametrize("axes", [(1, 1, 1), (1, -1, -1)], ids=["the camera's", "the RealSense Viewer's"])
def test_a_cloud_in_a_cameras_axes_keeps_them(table, axes):
    np.testing.assert_array_equal(find_viewpoint(table[0].cloud().points * np.float32(axes)).pose, np.diag([*axes, 1]))


def test_an_organised_cloud_gives_back_its_intrinsics(table):
    lens, true = framed(table[0].cloud()).frame.camera, table[0].camera
    assert (lens.fx, lens.fy, lens.cx, lens.cy) == pytest.approx((true.fx, true.fy, true.cx, true.cy), abs=0.1)


def test_points_go_back_to_their_own_pixels_through_a_lens_that_distorts():
    lens = Pinhole(160, 120, 100, 100, 80, 60, (-0.06, 0.07, 0.001, 0, -0.02))
    frame, pixels = seen_through(0.6 * lens.rays().reshape(-1, 3), None, lens)
    assert np.array_equal(pixels, np.arange(160 * 120)) and np.allclose(frame.depth, 0.6)


def test_real_views_are_faced_from_the_side_that_their_camera_saw(real_data):
    (item,) = minimarket.open_dataset(real_data / "views")
    for seed, view in enumerate(item.views):
        original = item.read(view).points
        points, turn, _ = scrambled(original, seed)
        sight = turn.apply(original.mean(axis=0) / np.linalg.norm(original.mean(axis=0)))
        assert find_viewpoint(points, one_item=True).pose[:3, 2] @ sight > np.cos(np.radians(12)), view.file


def test_the_pile_from_the_papers_rig_is_seen_without_overlap(real_data):
    seen = framed(minimarket.read_scene(real_data / "scenes-unlabelled/minimarket-pile.pcd").cloud)
    assert (seen.pixels >= 0).mean() > 0.99 and len(np.unique(seen.pixels)) > 0.55 * len(seen.pixels)


def test_a_cloud_that_is_fused_from_several_sides_is_refused():
    front = photograph([((200, 30, 40), 0.08, 0, 0)], table=False)[0].cloud().without_holes()
    centred = front.points - (0, -0.048, 0.636)
    sides = [Rotation.from_euler("y", degrees, degrees=True).apply(centred) for degrees in (0, 120, 240)]
    with pytest.raises(minimarket.MinimarketError, match="not one camera's view"):
        framed(minimarket.Cloud(np.concatenate(sides).astype(np.float32), np.tile(front.colors, (3, 1))))
