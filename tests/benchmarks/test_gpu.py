import sys

import pytest

from benchmarks.gpu import __main__ as command
from minimarket.models.ops import tiled


def printed(capsys, monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["gpu", "--device", "cpu", "--chunk", "8", "pointnet2", *words])
    with pytest.raises(SystemExit) as ended:
        command.main()
    return ended.value.code, capsys.readouterr().out


def test_on_the_cpu_it_checks_and_times_a_network(capsys, monkeypatch):
    failed, text = printed(capsys, monkeypatch)
    assert not failed and text.count("| `pointnet2` |") == 3 and "| `nearest` | 0 | 0 |" in text


def test_a_wrong_operator_fails_its_rows_and_the_others_go_on(capsys, monkeypatch):
    nearest = tiled.nearest
    monkeypatch.setattr(tiled, "nearest", lambda among, queries, k: nearest(among, queries, k + 1)[:, 1:])
    failed, text = printed(capsys, monkeypatch, "--minutes", "0")
    assert failed and "| `ball` | 0 | 0 |" in text and "out of time" in text
    assert "FAILED" in next(line for line in text.splitlines() if line.startswith("| `nearest` |"))
