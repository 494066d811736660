"""Two CPU processes under torchrun, on the loopback address."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.pipeline.points.trainer import CHECKPOINT
from tests.pipeline.made_up import RED
from tests.pipeline.under_torchrun import BRIEF


def torchrun(processes, *program, **environment):
    where = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}", *where, *program],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(chunks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    printed = torchrun(2, "-m", "tests.pipeline.under_torchrun", chunks, folder, CUDA_VISIBLE_DEVICES="")
    (folder / "printed").write_text(printed)
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    return [json.loads((folder / rank / "seen.json").read_text()) for rank in "01"]


def test_each_process_has_its_own_samples_and_all_have_the_same_weights(seen):
    assert sorted(seen[0]["samples"] + seen[1]["samples"]) == list(range(16)) and len(seen[0]["samples"]) == 8
    assert seen[0]["weights"] == seen[1]["weights"] and len(set(seen[0]["weights"])) == 4


def test_one_process_writes_and_prints_and_all_return_the_scores(folder, seen):
    assert sorted(file.name for file in (folder / "1").iterdir()) == ["brief.yaml", "seen.json"]
    assert json.loads((folder / "printed").read_text())["scores"] == seen[0]["whole"] == seen[1]["whole"]
    assert (seen[0]["whole"]["processes"], seen[0]["whole"]["epochs"]) == (2, 2)


def test_an_interrupted_team_resumes_to_the_same_weights(folder, seen):
    whole, cut = (load_file(folder / "0" / name / CHECKPOINT) for name in ("whole", "cut"))
    assert all(np.array_equal(whole[name], cut[name]) for name in whole)
    assert seen[1]["weights"][4:] == seen[1]["weights"][3:4]  # It took only the step that was left.


def test_a_time_limit_or_one_processs_empty_batch_leaves_none_waiting(seen):
    assert seen[0]["timed"] == seen[1]["timed"] and 0 < seen[0]["timed"]["epochs"] < 1000
    assert seen[1]["empty"]["epochs"] == 1


@pytest.mark.parametrize(
    ("case", "message"),
    [("refused", "differs in its seed"), ("unlike", "differ in their budget"), ("diverged", "diverged")],
)
def test_a_fault_that_one_process_meets_stops_them_all(seen, case, message):
    assert message in seen[0][case] and seen[0][case] == seen[1][case]


@pytest.mark.skipif(sys.platform != "linux", reason="Threads are listed from /proc.")
@pytest.mark.parametrize("rank", "01")
def test_the_teams_threads_end_before_python_does(folder, rank):
    threads = json.loads((folder / f"threads-{rank}").read_text())
    assert threads["working"] > 0 and threads["left"] == 0


def test_one_process_goes_on_from_a_run_of_two(chunks, folder):
    scores = minimarket.train(chunks, folder / "0/empty", target=RED, recipe=BRIEF).metrics.scores
    assert (scores["processes"], scores["epochs"]) == (1, 2)


def test_one_process_forms_a_group_too_and_learns_what_it_would_alone(chunks, tmp_path):
    # With a GPU, this is the test that reaches NCCL.
    (script := tmp_path / "one.py").write_text(
        "import minimarket, torch\n"
        f"minimarket.train({str(chunks)!r}, {str(tmp_path / 'group')!r}, target={RED!r}, recipe={BRIEF!r})\n"
        "print(torch.distributed.get_backend())"
    )
    assert ("nccl" if torch.cuda.is_available() else "gloo") in torchrun(1, script)
    minimarket.train(chunks, tmp_path / "alone", target=RED, recipe=BRIEF)
    group, alone = (load_file(tmp_path / name / CHECKPOINT) for name in ("group", "alone"))
    assert all(np.allclose(group[name], alone[name], atol=1e-4) for name in alone)


def test_what_runs_in_one_process_says_so_under_torchrun(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for work in (
        lambda: minimarket.train(dataset, tmp_path / "run"),
        lambda: minimarket.run_job(tmp_path / "job.yaml"),
    ):
        with pytest.raises(MinimarketError, match="runs in one process, and torchrun started 2"):
            work()
    assert not list(tmp_path.iterdir())
