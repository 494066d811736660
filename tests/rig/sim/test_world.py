import numpy as np
import pytest

from minimarket.core.camera import moved
from minimarket.rig.calibrated import record_empty_table
from minimarket.rig.config import Placement, read_rig
from minimarket.rig.sim.products import catalogue
from minimarket.rig.sim.scenes import make_scene
from minimarket.rig.sim.things import board
from minimarket.rig.sim.twins import move_time
from minimarket.rig.sim.world import World

CODES = [product.code for product in catalogue(7)]


@pytest.mark.parametrize(("camera", "shape", "millimetres"), [("raised", (720, 1280), 0.57), ("top", (480, 848), 1.35)])
def test_each_model_has_its_resolution_and_its_noise_at_60_cm(camera, shape, millimetres):
    empty = record_empty_table([World(read_rig("sim"), seed=seed).snapshot(camera, level=1) for seed in range(4)])
    assert empty.depth.shape == shape and 1000 * empty.noise * 0.6**2 == pytest.approx(millimetres, rel=0.12)


def test_a_d415_sees_nothing_nearer_than_45_cm():
    near = Placement(elevation=40, distance=0.4, aim=0).pose
    depth = World(read_rig("sim"), poses={"front": near}).snapshot("front").depth
    assert (depth == 0).mean() > 0.3 and 445 < depth[depth > 0].min() < 455


def test_a_picture_on_the_table_shows_where_it_lies_in_its_own_colours():
    colors = np.array([[(220, 30, 30), (30, 200, 30)], [(30, 30, 210), (128, 128, 128)]], np.uint8)
    world = World(read_rig("sim"), board(colors.repeat(64, 0).repeat(64, 1), 0.2, 0.1))
    snapshot = world.snapshot("top", degrees=90, level=1)
    quarters = np.array([[(-0.025, -0.05, 0), (-0.025, 0.05, 0)], [(0.025, -0.05, 0), (0.025, 0.05, 0)]])
    seen = moved(quarters, snapshot.optics.color_from_depth @ np.linalg.inv(world.poses["top"]))
    columns, rows = np.rint(snapshot.optics.color.project(seen)).astype(int).transpose(2, 0, 1)
    assert np.abs(snapshot.color[rows, columns].astype(int) - colors).max() < 9


def test_a_step_of_the_papers_plan_takes_the_table_400_ms():
    assert move_time(7.2, speed=60, acceleration=180) == pytest.approx(0.4)


@pytest.mark.parametrize("kind", ["table", "shelf"])
def test_a_scene_follows_from_its_seed_and_labels_each_copy(kind):
    scene, again, other = (make_scene(CODES, seed, kind, (240, 180), count=9) for seed in (1, 1, 2))
    assert np.array_equal(scene.data.color, again.data.color) and np.array_equal(scene.data.depth, again.data.depth)
    assert not np.array_equal(scene.labels, other.labels)
    assert set(np.unique(scene.labels)) == {0, *scene.items} and len(scene.items) > len(set(scene.items.values()))
    diagonals = {product.code: np.linalg.norm(product.size) for product in catalogue(7)}
    for label, code in scene.items.items():
        points = scene.cloud.select(scene.labels == label).without_holes().points
        assert not len(points) or np.ptp(points, axis=0).max() < diagonals[code] + 0.02


def test_an_unlabelled_item_is_there_all_the_same():
    known, unknown = (make_scene(CODES, 3, size=(160, 120), always=CODES[2:3], unlabelled=u) for u in ([], CODES[2:3]))
    assert np.array_equal(known.data.color, unknown.data.color)
    assert set(known.items.values()) - set(unknown.items.values()) == {CODES[2]}
