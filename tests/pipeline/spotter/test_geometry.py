"""Reconstruction, rendering and registration, which need no network."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import minimarket
from minimarket.core.camera import Pinhole, moved
from minimarket.pipeline.spotter.registration import icp, ransac
from minimarket.pipeline.spotter.surface import render
from minimarket.pipeline.spotter.training.surfaces import item_surfaces
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import product
from tests.pipeline.spotter.conftest import BOX, CAN, capture
from tests.rig.capture.small import distances

seeds = st.integers(0, 2**32 - 1)


def surface_of(dataset, code):
    return item_surfaces(minimarket.open_dataset(dataset / code)[0], 64, (0,))


@pytest.fixture(scope="module")
def box(groceries):
    return surface_of(groceries, BOX)


def random_pose(rng):
    pose = np.eye(4)
    pose[:3] = np.column_stack([Rotation.random(rng=rng).as_matrix(), rng.normal((0, 0, 0.8), 0.03)])
    return pose


def test_a_fused_surface_lies_on_the_item_and_knows_its_symmetries(box, groceries):
    (surface,), shape = box
    assert np.sqrt(np.mean(distances(built_in(BOX), surface.points[surface.colors[:, 3] > 0]) ** 2)) < 0.002
    assert not surface.colors[surface.normals[:, 2] < -0.9, 3].any()
    assert 4 <= len(shape.symmetries) <= 8 and len(surface_of(groceries, CAN)[1].symmetries) >= 48


def test_a_rendering_covers_what_the_items_corners_do(box):
    (surface,), pose, camera = box[0], random_pose(np.random.default_rng(0)), Pinhole(300, 300, 600, 600, 150, 150)
    corners = camera.project(moved(built_in(BOX).vertices, pose))
    pixels = np.argwhere(render(surface, pose, camera).depth > 0)[:, ::-1]
    assert [*pixels.min(axis=0), *pixels.max(axis=0)] == pytest.approx(
        [*corners.min(axis=0), *corners.max(axis=0)], abs=4
    )


@settings(max_examples=20)
@given(seeds)
def test_ransac_finds_the_pose_among_mostly_wrong_matches(seed):
    rng = np.random.default_rng(seed)
    pose, guesses = random_pose(rng), rng.uniform(-0.08, 0.08, (50, 4, 3)).astype(np.float32)
    seen = moved(guesses[np.arange(50), rng.integers(4, size=50)], pose)
    assert ransac(guesses, seen, np.ones((50, 4), np.float32), 0.004, 2)[0] == pytest.approx(pose, abs=0.08)


@settings(max_examples=20)
@given(seed=seeds)
def test_icp_brings_a_near_pose_onto_the_points(box, seed):
    rng, coarse = np.random.default_rng(seed), box[0][0].coarse
    pose, start = random_pose(rng), np.eye(4)
    points = moved(coarse.points, pose)
    seen = points[np.einsum("ni,ni->n", coarse.normals @ pose[:3, :3].T, points) < -0.1][::2].copy()
    start[:3] = np.column_stack([Rotation.from_rotvec(rng.normal(0, 0.05, 3)).as_matrix(), rng.normal(0, 0.003, 3)])
    fitted = icp(coarse.points, coarse.normals, seen, pose @ start, 0.006)
    assert distances(built_in(BOX), moved(seen, np.linalg.inv(fitted))).mean() < 0.0025


@pytest.mark.parametrize("code", [BOX, CAN])
def test_a_second_resting_pose_is_registered_and_gives_the_underside(code, tmp_path):
    thing, turn = built_in(code), Rotation.from_euler("xz", [180, 40], degrees=True).as_matrix().astype(np.float32)
    vertices = thing.vertices @ turn.T + np.float32([0.01, 0, product(code).size[2]])
    capture(tmp_path, code)
    capture(tmp_path, code, replace(thing, vertices=vertices, normals=thing.normals @ turn.T), pose=2)
    (surface,), _ = surface_of(tmp_path, code)
    assert surface.colors[surface.normals[:, 2] < -0.9, 3].mean() > 0.8 * 255
    assert distances(thing, surface.points).mean() < 0.002


def test_a_resting_pose_that_does_not_fit_is_kept_view_by_view(tmp_path):
    capture(tmp_path, BOX)
    capture(tmp_path, BOX, built_in(CAN), pose=2)
    surfaces, shape = surface_of(tmp_path, BOX)
    assert len(surfaces) == 13 and sorted(shape.size) == pytest.approx(sorted(product(BOX).size), abs=0.008)
