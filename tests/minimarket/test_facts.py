import json

import numpy as np
import pytest

import minimarket
from minimarket.core.cloud import Cloud
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import write_scene
from tests.pipeline.made_up import RED, squares, write_dataset, write_item


def test_files_from_other_programs_give_the_expected_figures(real_data):
    expected = json.loads((real_data / "pcd/expected.json").read_text())
    assert len(expected) > 20
    for name, figures in expected.items():
        facts = minimarket.info(real_data / "pcd" / name)
        for key, tolerance in (("points", 0), ("centroid", 1e-5), ("mean_color", 0.01)):
            assert facts[key] == pytest.approx(figures[key], abs=tolerance), (name, key)


def test_a_clouds_figures_are_of_its_finite_points_as_stored(cli, tmp_path):
    points = np.array([[0, 0, 0], [100, 200, 300], [np.nan, 0, 0]], np.float32)
    write_pcd(tmp_path / "a.pcd", Cloud(points, np.array([[10, 20, 30], [20, 30, 40], [255] * 3], np.uint8)))
    facts = json.loads(cli("info", tmp_path / "a.pcd", "--json").stdout)
    assert (facts["points"], facts["centroid"], facts["mean_color"]) == (2, [50, 100, 150], [15, 25, 35])


def test_each_kind_of_folder_is_recognised(cli, tmp_path):
    data = write_dataset(tmp_path / "data")
    minimarket.chunk(data, tmp_path / "chunks", points=256)
    write_scene(tmp_path / "scene", squares(RED))
    for path, expected in {
        data: {"kind": "dataset", "views": 30},
        data / RED: {"kind": "item", "code": RED, "steps": 5, "levels": 2, "points": 6000},
        write_item(tmp_path / "bare", RED, bare=True): {"kind": "item", "code": None, "points": 6000},
        tmp_path / f"chunks/{RED}.h5": {"kind": "chunks", "chunks": 30, "points": 256, "groups": 5},
        tmp_path / "chunks": {"kind": "chunk folder"},
        tmp_path / "scene": {"kind": "scene", "points": 400, "labelled": True},
    }.items():
        assert minimarket.info(path).items() >= expected.items()
    assert f"{RED}  Red jar" in cli("info", data).stdout


@pytest.mark.parametrize(("name", "message"), [("a.pcd", "empty"), ("a.h5", "cut off"), ("a.txt", "is not a")])
def test_an_empty_file_is_named_with_its_fault(tmp_path, name, message):
    (tmp_path / name).touch()
    with pytest.raises(minimarket.MinimarketError, match=f"{name}: .*{message}"):
        minimarket.info(tmp_path / name)
