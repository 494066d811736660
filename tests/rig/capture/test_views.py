from dataclasses import replace

import cv2
import numpy as np
import pytest

from minimarket.core.camera import moved, spin
from minimarket.core.pictures import read_color, read_values
from minimarket.rig.config import Plan, read_rig
from minimarket.rig.sim import sensor
from minimarket.rig.sim.groceries import build, built_in
from minimarket.rig.sim.products import catalogue
from minimarket.rig.sim.things import WHITE, Finish, board, box_sides, joined, sheet
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, distances, fused, record, small_config


def plain_box(size, color, finish=Finish.MATTE):
    return joined([sheet(side, (0, 0, 1, 1), color, finish) for side in box_sides(*size)], WHITE)


def papers_rig(steps=2):
    return read_rig("sim").model_copy(update={"plan": Plan(steps=steps, levels=(1.0,))})


def test_views_moved_by_their_poses_lie_on_the_mesh_with_no_table(tmp_path):
    thing = build(catalogue(3)[2])
    done, _ = record(World(papers_rig(steps=3), thing), tmp_path)
    off = distances(thing, fused(done.item))
    assert np.sqrt(np.mean(off**2)) < 0.0012 and off.max() < 0.009
    assert done.verdict.flagged == 0 and done.verdict.depth_share > 0.9
    assert read_color(done.contact_sheet).shape[0] > 8 * 100


def test_a_15_mm_sachet_shows_in_every_view(tmp_path):
    sachet = board(np.full((4, 4, 3), (200, 40, 40), np.uint8), 0.09, 0.06, thickness=0.015)
    done, _ = record(World(papers_rig(), sachet), tmp_path)
    assert min(view.points for view in done.item.views) > 500 and done.verdict.flagged == 0
    assert distances(sachet, fused(done.item)).max() < 0.009


def test_a_350_mm_bottle_is_whole_in_every_view(tmp_path):
    bottle = build(replace(catalogue(5)[4], size=(0.09, 0.09, 0.35)))
    done, _ = record(World(papers_rig(), bottle), tmp_path)
    assert done.verdict.flagged == 0
    assert all(fused(done.item, [view])[:, 2].max() > 0.345 for view in done.item.views)


def test_points_have_the_items_colour_up_to_their_edge_and_follow_the_light(tmp_path):
    color = np.array([200, 90, 30])
    done, _ = record(World(small_config(), plain_box((0.08, 0.05, 0.1), tuple(color))), tmp_path)
    for view in done.item.views:
        expected = color * 0.94 * sensor.brightness(view.level)
        assert (np.abs(done.item.read(view).colors - expected).max(axis=1) < 24).mean() > 0.985


@pytest.mark.parametrize("finish", Finish)
def test_the_mask_covers_the_item_with_or_without_depth(tmp_path, finish):
    thing = built_in(CODE) if finish == Finish.MATTE else build(next(p for p in catalogue(80) if p.finish == finish))
    world = World(papers_rig(), thing)
    done, _ = record(world, tmp_path)
    assert (done.verdict.depth_share < 0.5) == (finish != Finish.MATTE) == ("sparse" in done.verdict.flags)
    overlaps = []
    for view in done.item.views:
        picture, lens = view.picture, world.optics[view.camera].color
        to_picture = np.array(picture.from_view) @ np.linalg.inv(view.pose)
        truth, mask = np.zeros((2, lens.height, lens.width), np.uint8)
        for corners in np.rint(16 * lens.project(moved(thing.vertices, to_picture))).astype(np.int32)[thing.faces]:
            cv2.fillConvexPoly(truth, corners, 255, shift=4)
        left, top = round(lens.cx - picture.camera.cx), round(lens.cy - picture.camera.cy)
        mask[top : top + picture.camera.height, left : left + picture.camera.width] = read_values(
            done.item.folder / picture.mask
        )
        overlaps.append(np.count_nonzero(truth & mask) / np.count_nonzero(truth | mask))
    assert np.mean(overlaps) > (0.96 if finish == Finish.MATTE else 0.88)


def test_an_item_over_the_tables_edge_is_flagged_clipped(tmp_path):
    world = World(small_config(), built_in(CODE))
    world.item_pose = spin(20)
    world.item_pose[0, 3] = 0.1
    assert record(world, tmp_path)[0].verdict.flags["clipped"] > 12


def test_a_washed_out_or_black_picture_is_flagged(tmp_path, monkeypatch):
    config, brightness = small_config(steps=2), sensor.brightness
    dark = record(World(config, plain_box((0.08, 0.05, 0.1), (15, 15, 15))), tmp_path / "dark")[0]
    assert {view.level for view in dark.item.views if "underexposed" in view.flags} == {0.4}
    monkeypatch.setattr(sensor, "brightness", lambda level: 1.35 * brightness(level))
    bright = record(World(config, built_in(CODE)), tmp_path / "bright")[0]
    assert {view.level for view in bright.item.views if "overexposed" in view.flags} == {1.0}
