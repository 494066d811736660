import json
import re

import numpy as np
import pytest

import minimarket
from minimarket.pipeline.page import page, section, table
from minimarket.pipeline.points.colors import ColorClassifier
from minimarket.pipeline.points.sample import Sample


def test_the_demo_ends_in_one_self_contained_report_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    done = json.loads(cli("demo", "--out", tmp_path, "--model", "pointnet2", "--quick", "--json").stdout)
    report = (tmp_path / "report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", report) == [
        "The rig",
        "The views",
        "A sample",
        "Training",
        "Validation",
        "Scenes",
    ]
    assert set(re.findall(r'(?:src|href)="(.{11})', report)) == {"data:image/"}
    for scores in done["validation"].values():
        assert f"{scores['iou']:.3f}" in report and f"{scores['look_alike']:.1%}" in report
    assert len(list((tmp_path / "results/pointnet2").iterdir())) == 6

    tasks = set()
    minimarket.run_demo(tmp_path, model="pointnet2", quick=True, progress=lambda task, *_: tasks.add(task))
    assert "Segmenting scenes" in tasks and "Training" not in tasks


def test_the_demo_keeps_out_of_a_folder_with_a_users_dataset(tmp_path):
    (tmp_path / "dataset").mkdir()
    with pytest.raises(minimarket.MinimarketError, match="already has dataset"):
        minimarket.run_demo(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["dataset"]


def test_text_in_the_report_stays_text():
    name = '<b title="x">Salt & pepper'
    assert "<b " not in page(name, name, {name: name}, [section(name, name, table([name], [[name]]))])


def test_the_colour_classifier_takes_a_shared_colour_only_where_that_raises_iou():
    def takes_grey(alien_greys):
        colors = np.repeat([[1.0, 0, 0], [0.5, 0.5, 0.5], [0, 0, 1]], [100, 100 + alien_greys, 100], axis=0)
        sample = Sample(colors, colors, np.arange(len(colors)) < 200)
        return ColorClassifier([sample]).is_target(sample)[[0, 100, -1]].tolist()

    assert takes_grey(150) == [True, True, False] and takes_grey(250) == [True, False, False]
