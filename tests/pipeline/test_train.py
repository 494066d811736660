import json
import shutil
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from safetensors.numpy import load_file

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.core.scene import Scene, write_scene
from minimarket.pipeline.points import trainer
from minimarket.pipeline.points.recipe import RECIPES, Schedule, read_recipe
from minimarket.pipeline.runs import RunRecord, open_run, training_run
from tests.pipeline.made_up import COLORS, GREEN, RED, TINY, jar_side, squares, write_authors_samples, write_dataset

BRIEF = TINY | {"epochs": 2, "samples": TINY["samples"] | {"per_epoch": 12, "validation": 4}}


def test_the_network_learns_the_target_and_the_run_says_how_it_was_judged(trained):
    facts = minimarket.info(trained.folder)
    assert facts["scores"]["iou"] > 0.85 and facts["scores"]["validation_split_by"] == "turntable step"
    assert facts["items"] == {RED: "Red jar"} and facts["finished"] and facts["simulated"]
    assert facts["settings"]["network"]["members"] == 6 and facts["settings"]["optimizer"]["name"] == "adam"


def test_a_dataset_with_a_composed_file_in_it_is_still_a_dataset(chunks, tmp_path, monkeypatch):
    monkeypatch.setattr("minimarket.pipeline.spotter.training.pipeline.train_spotter", lambda *_: "spotter")
    shop = write_dataset(tmp_path / "shop", steps=1)
    minimarket.compose(chunks, shop / "samples.h5", target=RED, samples=5)
    assert minimarket.train(shop, tmp_path / "run") == "spotter"


class Stop(Exception):
    pass


