import json
import shutil

import numpy as np
import pytest

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.core.pictures import write_picture
from minimarket.pipeline.runs import open_run
from minimarket.pipeline.spotter.catalogue import read_manifest
from minimarket.pipeline.spotter.training import pretrained
from minimarket.pipeline.spotter.training.recipe import BACKBONE, PARAMETERS
from minimarket.pipeline.spotter.training.segmenter import load_segmenter
from tests.pipeline.spotter.conftest import BALLS, LEAST, PLUM, write_balls

CODE = "5410126116953"


class Stop(Exception):
    pass


def stopping_at(stage, share=0):
    def progress(task, done, total):
        if task == stage and done / total >= share:
            raise Stop

    return progress


@pytest.fixture
def copy(ball_run, tmp_path):
    return shutil.copytree(ball_run, tmp_path / "run")


def known(run):
    assert open_run(run).record.items == minimarket.load_run(run).recogniser.catalogue.names
    return sorted(open_run(run).record.items)


def test_one_more_item_is_studied_alone_and_the_run_is_as_it_was_until_then(copy, tmp_path):
    written = {file: file.stat().st_mtime_ns for file in (*copy.glob("*.safetensors"), *copy.glob("*.onnx"))}
    plum = write_balls(tmp_path / "new", PLUM)
    with pytest.raises(Stop):
        minimarket.train(plum, copy, progress=stopping_at("Telling the items apart"))
    assert known(copy) == sorted(BALLS) and open_run(copy).record.finished
    changes = minimarket.train(plum, copy).metrics.scores["changes"]
    assert changes == {"added": ["plum"], "replaced": [], "dropped": [], "not_in_the_data": sorted(BALLS)}
    assert known(copy) == [*sorted(BALLS), "plum"]
    assert written == {file: file.stat().st_mtime_ns for file in written}
    minimarket.train(plum, copy, progress=lambda *_: pytest.fail("trained again"))


def test_an_item_with_a_new_code_and_new_views_is_known_by_that_code_alone_and_stays_the_target(copy, balls, tmp_path):
    dataset = shutil.copytree(balls, tmp_path / "balls")
    minimarket.train(dataset, copy, target="cherry")
    minimarket.rename_item(dataset, "cherry", code=CODE)
    item = next(item for item in minimarket.open_dataset(dataset) if item.key == CODE)
    item.record.views = item.views[1:]
    item.save()
    assert minimarket.train(dataset, copy).metrics.scores["changes"]["dropped"] == ["cherry"]
    assert known(copy) == [CODE, "big lime", "lime"] and list(minimarket.load_run(copy).names) == [CODE]


def test_an_item_is_forgotten_once_it_is_removed_or_named_and_not_for_being_elsewhere(copy, balls, tmp_path):
    dataset = shutil.copytree(balls, tmp_path / "balls")
    with pytest.raises(MinimarketError, match="still has lime"):
        minimarket.train(dataset, copy, forget=["lime"])
    minimarket.remove_item(dataset, "cherry")
    shutil.rmtree(dataset / "lime")
    changes = minimarket.train(dataset, copy).metrics.scores["changes"]
    assert (changes["dropped"], changes["not_in_the_data"]) == (["cherry"], ["lime"])
    minimarket.train(dataset, copy, forget=["Lime"])
    assert known(copy) == ["big lime"] and len(list(copy.glob("gallery-*"))) == 1


@pytest.mark.parametrize("lost", ["gallery-*", "segmenter-*", "backbone.onnx", "projection.*"])
def test_a_run_that_has_lost_a_file_does_not_load_and_training_mends_it(copy, balls, lost):
    next(copy.glob(lost)).unlink()
    with pytest.raises(MinimarketError, match="Copy the whole run"):
        minimarket.load_run(copy)
    minimarket.train(balls, copy)
    assert known(copy) == sorted(BALLS)


def test_a_run_does_not_go_on_without_an_item_that_it_has_lost(copy, tmp_path):
    (copy / read_manifest(copy).items[1].gallery).write_bytes(b"cut off")
    with pytest.raises(MinimarketError, match="lost its file of cherry"):
        minimarket.train(write_balls(tmp_path / "new", PLUM), copy)


