"""Items, runs and scenes are replaced by one swap, which loses nothing wherever it is stopped."""

import itertools
import shutil

import pytest

import minimarket
from minimarket import MinimarketError
from minimarket.core.replace import set_aside, staging
from minimarket.dataset.item import open_item
from minimarket.dataset.schema import stance_folder
from minimarket.pipeline.runs import RunRecord, open_run, training_run
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.world import World
from tests.pipeline.made_up import GREEN, RED, squares, write_item
from tests.rig.capture.small import record, small_config
from tests.stopping import killed_at_rename


def each_kill(start, work, first=1):
    """Copies of `start` as a kill at each of `work`'s renames leaves them."""
    for number in itertools.count(first):
        folder = shutil.copytree(start, start.with_name(f"killed {number}"), symlinks=True)
        if not killed_at_rename(number, lambda: work(folder)):  # noqa: B023
            assert number > first + 2
            return
        yield folder


def capture(dataset, seed, **options):
    world = World(small_config(cameras=1, steps=1, levels=(1.0,)), built_in(RED), seed)
    return record(world, dataset, **options)[0].item


def checksums(dataset):
    (item,) = minimarket.open_dataset(dataset)
    return [view.checksum for view in item.views]


@pytest.mark.parametrize("pose", [1, 2])
def test_a_killed_overwrite_leaves_the_old_views_or_the_new_and_the_old_can_be_restored(tmp_path, pose):
    for each in range(1, pose + 1):
        capture(tmp_path / "shop", each, pose=each)
    old, seen = checksums(tmp_path / "shop"), set()
    for shop in each_kill(tmp_path / "shop", lambda shop: capture(shop, 9, pose=pose, overwrite=True), first=6):
        checked = minimarket.check(shop)
        assert (checked.items, checked.findings, [*shop.glob("*.partial"), *shop.glob(f"{RED}/*.partial")]) == (
            1,
            [],
            [],
        )
        seen.add(undone := checksums(shop) == old)
        assert len(checked.leftovers) == undone
        if undone:
            capture(shop, 9, pose=pose, overwrite=True)
        assert checksums(shop)[-1] != old[-1] and not minimarket.check(shop).leftovers
        minimarket.restore_pose(shop, RED, 2) if pose == 2 else minimarket.restore_item(shop, RED, swap=True)
        assert checksums(shop) == old and not minimarket.check(shop).findings
    assert seen == {True, False}


def test_a_stopped_overwrite_follows_its_item_to_a_new_code(tmp_path):
    capture(tmp_path, 1)
    assert killed_at_rename(4, lambda: capture(tmp_path, 2, overwrite=True))
    minimarket.rename_item(tmp_path, RED, code=GREEN)
    assert [leftover.item for leftover in minimarket.check(tmp_path).leftovers] == [f".{GREEN}.new"]
    assert capture(tmp_path, 2, code=GREEN, overwrite=True).record.former_codes == [RED]
    assert not minimarket.check(tmp_path).leftovers


def test_a_swap_that_is_killed_between_its_moves_and_run_again_brings_back_what_was_asked_for(tmp_path):
    old = checksums(write_item(tmp_path / "shop" / RED, RED, steps=1))
    minimarket.import_data(write_item(tmp_path / "new" / RED, RED, steps=2), tmp_path / "shop", on_conflict="replace")
    assert killed_at_rename(2, lambda: minimarket.restore_item(tmp_path / "shop", RED, swap=True))
    minimarket.restore_item(tmp_path / "shop", RED, swap=True)
    assert checksums(tmp_path / "shop") == old
    assert [removed.item.views for removed in minimarket.removed_items(tmp_path / "shop")] == [4]


def train(folder, seed, finish=True):
    with training_run(folder, RunRecord(model="pointnet", items={}, seed=seed), overwrite=True) as run:
        resumed = (run.folder / "weights.safetensors").exists()
        (run.folder / "weights.safetensors").write_text(str(seed))
        if not finish:
            raise MinimarketError("a picture is cut off")
        run.finish({})
    assert run.folder == folder
    return resumed


def version(folder):
    record = open_run(folder).record
    assert record.finished and (folder / "weights.safetensors").read_text() == str(record.seed)
    return record.seed


