import shutil

import h5py
import numpy as np
import pytest

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.dataset.item import open_item
from minimarket.rig.capture import capturing
from minimarket.rig.capture.events import Saved
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.things import put_down
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, record, small_config


def world(pose, seed=0):
    made = World(small_config(cameras=1, steps=4), built_in(CODE), seed)
    made.item_pose = put_down(made.item, pose)
    return made


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    return record(world(1), tmp_path_factory.mktemp("standing"))[0].item.folder.parent


@pytest.fixture
def dataset(standing, tmp_path):
    return shutil.copytree(standing, tmp_path / "shop")


def test_another_pose_adds_views_that_are_never_mixed_with_the_first(dataset, tmp_path):
    before = open_item(dataset / CODE).views
    item = record(world(2), dataset, pose=2)[0].item
    assert open_item(item.folder).views[:8] == before and [view.stance for view in item.views[8:]] == [2] * 8
    assert minimarket.check(dataset).findings == []
    heights = [minimarket.fused_cloud(item, pose=pose).points[:, 2].max() for pose in (1, 2)]
    assert heights == pytest.approx(built_in(CODE).size[[2, 1]], abs=0.004)
    with h5py.File(minimarket.chunk(dataset, tmp_path / "chunks", points=256)[0].file) as file:
        assert len(np.unique(file["group"])) == 8


def test_retaking_a_pose_replaces_that_pose_alone(dataset):
    first = record(world(2), dataset, pose=2)[0].item.views
    with pytest.raises(MinimarketError, match="--pose 3"):
        record(world(2), dataset, pose=2)
    second = record(world(2, seed=1), dataset, pose=2, overwrite=True)[0].item.views
    assert second[:8] == first[:8] and len(second) == 16 and second[8] != first[8]
    assert minimarket.check(dataset).findings == []


def test_a_stopped_pose_leaves_the_item_usable_and_can_be_finished(dataset):
    def stop(event):
        if isinstance(event, Saved) and event.views:
            raise KeyboardInterrupt

    lying = world(2)
    with pytest.raises(KeyboardInterrupt):
        capturing.record_item(CODE, dataset, simulated_rig(lying), lying.calibration(), pose=2, listen=stop)
    assert [(each.state, each.views) for each in minimarket.list_items(dataset)] == [("complete", 8)]
    (finding,) = minimarket.check(dataset).findings
    assert finding.kind == "unfinished" and "--pose 2" in finding.repair
    assert len(record(lying, dataset, pose=2)[0].item.views) == 16


def test_a_kill_just_before_the_views_are_listed_loses_none(dataset):
    before = (dataset / CODE / "item.json").read_bytes()
    views = record(world(2), dataset, pose=2)[0].item.views
    (dataset / CODE / "item.json").write_bytes(before)
    with pytest.raises(MinimarketError, match="already captured"):
        record(world(2), dataset, pose=2)
    assert open_item(dataset / CODE).views == views


def test_a_pose_needs_a_finished_item_of_the_same_kind(dataset, tmp_path):
    with pytest.raises(MinimarketError, match="without --pose first"):
        record(world(2), tmp_path / "empty", pose=2)
    item = open_item(dataset / CODE)
    item.record.simulated = False
    item.save()
    with pytest.raises(MinimarketError, match="views are real"):
        record(world(2), dataset, pose=2)
