import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.formats import read_cloud
from minimarket.core.pcd import encode_pcd, write_pcd


def random_cloud(count, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3)).astype(np.float32)
    return Cloud(points, rng.integers(0, 256, (count, 3), np.uint8), rng.integers(0, 999, count))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("pcd") / "a view é.PCD"


def test_other_programs_files_give_their_known_figures(real_data):
    for name, expected in json.loads((real_data / "pcd/expected.json").read_text()).items():
        cloud = read_cloud(real_data / "pcd" / name)
        cloud = cloud.select(cloud.finite())
        assert len(cloud) == expected["points"], name
        if len(cloud):
            assert cloud.points.mean(0, dtype=float) == pytest.approx(expected["centroid"], abs=2e-6), name
        if expected["mean_color"]:
            assert cloud.colors.mean(0) == pytest.approx(expected["mean_color"], abs=0.01), name
        else:
            assert cloud.colors is None or not len(cloud), name


@given(st.integers(0, 300), st.integers(0, 99))
def test_a_cloud_comes_back_as_written(path, count, seed):
    cloud = random_cloud(count, seed)
    write_pcd(path, cloud)
    back = read_cloud(path)
    for name in ("points", "colors", "labels"):
        np.testing.assert_array_equal(getattr(back, name), getattr(cloud, name))


def test_open3d_reads_ours_and_we_read_each_kind_that_it_writes(tmp_path):
    import open3d

    cloud = random_cloud(200)
    write_pcd(tmp_path / "ours.pcd", cloud)
    theirs = open3d.io.read_point_cloud(str(tmp_path / "ours.pcd"))
    kinds = {"a.pcd": {"write_ascii": True}, "c.pcd": {"compressed": True}, "b.ply": {}, "a.ply": {"write_ascii": True}}
    for name, options in kinds.items():
        open3d.io.write_point_cloud(str(tmp_path / name), theirs, **options)
        back = read_cloud(tmp_path / name)
        np.testing.assert_allclose(back.points, cloud.points, atol=1e-5)
        np.testing.assert_array_equal(back.colors, cloud.colors)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1500])
        with pytest.raises(MinimarketError, match="cut off"):
            read_cloud(tmp_path / name)


@given(st.data())
def test_a_cut_off_file_is_refused_by_name(path, data):
    whole = encode_pcd(random_cloud(20))
    path.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(MinimarketError, match=path.name):
        read_cloud(path)


@given(st.sampled_from([b"binary", b"ascii", b"binary_compressed"]), st.integers(0, 220), st.binary(max_size=4))
def test_a_damaged_header_gives_a_cloud_or_a_message(path, encoding, place, noise):
    whole = encode_pcd(random_cloud(20)).replace(b"binary", encoding)
    path.write_bytes(whole[:place] + noise + whole[place + 1 :])
    try:
        assert read_cloud(path).points.shape[1] == 3
    except MinimarketError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(("count", "cause"), [(10**9, "limit"), (10**8, "damaged")])
def test_a_header_that_claims_too_much_is_refused_before_anything_is_allocated(path, count, cause):
    header = f"FIELDS x y z\nPOINTS {count}\nDATA binary_compressed\n".encode()
    path.write_bytes(header + struct.pack("<II", 4, 12 * 10**8) + bytes(4))
    with pytest.raises(MinimarketError, match=cause):
        read_cloud(path)
