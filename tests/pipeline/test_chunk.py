import json
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minimarket
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.pcd import write_pcd
from minimarket.pipeline.groups import components, group_alike, held_out
from tests.pipeline.made_up import GREEN, RED, write_dataset, write_item


def read(path):
    with h5py.File(path) as file:
        return {key: file[key][:] for key in file} | dict(file.attrs)


def test_5000_points_give_two_full_chunks_and_one_of_904_in_order_of_z(tmp_path):
    rng = np.random.default_rng(0)
    cloud = Cloud(rng.uniform(-0.1, 0.1, (5000, 3)).astype("f4"), rng.integers(1, 256, (5000, 3)).astype("u1"))
    write_pcd(tmp_path / "data/tea bags/only.pcd", cloud)
    minimarket.chunk(tmp_path / "data", tmp_path / "out", points=2048)
    file = read(tmp_path / "out/tea bags.h5")
    assert file["point_clouds"].any(axis=2).sum(axis=1).tolist() == [2048, 2048, 904]
    order = np.argsort(cloud.points[:, 2], kind="stable")
    points, colors = file["point_clouds"].reshape(-1, 3), file["color_clouds"].reshape(-1, 3)
    assert np.array_equal(points[:5000], cloud.points[order])
    assert np.allclose(colors[:5000], cloud.colors[order] / 255)
    assert not points[5000:].any() and not colors[5000:].any()


def test_a_view_with_a_pose_is_moved_into_the_tables_frame_and_grouped_by_step(chunks):
    file = read(chunks / f"{RED}.h5")
    points = file["point_clouds"][file["point_clouds"].any(axis=2)]
    assert np.allclose(np.hypot(points[:, 0] - 0.02, points[:, 1]), 0.03, atol=1e-3)
    assert np.array_equal(file["group"], file["view"] // 2) and file["grouping"] == "turntable step"


def test_in_a_bare_folder_the_light_levels_of_one_pose_share_a_group(tmp_path):
    minimarket.chunk(write_item(tmp_path / "jar", RED, bare=True), tmp_path / "out", points=256)
    file = read(tmp_path / "out/jar.h5")
    assert np.array_equal(file["group"], file["view"] // 2) and file["grouping"] == "geometry"


@pytest.mark.parametrize("samples", [1, 7, 10, 23, 30, 99])
def test_samples_are_drawn_evenly_across_the_views(dataset, tmp_path, samples):
    minimarket.chunk(dataset / RED, tmp_path, points=256, samples=samples)
    file = read(tmp_path / f"{RED}.h5")
    assert len(np.unique(file["point_clouds"], axis=0)) == len(file["view"]) == min(samples, 30)
    assert np.ptp(np.bincount(file["view"], minlength=10)) <= 1


def test_thinning_leaves_one_point_in_a_voxel(dataset, tmp_path):
    minimarket.chunk(dataset / RED, tmp_path, points=1024, voxel=0.01)
    first = read(tmp_path / f"{RED}.h5")["point_clouds"][0]
    real = first[first.any(axis=1)]
    assert 30 < len(np.unique(real // 0.01, axis=0)) == len(real) < 150


@pytest.mark.parametrize(("bare", "lot_points"), [(False, 1600), (True, 1600), (False, 700)])
def test_one_items_file_is_the_same_however_many_workers_share_its_views(tmp_path, monkeypatch, bare, lot_points):
    item = write_item(tmp_path / RED, RED, steps=9, bare=bare)
    (whole,) = minimarket.chunk(item, tmp_path / "whole", points=256)
    monkeypatch.setattr("minimarket.pipeline.cutting._LOT_POINTS", lot_points)  # With 700, a view outgrows its tray.
    one, two = (minimarket.chunk(item, tmp_path / str(n), points=256, workers=n)[0].file for n in (1, 2))
    assert one.read_bytes() == two.read_bytes()
    np.testing.assert_equal(read(two), read(whole.file))


def test_only_items_whose_views_or_settings_changed_are_rebuilt(tmp_path):
    data = write_dataset(tmp_path / "data", steps=2, levels=1, bare=True)

    def rebuilt(points=256):
        return {each.item for each in minimarket.chunk(data, tmp_path / "out", points=points) if each.rebuilt}

    assert len(rebuilt()) == 3 and not rebuilt()
    shutil.copy(data / GREEN / "000-0.pcd", data / GREEN / "001-0.pcd")
    assert rebuilt() == {GREEN}
    assert len(rebuilt(points=128)) == 3


def test_a_cut_off_view_is_named_and_the_earlier_file_survives(tmp_path):
    item = write_item(tmp_path / RED, RED)
    (file,) = (each.file for each in minimarket.chunk(item, tmp_path / "out", points=256))
    before = file.read_bytes()
    (item / "003-1.pcd").write_bytes((item / "003-1.pcd").read_bytes()[:900])
    with pytest.raises(MinimarketError, match=r"003-1\.pcd: is damaged"):
        minimarket.chunk(item, tmp_path / "out", points=256)
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == before


def test_someone_elses_file_is_not_replaced(dataset, tmp_path):
    (tmp_path / f"{RED}.h5").write_text("mine")
    with pytest.raises(MinimarketError, match="--overwrite"):
        minimarket.chunk(dataset, tmp_path, points=256)
    assert (tmp_path / f"{RED}.h5").read_text() == "mine"


def test_the_commands_chunk_and_compose(cli, dataset, chunks, tmp_path):
    made = json.loads(
        cli("chunk", dataset, "--points", 256, "--out", tmp_path / "chunks", "--workers", 2, "--json").stdout
    )
    assert [each["chunks"] for each in made["files"]] == [30, 30, 30]
    assert all(file.read_bytes() == (tmp_path / "chunks" / file.name).read_bytes() for file in chunks.iterdir())
    words = ("compose", tmp_path / "chunks", "--samples", 5, "--out", tmp_path / "set.h5", "--target")
    assert "check digit" in cli(*words, "503466002144", fails=True).stderr
    assert "5 samples of 2,560 points" in cli(*words, "red jar").stdout


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30))
def test_components_are_those_that_scipy_finds(edges):
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.array(edges, int).reshape(-1, 2).T
    graph = np.zeros((20, 20))
    graph[starts, ends] = 1
    assert np.array_equal(components(20, starts, ends), connected_components(graph, directed=False)[1])


@given(st.lists(st.integers(0, 60), min_size=1), st.integers(0, 2**32))
def test_no_group_is_on_both_sides_of_the_split_and_training_keeps_some(groups, seed):
    groups = np.array(groups)
    held = held_out(groups, seed)
    assert set(groups[held]).isdisjoint(groups[~held])
    assert not held.all() and held.any() == (len(set(groups)) > 1)


def test_views_that_change_slowly_do_not_chain_into_one_group():
    outlines = np.zeros((150, 9))
    outlines[:, 0] = np.arange(150) // 3 * 0.0025 + np.arange(150) % 3 * 1e-4
    assert np.array_equal(group_alike(outlines), np.arange(150) // 3)