def test_a_run_works_until_its_replacement_is_finished_and_can_then_be_restored(tmp_path, cli):
    train(run := tmp_path / "run", 1)
    (run / "notes.txt").write_text("mine")
    for seed in (2, 3):
        with pytest.raises(MinimarketError, match="cut off"):
            train(run, seed, finish=False)
        assert version(run) == 1
    assert train(run, 3) and version(run) == 3
    cli("restore", run)
    assert version(run) == 1 and (run / "notes.txt").read_text() == "mine"
    assert version(minimarket.restore_previous(run)) == 3


def test_a_run_that_is_being_replaced_takes_no_other_trainer(tmp_path):
    train(run := tmp_path / "run", 1)
    with training_run(run, RunRecord(model="pointnet", items={}, seed=2), overwrite=True):
        for overwrite in (False, True):
            with (
                pytest.raises(MinimarketError, match="another process"),
                training_run(run, open_run(run).record, overwrite),
            ):
                pass


def test_a_killed_replacement_leaves_the_old_run_or_the_new(tmp_path):
    train(tmp_path / "runs/run", 1)
    versions = [version(runs / "run") for runs in each_kill(tmp_path / "runs", lambda runs: train(runs / "run", 2))]
    assert versions == [1] * (len(versions) - 1) + [2]


def test_a_killed_replacement_leaves_the_old_scene_or_the_new(tmp_path):
    def replace(scenes):
        minimarket.write_scene(scenes / "a", squares(GREEN), overwrite=True)

    minimarket.write_scene(tmp_path / "scenes/a", squares(RED))
    codes = []
    for scenes in each_kill(tmp_path / "scenes", replace):
        assert minimarket.info(scenes)["scenes"] == ["a"]
        codes.append(minimarket.read_scene(scenes / "a").items[1])
    assert codes == [RED] * (len(codes) - 1) + [GREEN]


def test_a_capture_does_not_record_beside_somebodys_clouds(tmp_path):
    write_item(tmp_path / RED / "cam1", RED, steps=1, bare=True)
    with pytest.raises(MinimarketError, match="clouds in its subfolders"):
        capture(tmp_path, 1, overwrite=True)
    assert [path.name for path in (tmp_path / RED).iterdir()] == ["cam1"]


def test_simulated_and_real_items_share_a_dataset_only_when_asked(tmp_path):
    (real := open_item(write_item(tmp_path / "real" / GREEN, GREEN, steps=1))).record.simulated = False
    real.save()
    capture(tmp_path / "trial", 1)
    for command in (
        lambda: capture(tmp_path / "real", 1),
        lambda: minimarket.import_data(tmp_path / "trial", tmp_path / "real"),
        lambda: minimarket.import_data(tmp_path / "real", tmp_path / "trial"),
    ):
        with pytest.raises(MinimarketError, match="--mix-simulated"):
            command()
    assert [len(minimarket.list_items(tmp_path / name)) for name in ("real", "trial")] == [1, 1]
    capture(tmp_path / "real", 1, mix_simulated=True)
    assert [listed.simulated for listed in minimarket.list_items(tmp_path / "real")] == [False, True]


@pytest.mark.parametrize("pose", [1, 2])
def test_restoring_passes_over_the_steps_of_a_capture_that_had_to_start_again(tmp_path, pose):
    for each in range(1, pose + 1):
        capture(tmp_path, each, pose=each)
    old, home = checksums(tmp_path), stance_folder(tmp_path / RED, pose)
    capture(tmp_path, 9, pose=pose, overwrite=True)
    (steps := open_item(shutil.copytree(home, staging(home)))).record.complete = False
    steps.save()
    set_aside(steps.folder, home)
    minimarket.restore_pose(tmp_path, RED, 2) if pose == 2 else minimarket.restore_item(tmp_path, RED, swap=True)
    assert checksums(tmp_path) == old


def test_a_capture_does_not_replace_another_item_in_a_folder_of_its_name(tmp_path):
    capture(tmp_path, 1)
    assert killed_at_rename(3, lambda: minimarket.rename_item(tmp_path, RED, code=GREEN))
    with pytest.raises(MinimarketError, match=f"holds item {GREEN}"):
        capture(tmp_path, 2, overwrite=True)