def test_an_interrupted_run_resumes_to_the_same_weights_and_one_curve(chunks, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def stop_late(task, done, total):
        if task == "Training" and done > 4:
            raise Stop

    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    whole = minimarket.train(chunks, tmp_path / "whole", target=RED, recipe=BRIEF)
    with pytest.raises(Stop):
        minimarket.train(chunks, tmp_path / "cut", target=RED, recipe=BRIEF, progress=stop_late)
    assert not open_run(tmp_path / "cut").record.finished
    seen = []
    cut = minimarket.train(chunks, tmp_path / "cut", target=RED, recipe=BRIEF, progress=lambda *at: seen.append(at[1]))
    assert min(seen) > 5
    first, second = (load_file(run.folder / trainer.CHECKPOINT) for run in (whole, cut))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    log = EventAccumulator(str(cut.folder / "tensorboard")).Reload()
    assert [event.step for event in log.Scalars("iou")] == [3, 6]


def test_a_finished_run_is_left_alone_until_it_is_given_more_epochs(chunks, tmp_path):
    def train(**options):
        return minimarket.train(chunks, tmp_path, target=RED, recipe=BRIEF, **options).metrics.scores

    assert train(epochs=1) == train(epochs=1, progress=lambda *_: pytest.fail("trained again"))
    assert train(epochs=2)["epochs"] == 2


def test_another_job_is_refused_unless_told_to_overwrite(chunks, trained, tmp_path):
    folder = Path(shutil.copytree(trained.folder, tmp_path / "run"))
    with pytest.raises(MinimarketError, match=r"differs in its items.*--overwrite"):
        minimarket.train(chunks, folder, target=GREEN, recipe=TINY)
    assert open_run(folder).record == trained.record
    (folder / "notes.txt").write_text("mine")
    assert minimarket.train(chunks, folder, target=GREEN, recipe=BRIEF, overwrite=True).metrics.scores["epochs"] == 2
    assert (folder / "notes.txt").exists()


def test_a_folder_of_other_files_and_a_run_in_use_are_refused(tmp_path):
    record = RunRecord(model="any", items={}, seed=0)
    with training_run(tmp_path / "run", record):
        for folder, message in ((tmp_path / "run", "another process"), (tmp_path, "is not a run")):
            with pytest.raises(MinimarketError, match=message), training_run(folder, record, overwrite=True):
                pass


def test_minutes_end_training_early_with_weights_to_use(chunks, tmp_path):
    run = minimarket.train(chunks, tmp_path, target=RED, recipe=BRIEF, epochs=10**6, minutes=0.002)
    assert run.record.finished and 0 < run.metrics.scores["epochs"] < 100
    assert minimarket.load_run(tmp_path).names == {RED: "Red jar"}


@pytest.mark.parametrize(("precision", "used"), [("auto", "bfloat16"), ("float16", "float16"), ("float32", "float32")])
def test_a_processor_with_bfloat16_trains_in_it_unless_the_recipe_says_otherwise(
    chunks, tmp_path, monkeypatch, precision, used
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    recipe = TINY | {"precision": precision, "batch_size": 1, "samples": {"points": 256, "aliens": 1, "per_epoch": 1}}
    recipe |= {"samples": recipe["samples"] | {"validation": 1}, "network": {"centres": [8, 4, 3, 2], "members": 2}}
    kinds = set()

    def note(module, _, out):
        if isinstance(module, torch.nn.Linear):
            kinds.add(out.dtype)

    with torch.nn.modules.module.register_module_forward_hook(note):
        for epochs in (1, 2):
            run = minimarket.train(chunks, tmp_path, target=RED, recipe=recipe, epochs=epochs)
        minimarket.load_run(tmp_path).label(Scene("jar", jar_side(np.random.default_rng(0), 20, COLORS[RED])))
    assert kinds == {getattr(torch, used)} and run.metrics.scores["number_type"] == used
    saved = load_file(tmp_path / trainer.CHECKPOINT)
    assert ("scaler/scale" in saved) == (used == "float16") and all(np.isfinite(own).all() for own in saved.values())


def test_later_batches_are_made_while_the_network_learns_from_this_one(chunks, tmp_path, monkeypatch):
    make, last_is_made = trainer._Trainer._batch, threading.Event()
    monkeypatch.setattr(
        trainer._Trainer, "_batch", lambda self, at: (make(self, at), at == 2 and last_is_made.set())[0]
    )
    monkeypatch.setattr(trainer.Learner, "learn", lambda *_: 1.0 if last_is_made.wait(60) else pytest.fail("it waited"))
    assert minimarket.train(chunks, tmp_path, target=RED, recipe=BRIEF, epochs=1).metrics.scores["epochs"] == 1


def test_it_trains_from_a_dataset_bare_folders_and_composed_files_of_both_kinds(dataset, chunks, tmp_path):
    cases = [
        (dataset, RED, "turntable step"),
        (write_dataset(tmp_path / "bare", bare=True), RED, "geometry"),
        (minimarket.compose(chunks, tmp_path / "set.h5", target=RED, samples=10).file, None, "turntable step"),
        (write_authors_samples(tmp_path)[0], RED, "the geometry of the target"),
    ]
    for number, (data, target, grouping) in enumerate(cases):
        run = minimarket.train(data, tmp_path / str(number), target=target, recipe=BRIEF, epochs=1)
        assert list(run.record.items) == [RED] and run.metrics.scores["validation_split_by"] == grouping
    with pytest.raises(MinimarketError, match="has no item"):
        minimarket.train(tmp_path / "set.h5", tmp_path / "wrong", target=GREEN, recipe=BRIEF)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "--target"),
        ({"target": "4006381333931"}, "has no item"),
        ({"model": "pointnet9"}, "no point network called"),
        ({"minutes": 0}, "--minutes"),
        ({"recipe": {"optimiser": {}}}, 'did you mean "optimizer"'),
        ({"recipe": {"network": {"radius": 1}}}, 'no setting "radius"'),
    ],
)
def test_bad_options_are_refused_before_a_folder_is_made(chunks, tmp_path, options, message):
    with pytest.raises(MinimarketError, match=message):
        minimarket.train(chunks, tmp_path / "run", **{"model": "pointnet2", "target": RED} | options)
    assert not list(tmp_path.iterdir())


def test_every_shipped_recipe_is_valid():
    files = list(RECIPES.glob("*.yaml"))
    assert "pointnet2" in {read_recipe(None, file, None).model for file in files}


def test_schedules_follow_their_definitions():
    cyclic, step, cosine = Schedule(name="cyclic"), Schedule(name="step"), Schedule(name="cosine")
    assert [cyclic.rate(0.01, at, 0, 0) for at in (0, 2000, 3000, 4000)] == pytest.approx([1e-4, 0.01, 0.00505, 1e-4])
    assert [step.rate(1, 0, epoch, 0) for epoch in (19, 20, 40)] == [1, 0.5, 0.25]
    assert [cosine.rate(1, 0, 0, done) for done in (0.05, 0.1, 0.55, 1)] == pytest.approx([0.5, 1, 0.5, 0])