def test_another_datasets_product_does_not_replace_one_with_its_code(copy, tmp_path):
    for dataset, balls in (("a", PLUM), ("b", {"pear": ((200, 200, 50), 0.05)})):
        minimarket.rename_item(write_balls(tmp_path / dataset, balls), next(iter(balls)), code=CODE)
    minimarket.train(tmp_path / "a", copy)
    with pytest.raises(MinimarketError, match=f"knows {CODE} as 'plum', from the dataset a.*'pear'"):
        minimarket.train(tmp_path / "b", copy)
    assert minimarket.train(tmp_path / "b", copy, forget=[CODE]).record.items[CODE] == "pear"


def test_an_item_that_another_training_adds_meanwhile_is_kept(copy, tmp_path, monkeypatch):
    from minimarket.pipeline.spotter.training import pipeline

    def meanwhile(*arguments, read=pipeline.read_recipe, **options):
        monkeypatch.undo()
        minimarket.train(write_balls(tmp_path / "a", PLUM), copy)
        return read(*arguments, **options)

    monkeypatch.setattr(pipeline, "read_recipe", meanwhile)
    minimarket.train(write_balls(tmp_path / "b", {"pear": ((200, 200, 50), 0.05)}), copy)
    assert known(copy) == [*sorted(BALLS), "pear", "plum"]


def test_a_stopped_training_resumes_and_reports_only_its_target(balls, backbone, tmp_path):
    options = {"backbone": backbone, "recipe": LEAST, "target": "Big_Lime"}
    with pytest.raises(Stop):
        minimarket.train(balls, tmp_path, **options, progress=stopping_at("Studying the items", 0.6))
    with pytest.raises(MinimarketError, match="unfinished"):
        minimarket.load_run(tmp_path)
    written = {file: file.stat().st_mtime_ns for file in tmp_path.glob("gallery-*")}
    minimarket.train(balls, tmp_path, **options)
    assert len(written) == 2 and written == {file: file.stat().st_mtime_ns for file in written}
    assert list(minimarket.load_run(tmp_path).names) == ["big lime"]


def test_items_that_a_limit_on_time_cut_short_are_studied_in_full_by_the_next_training(copy, balls):
    minimarket.train(balls, copy, recipe={"examples": 61}, minutes=1e-6)
    assert [entry.effort[1] for entry in read_manifest(copy).items] == [61, 60, 60]
    assert minimarket.train(balls, copy).metrics.scores["changes"]["replaced"] == ["cherry", "lime"]


def test_backgrounds_tune_the_segmenter_once_and_their_path_is_not_kept(copy, balls, tmp_path):
    write_picture(tmp_path / "secret lab/bench.png", np.zeros((9, 9, 3), np.uint8))
    minimarket.train(balls, copy, backgrounds=tmp_path / "secret lab", recipe={"scenes": 8, "epochs": 1})
    tuned = load_segmenter(copy / read_manifest(copy).segmenter)
    assert not tuned.color.weight.equal(load_segmenter().color.weight)
    assert "secret" not in (copy / "run.json").read_text() + (copy / "spotter.json").read_text()
    minimarket.train(balls, copy, progress=lambda *_: pytest.fail("tuned again"))


def test_a_backbone_that_cannot_be_had_is_named_and_the_old_run_is_kept(cli, copy, balls, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    message = cli("train", balls, "--out", copy, "--overwrite", fails=True).stderr
    assert "offline" in message and "--backbone" in message
    assert minimarket.load_run(copy).names


def test_a_run_of_a_later_layout_says_to_upgrade(copy):
    manifest = json.loads((copy / "spotter.json").read_text())
    (copy / "spotter.json").write_text(json.dumps(manifest | {"layout": 3}))
    with pytest.raises(MinimarketError, match="Upgrade"):
        minimarket.load_run(copy)


def test_the_listed_parameter_count_is_the_default_models():
    published = pretrained.read_backbone(pretrained.find_backbone(BACKBONE))[1].values()
    assert sum(weights.numel() for weights in (*published, *load_segmenter().parameters())) == PARAMETERS


def test_the_default_backbone_is_fetched_at_one_revision(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file, revision: f"{name}/{revision}/{file}")
    assert pretrained.find_backbone(BACKBONE).parent.name == "ed25f3a31f01632728cabb09d1542f84ab7b0056"
