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


@pytest.mark.parametrize("count", [1, 700, 3001])
def test_a_cloud_of_many_blocks_has_the_figures_of_its_finite_points(tmp_path, monkeypatch, count):
    monkeypatch.setattr("minimarket.facts._BLOCK", 1000)
    rng = np.random.default_rng(count)
    cloud = Cloud(
        rng.normal(size=(count, 3)).astype("f4"), rng.integers(0, 256, (count, 3), "u1"), np.arange(count) % 3
    )
    cloud.points[1::7, 1], cloud.points[1000:2000, 2] = np.nan, np.inf
    write_pcd(tmp_path / "a.pcd", cloud)
    facts, real = minimarket.info(tmp_path / "a.pcd"), cloud.select(cloud.finite())
    assert facts["centroid"] == pytest.approx(real.points.mean(axis=0, dtype=float), abs=1e-12)
    assert facts["extent"] == pytest.approx(np.ptp(real.points.astype(float), axis=0))
    assert facts["mean_color"] == pytest.approx(real.colors.mean(axis=0))
    assert list(facts["labels"].values()) == np.bincount(real.labels).tolist()


def test_a_folder_of_many_chunk_files_is_read_again_only_where_it_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("minimarket.facts._MANY_FILES", 3)
    data, chunks = write_dataset(tmp_path / "data", steps=1), tmp_path / "chunks"
    minimarket.chunk(data, chunks, points=256)
    first = minimarket.info(chunks)
    with monkeypatch.context() as patched:
        patched.delattr("minimarket.facts._hdf5")
        assert minimarket.info(chunks) == first
    minimarket.chunk(data / RED, chunks, points=128)
    assert [file["points"] for file in minimarket.info(chunks)["files"]] == [256, 256, 128]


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


def test_a_folder_of_scenes_is_not_taken_for_an_item(tmp_path):
    write_scene(tmp_path / "shelf", squares(RED))
    write_pcd(tmp_path / "pile.pcd", squares(RED).cloud)
    assert minimarket.info(tmp_path) == {"kind": "scenes", "scenes": ["pile.pcd", "shelf"]}
