"""What a point network's run records, and where and on what it is scored."""

import json
import shutil
from importlib.metadata import version

import pytest
import torch
from typer.testing import CliRunner

import minimarket
from minimarket.cli import app
from minimarket.core.errors import MinimarketError
from minimarket.remedies import explained
from tests.pipeline.made_up import GREEN, RED, TINY, write_authors_samples


def test_a_run_records_its_versions_and_marks_the_scores_that_chose_its_epoch(trained):
    facts = minimarket.info(trained.folder)
    assert facts["versions"] == {"minimarket": version("minimarket"), "torch": version("torch")}
    assert "chose the run's epoch" in facts["scores"]["optimistic"]


def test_a_finished_run_keeps_the_versions_that_trained_it(trained, chunks, tmp_path):
    record = (folder := shutil.copytree(trained.folder, tmp_path / "run")) / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"versions": {"torch": "2.11"}}))
    assert minimarket.train(chunks, folder, target=RED, recipe=TINY, epochs=6).record.versions == {"torch": "2.11"}


def test_evaluate_scores_every_sample_of_another_file_and_refuses_another_targets(trained, chunks, tmp_path):
    for target in (RED, GREEN):
        minimarket.compose(chunks, tmp_path / f"{target}.h5", target=target, samples=10, aliens=2)
    printed = CliRunner().invoke(app, ["evaluate", str(trained.folder), str(tmp_path / f"{RED}.h5"), "--json"]).stdout
    scores = json.loads(printed)
    assert (scores["samples"], scores["optimistic"]) == (10, None) and scores["iou"] > 0.7
    with pytest.raises(MinimarketError, match=r"Green jar, which .* never learnt"):
        minimarket.evaluate_samples(trained.folder, tmp_path / f"{GREEN}.h5")


def test_on_its_own_file_a_run_gets_its_validation_scores_and_they_are_marked(tmp_path):
    file, _ = write_authors_samples(tmp_path)
    run = minimarket.train(file, tmp_path / "run", recipe=TINY, epochs=2)
    scores, then = minimarket.evaluate_samples(run.folder, file), run.metrics.scores
    assert (scores.samples, scores.mean_iou) == (then["validation_samples"], pytest.approx(then["mean_iou"]))
    assert scores.optimistic == then["optimistic"] and "aliens" in scores.optimistic


@pytest.mark.parametrize(("device", "message"), [("gpu", "Give cpu, cuda"), ("cuda:99", "torch finds no")])
def test_a_device_that_is_mistyped_or_missing_is_refused(trained, device, message):
    with pytest.raises(MinimarketError, match=f"--device.*{message}"):
        minimarket.load_run(trained.folder, device=device)


def test_the_cpu_is_used_when_asked_for_though_there_is_a_gpu(trained, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert next(minimarket.load_run(trained.folder, device="cpu").network.parameters()).is_cpu


def test_a_full_memory_names_its_remedy():
    with pytest.raises(RuntimeError) as on_the_host:
        torch.empty(1 << 58)
    assert "not enough memory" in explained(on_the_host.value) and explained(RuntimeError("shapes differ")) is None
    for error in (torch.OutOfMemoryError("Tried to allocate 2 GiB"), RuntimeError("CUDA error: out of memory")):
        assert "GPU" in explained(error) and "batch_size" in explained(error)