def test_run_does_every_stage_from_one_file_and_then_skips_them(dataset, tmp_path):
    write_scene(tmp_path / "scenes/shelf", squares(RED, GREEN))
    (job := tmp_path / "job.yaml").write_text(
        f"dataset: {dataset}\nout: work\ntarget: 036000291452\nscenes: scenes\nchunk: {{points: 256}}\n"
        "compose: {samples: 10, aliens: 2}\n" + yaml.safe_dump({"train": {"recipe": BRIEF}})
    )

    def written():
        return {file: file.stat().st_mtime_ns for file in (tmp_path / "work").rglob("*.*") if file.name[0] != "."}

    first, before = minimarket.run_job(job), written()
    assert list(first.run.record.items.values()) == ["Blue jar"] and first.evaluation.absent == 1
    assert {"samples.h5", "evaluation.json", f"{RED}.h5"} <= {file.name for file in before}
    assert minimarket.run_job(job).evaluation == first.evaluation and written() == before
    (tmp_path / "work/samples.h5").write_text("Something else.")
    with pytest.raises(MinimarketError, match=r"samples\.h5: .*--overwrite"):
        minimarket.run_job(job)
    assert minimarket.run_job(job, overwrite=True).run.record.data == first.run.record.data


def test_run_follows_its_file_to_other_scenes_and_its_dataset_to_fewer_items(dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "items")
    write_scene(tmp_path / "monday/shelf", squares(RED))
    write_scene(tmp_path / "tuesday/shelf", squares(GREEN))

    def run(scenes, **options):
        job = {"dataset": "items", "out": "work", "target": RED, "scenes": scenes, "chunk": {"points": 256}}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job | {"train": {"recipe": BRIEF}}))
        return minimarket.run_job(tmp_path / "job.yaml", **options).evaluation

    assert (run("monday").present, run("tuesday").present) == (1, 0)
    minimarket.remove_item(tmp_path / "items", GREEN)
    mine = minimarket.compose(tmp_path / "work/chunks", tmp_path / "work/chunks/mine.h5", target=RED, samples=3).file
    run("monday", overwrite=True)
    assert not (tmp_path / f"work/chunks/{GREEN}.h5").exists() and mine.exists()


def test_a_composed_file_whose_labels_have_changed_is_other_training_data(chunks, tmp_path):
    file = minimarket.compose(chunks, tmp_path / "samples.h5", target=RED, samples=10, aliens=1).file
    minimarket.train(file, tmp_path / "run", recipe=BRIEF)
    shutil.copy(file, flipped := tmp_path / "flipped.h5")
    with h5py.File(flipped, "r+") as samples:
        samples["seg_labels"][:] = samples["seg_labels"][:][..., ::-1]
    with pytest.raises(MinimarketError, match="its training data"):
        minimarket.train(flipped, tmp_path / "run", recipe=BRIEF)


def test_a_mistyped_key_stops_run_before_any_work(cli, dataset, tmp_path):
    (tmp_path / "job.yaml").write_text(f"dataset: {dataset}\nout: work\ntarget: {RED}\ntrain: {{epoch: 3}}\n")
    assert 'unknown key "epoch" (did you mean "epochs"?)' in cli("run", tmp_path / "job.yaml", fails=True).stderr
    assert not (tmp_path / "work").exists()


def test_the_train_command_prints_one_json_document(cli, chunks, tmp_path):
    (tmp_path / "brief.yaml").write_text(yaml.safe_dump(BRIEF))
    words = ("--target", "red jar", "--recipe", tmp_path / "brief.yaml", "--epochs", 1, "--json")
    assert json.loads(cli("train", chunks, "--out", tmp_path / "run", *words).stdout)["scores"]["epochs"] == 1


def test_models_are_listed_with_their_sizes():
    sizes = {model["name"]: model["parameters"] for model in minimarket.list_models()}
    assert sizes["pointnet2"] == pytest.approx(966_754, rel=0.01)
