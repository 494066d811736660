from concurrent.futures import wait

import numpy as np
import pytest

import minimarket
from minimarket.core.camera import spin
from minimarket.core.errors import MinimarketError
from minimarket.dataset.check import check
from minimarket.dataset.item import open_item
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.capture.events import Restarted, Resumed, Retaking, Saved
from minimarket.rig.capture.recorder import Recorder
from minimarket.rig.config import TableConfig
from minimarket.rig.sim.faults import Fault
from minimarket.rig.sim.groceries import build, built_in
from minimarket.rig.sim.products import PAPER_DISTRACTOR, catalogue
from minimarket.rig.sim.things import WHITE, box_sides, joined, sheet
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, distances, fused, record, small_config
from tests.rig.capture.trials import trial


@pytest.fixture
def world():
    return World(small_config(), built_in(CODE))


def kinds(events):
    return [type(event) for event in events if not isinstance(event, Saved)]


def interrupt(world):
    raise KeyboardInterrupt


def half_done(world, dataset, **options):
    with pytest.raises(KeyboardInterrupt):
        record(world, dataset, [Fault("table", 3, interrupt)], **options)
    assert world.level == 0


def checksums(item):
    return {view.checksum for view in item.views}


def test_progress_counts_step_by_step_even_when_filing_is_ahead_of_it(tmp_path, world, monkeypatch):
    spoiled = Recorder._spoiled

    def after_all_filing(recorder, leave):
        wait([filed for _, filed in recorder._filing])
        return spoiled(recorder, leave)

    monkeypatch.setattr(Recorder, "_spoiled", after_all_filing)
    assert [event.views for event in record(world, tmp_path)[1]] == list(range(0, 25, 4))


@pytest.mark.parametrize(("index", "turned"), [(0, 0), (0, 133.3), (2, 181), (3, 47), (4, 290.5), (6, 95)])
def test_a_stopped_capture_finds_the_angle_again_and_keeps_its_views(tmp_path, index, turned):
    thing = build(catalogue(7)[index])
    world = World(small_config(), thing)
    half_done(world, tmp_path)
    kept = checksums(open_item(tmp_path / CODE))
    world.degrees += turned
    done, events = record(world, tmp_path)
    assert kinds(events) == [Resumed] and kept and kept < checksums(done.item) and len(done.item.views) == 24
    assert np.quantile(distances(thing, fused(done.item)), 0.99) < 0.002


def test_the_look_alike_put_down_between_two_runs_starts_the_item_again(world, tmp_path):
    half_done(world, tmp_path)
    kept = checksums(open_item(tmp_path / CODE))
    world.item = built_in(PAPER_DISTRACTOR)
    done, events = record(world, tmp_path)
    assert kinds(events) == [Restarted] and kept.isdisjoint(checksums(done.item))


def test_an_item_that_looks_the_same_from_two_sides_starts_again(world, tmp_path):
    world.item = joined([sheet(side, (0, 0, 1, 1), (200, 40, 40)) for side in box_sides(0.08, 0.05, 0.1)], WHITE)
    half_done(world, tmp_path)
    assert kinds(record(world, tmp_path)[1]) == [Restarted]


def test_resuming_takes_a_damaged_view_again(world, tmp_path):
    half_done(world, tmp_path)
    (tmp_path / CODE / "a_s001_l0.pcd").write_bytes(b"")
    record(world, tmp_path)
    assert check(tmp_path).findings == []


def test_resuming_with_other_steps_is_refused_and_loses_nothing(world, tmp_path):
    half_done(world, tmp_path)
    kept, other = checksums(open_item(tmp_path / CODE)), World(small_config(steps=2), world.item)
    with pytest.raises(MinimarketError, match="steps: 6"):
        record(other, tmp_path)
    assert checksums(open_item(tmp_path / CODE)) == kept
    assert record(other, tmp_path, overwrite=True)[0].verdict.views == 8 and check(tmp_path).findings == []


@pytest.mark.parametrize(
    "fault", [*(Fault("b", 7, kind) for kind in ("drop", "stale", "lag", "blank", "glare")), Fault("light", 7, "stall")]
)
def test_a_spoiled_frame_is_taken_again(world, tmp_path, fault):
    done, events = record(world, tmp_path, [fault])
    assert [event.step for event in events if isinstance(event, Retaking)] == [2] and done.verdict.flagged == 0


def test_a_camera_that_stays_unplugged_stops_the_capture_with_its_views_kept(world, tmp_path):
    with pytest.raises(MinimarketError, match=r'(?s)"b" is not connected.*views are saved'):
        record(world, tmp_path, [Fault("b", 8, "unplug", lasts=1000)])
    assert kinds(record(world, tmp_path)[1]) == [Resumed]


def test_a_light_that_does_not_dim_stops_the_capture(world, tmp_path):
    def stuck(world):
        world.level = 1.0

    with pytest.raises(MinimarketError, match="dimmer"):
        record(world, tmp_path, [Fault("light", 0, stuck, 1000), Fault("light", 0, "stall", 1000)])
    assert open_item(tmp_path / CODE).views == []


def test_a_slip_of_3_mm_starts_the_item_again_and_endless_slipping_stops(world, tmp_path):
    def slip(world):
        world.item_pose[0, 3] += 0.003

    assert kinds(record(world, tmp_path / "once", [Fault("table", 2, slip)])[1]) == [Restarted]
    with pytest.raises(MinimarketError, match="Fix it to the table"):
        record(world, tmp_path / "always", [Fault("table", call, slip) for call in range(2, 99, 4)])


@pytest.mark.parametrize("motion", ["pan", "tilt", "roll", "push"])
def test_a_knocked_camera_is_named_before_anything_is_saved(world, tmp_path, motion):
    calibration, knock = world.calibration(), np.eye(4)
    if motion == "push":
        knock[2, 3] = 0.008
    else:
        order = {"pan": [1, 2, 0, 3], "tilt": [2, 0, 1, 3], "roll": [0, 1, 2, 3]}[motion]
        knock = spin(2 if motion == "roll" else 0.6)[order][:, order]
    world.poses["b"] = world.poses["b"] @ knock
    with pytest.raises(MinimarketError, match=r'moved camera "b".*minimarket calibrate'):
        record(world, tmp_path, calibration=calibration)
    assert not (tmp_path / CODE).exists()


def test_an_empty_table_is_refused(world, tmp_path):
    world.item = None
    with pytest.raises(MinimarketError, match="no camera sees an item"):
        record(world, tmp_path)


def test_a_hand_turned_table_may_miss_its_marks_a_little(tmp_path):
    def miss(world):
        world.degrees += 2.5

    config = small_config().model_copy(update={"table": TableConfig(driver="hand", radius=0.12)})
    assert kinds(record(World(config, built_in(CODE)), tmp_path, [Fault("table", 5, miss)])[1]) == []


def test_overwriting_keeps_the_old_item_until_the_new_one_is_whole(world, tmp_path):
    old = checksums(record(world, tmp_path, name="Jar")[0].item)
    with pytest.raises(MinimarketError, match="--overwrite"):
        record(world, tmp_path)
    half_done(world, tmp_path, overwrite=True)
    assert checksums(open_item(tmp_path / CODE)) == old and check(tmp_path).findings == []
    done, events = record(world, tmp_path, overwrite=True)
    assert kinds(events) == [Resumed] and done.item.name == "Jar"
    assert old.isdisjoint(checksums(open_item(tmp_path / CODE))) and check(tmp_path).findings == []
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {CODE, ".removed"}
    minimarket.restore_item(tmp_path, CODE, swap=True)
    assert checksums(open_item(tmp_path / CODE)) == old and check(tmp_path).findings == []


def test_an_item_in_a_renamed_folder_is_not_captured_twice(world, tmp_path):
    record(world, tmp_path)[0].item.folder.rename(tmp_path / "jar")
    with pytest.raises(MinimarketError, match="jar: is already captured"):
        record(world, tmp_path)


def test_two_captures_cannot_take_one_item(world, tmp_path):
    def second(_):
        with pytest.raises(MinimarketError, match="another command is recording"):
            record(World(world.config, world.item), tmp_path)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record(world, tmp_path, [Fault("table", 1, second)])


def test_two_captures_cannot_take_one_rig(tmp_path):
    table = TableConfig(driver="grbl", port=str(tmp_path / "port"), radius=0.12)
    world = World(small_config().model_copy(update={"table": table}), built_in(CODE))
    with simulated_rig(world), pytest.raises(MinimarketError, match="in use"):
        record_item(CODE, tmp_path, simulated_rig(world), world.calibration())


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_seeded_faults_and_kills_leave_no_view_lost_doubled_stale_or_misfiled(tmp_path, seed):
    assert trial(seed, tmp_path).wrong == []


def test_a_hand_turned_tables_angles_are_measured_from_the_views(tmp_path):
    config = small_config(steps=8, levels=(1.0,)).model_copy(update={"table": TableConfig(driver="hand", radius=0.12)})
    rig = simulated_rig(world := World(config, built_in(code := catalogue(3)[2].code)))
    misses, turn_to = [0, 3.5, -3, 1, 3, -3.5, -2, 2.5], rig.table.turn_to
    rig.table.turn_to = lambda degrees: turn_to(degrees + misses[round(degrees / 45) % 8])
    for view in record_item(code, tmp_path, rig, world.calibration()).item.views:
        error = np.array(view.pose) @ np.linalg.inv(
            spin(-45 * view.step - misses[view.step]) @ world.poses[view.camera]
        )
        assert abs(np.degrees(np.arcsin(error[1, 0]))) < 1 and 0 <= view.angle_error < 1


def test_saved_steps_that_cannot_be_resumed_are_kept(world, tmp_path):
    half_done(world, tmp_path)
    saved = checksums(open_item(tmp_path / CODE))
    assert kinds(record(World(world.config, built_in(PAPER_DISTRACTOR)), tmp_path)[1]) == [Restarted]
    (folder,) = (tmp_path / ".removed").glob(f"*/{CODE}")
    assert saved and checksums(open_item(folder)) == saved
    assert [finding.kind for finding in check(folder).findings] == ["unfinished"]


def test_a_drivers_own_options_are_not_recorded(world, tmp_path):
    light = world.config.light.model_copy(update={"options": {"password": "SECRET"}})
    record(World(world.config.model_copy(update={"light": light}), world.item), tmp_path)
    assert "SECRET" not in (tmp_path / CODE / "item.json").read_text()
