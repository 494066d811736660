import os
import random
import tracemalloc

import numpy as np
import pytest

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.formats import read_cloud, read_scene_cloud, read_view
from tests.core import writers
from tests.core.writers import KINDS, clean, pcd, plain_ply, rgb, viewer, word, xyz
from tests.pipeline.made_up import jar_side

FUZZ_ROUNDS = int(os.environ.get("MINIMARKET_FUZZ_ROUNDS", "40"))
_TOKENS = b"-1 0 1 4 8 999999999 1e999 nan -inf list uchar double x z rgb label _ vertex camera \xd9\xa3 \xff".split()


def mutations(data, seed, rounds=FUZZ_ROUNDS):
    """Copies with a few bytes, words or lines changed, or cut short."""
    rng = random.Random(seed)
    for _ in range(rounds):
        changed = data
        for _ in range(rng.randint(1, 3)):
            parts = changed.split(glue := rng.choice([b" ", b"\n"]))
            at, part = rng.randrange(len(changed) + 1), rng.randrange(len(parts))
            changed = rng.choice(
                [
                    changed[:at] + rng.randbytes(rng.randint(0, 2)) + changed[at + 1 :],
                    changed[:at] + rng.randbytes(1) + changed[at + 1 :],
                    changed[:at] + b"\xff\xff\xff\x7f" + changed[at + 4 :],
                    changed[:at],
                    glue.join([*parts[:part], rng.choice(_TOKENS), *parts[part + 1 :]]),
                    glue.join([*parts[:part], rng.choice(parts), *parts[part + rng.randint(0, 1) :]]),
                ]
            )
        yield changed


def wall(rows=60, columns=80):
    """A slanted wall a metre from a camera, with depth in whole millimetres."""
    y, x = np.mgrid[:rows, :columns].reshape(2, -1)
    points = np.stack([(x - columns / 2) / 100, (y - rows / 2) / 100, 1 + x / 1000], axis=1).astype(np.float32)
    return Cloud(points, np.random.default_rng(0).integers(0, 256, points.shape, np.uint8), grid=(rows, columns))


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


@pytest.mark.parametrize("order", ["<", "text"])
def test_pcls_ply_is_as_organised_as_its_pcd(tmp_path, order):
    assert read_cloud(saved(tmp_path, "a.ply", writers.pcl_ply(wall(6, 8), order))).grid == (6, 8)


@pytest.mark.parametrize("order", ["<", "text"])
def test_the_viewers_flipped_axes_stay_the_scenes_frame(tmp_path, order):
    cloud = read_scene_cloud(saved(tmp_path, "a.ply", viewer(wall(), order, "\r\n")))
    assert np.array_equal(cloud.points, wall().points * (1, -1, -1)) and np.array_equal(cloud.colors, wall().colors)


def test_the_realsense_sdks_own_export_is_read(tmp_path):
    import pyrealsense2 as rs

    from tests.rig.test_live import cameras

    with cameras("001") as bus:
        pipeline, maker = rs.pipeline(bus.context), rs.pointcloud()
        pipeline.set_device(bus.devices()["001"])
        pipeline.start()
        while (frames := pipeline.wait_for_frames(120_000)).size() < 2:
            pass
        maker.map_to(frames.get_color_frame())
        points = maker.calculate(frames.get_depth_frame())
        points.export_to_ply(str(tmp_path / "a.ply"), frames.get_color_frame())
        expected = Cloud(np.array(points.get_vertices(2))).without_holes().points
        pipeline.stop()
    cloud = read_scene_cloud(tmp_path / "a.ply")
    assert np.array_equal(cloud.points, expected * (1, -1, -1)) and (cloud.colors == (200, 100, 50)).all()


def _painted(colors):
    return Cloud(wall().points, np.broadcast_to(colors, (4800, 3)).astype(np.uint8))


_TEXTURE = ["comment TextureFile shelf.png"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.ply", lambda: viewer(_painted(np.rint(1000 * wall().points[:, 2:] - 1000) * (1, 2, 3))), "show depth"),
        ("a.ply", lambda: viewer(_painted(wall().colors[:, :1])), "show infrared"),
        ("a.ply", lambda: plain_ply(xyz(wall()), remarks=_TEXTURE), "texture"),
        ("a.ply", lambda: plain_ply(xyz(wall()) | rgb(_painted(255)), remarks=_TEXTURE), "texture"),
        ("a.pcd", lambda: pcd(xyz(wall()) | {"rgb": word(wall(), 255).view("f4")}, "ascii"), "written as nan"),
        ("a.ply", lambda: plain_ply(xyz(Cloud(wall().points + np.array([5e5, 4e6, 0])), "f8")), "from its origin"),
        ("a.pcd", lambda: clean(Cloud(250 * wall().points, wall().colors)), "centimetres or millimetres"),
        (
            "a.pcd",
            lambda: clean(Cloud(100 * (wall().points - wall().points.mean(axis=0)), wall().colors)),
            "centimetres",
        ),
    ],
)
def test_a_cloud_that_would_mislead_is_described_as_stored_but_not_used(tmp_path, name, data, cause):
    path = saved(tmp_path, name, data())
    assert len(read_cloud(path)) == 4800
    with pytest.raises(MinimarketError, match=f"{name}: .*{cause}"):
        read_scene_cloud(path)


def face(width, spacing, origin):
    """A pack's square face, in metres."""
    steps = np.arange(-width / 2, width / 2, spacing)
    x, y = (each.ravel() for each in np.meshgrid(steps, steps))
    return (np.stack([x, y, x / 7], axis=1) + origin).astype(np.float32)


@pytest.mark.parametrize("unit", [1, 100, 1000])
@pytest.mark.parametrize("origin", [(0, 0, 0.6), (0.01, 0, 0.05)], ids=["camera", "table"])
@pytest.mark.parametrize(("width", "spacing"), [(0.004, 0.001), (0.07, 0.0005), (0.08, 0.0015), (0.2, 0.002)])
def test_a_view_is_the_same_in_metres_centimetres_and_millimetres(tmp_path, width, spacing, origin, unit):
    points = face(width, spacing, origin if width > 0.01 else (0, 0, 0.6))
    assert np.allclose(read_view(saved(tmp_path, "a.pcd", pcd(xyz(Cloud(unit * points))))).points, points, atol=1e-6)


@pytest.mark.parametrize(("width", "spacing"), [(0.35, 0.002), (0.1, 0.004), (0.3, 0.005)])
def test_a_view_that_could_be_in_either_unit_is_refused(tmp_path, width, spacing):
    with pytest.raises(MinimarketError, match="centimetres or millimetres"):
        read_view(saved(tmp_path, "a.pcd", pcd(xyz(Cloud(100 * face(width, spacing, (0, 0, 0.01)))))))


@pytest.mark.parametrize(("unit", "size"), [(100, 0.3), (100, 1), (1000, 0.5), (1000, 3), (1, 0.3), (1, 3)])
def test_a_scene_is_the_same_in_metres_centimetres_and_millimetres(tmp_path, unit, size):
    points = size * wall().points
    found = read_scene_cloud(saved(tmp_path, "a.pcd", pcd(xyz(Cloud(unit * points)))))
    assert np.allclose(found.points, points, atol=1e-6)


def test_units_are_told_for_a_sliver_for_a_picture_of_holes_and_for_a_view_out_of_a_window(tmp_path):
    side = jar_side(np.random.default_rng(0), 200, (30, 200, 40))
    sliver = Cloud(side.points / 5 + np.float32((0, 0, 0.4)), side.colors)
    found = read_view(saved(tmp_path, "a.pcd", clean(sliver, millimetres=True)))
    assert np.allclose(found.points, sliver.points, atol=2e-4)

    sparse = np.zeros((512 * 512, 3), np.float32)
    sparse[100_001:100_201] = 1000 * (side.points + np.float32((0, 0, 0.5)))
    assert read_scene_cloud(saved(tmp_path, "a.pcd", pcd(xyz(Cloud(sparse))))).points.max() < 1

    window = wall().points
    window[:1500] *= 60
    assert np.array_equal(read_scene_cloud(saved(tmp_path, "a.pcd", pcd(xyz(Cloud(window))))).points, window)


@pytest.mark.parametrize("name", ["PCL padded.pcd", "MeshLab mesh.ply", "CloudCompare binary.ply"])
def test_a_binary_cloud_whose_line_ends_were_converted_is_refused(tmp_path, name):
    with pytest.raises(MinimarketError, match="line ends"):
        read_cloud(saved(tmp_path, name, KINDS[name](wall()).replace(b"\n", b"\r\n")))


@pytest.mark.parametrize("order", ["<", "text"])
def test_lists_among_the_points_are_passed_over_only_if_they_are_all_as_long(tmp_path, order):
    cloud = wall(2, 3)
    for lengths, works in (([2] * 6, True), ([2, 2, 1, 3, 2, 2], False)):
        fields = xyz(cloud) | {"n": np.array(lengths, "u1")} | writers.filler(cloud, "a", "b") | rgb(cloud)
        listed = b"property uchar n\nproperty float a\nproperty float b", b"property list uchar float seen"
        path = saved(tmp_path, "a.ply", plain_ply(fields, order).replace(*listed))
        if works:
            assert np.array_equal(read_cloud(path).colors, cloud.colors)
        else:
            with pytest.raises(MinimarketError, match="different lengths"):
                read_cloud(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KINDS)
def test_any_damage_gives_a_cloud_or_a_message(tmp_path, name):
    for data in mutations(KINDS[name](wall(2, 3)), name):
        try:
            cloud = read_view(saved(tmp_path, name, data))
        except MinimarketError as error:
            assert name in str(error)
        else:
            assert cloud.finite().all() and (cloud.colors is None or cloud.colors.shape == (len(cloud), 3))


@pytest.mark.parametrize("name", ["a.pcd", "a.ply"])
@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_cloud_with_more_rows_than_its_header_gives_is_not_read_by_half(tmp_path, name, encoding):
    rows = np.arange(1, 25, dtype="<f4").reshape(8, 3)
    body = rows.tobytes() if encoding == "binary" else "".join(f"{x} {y} {z}\n" for x, y, z in rows).encode()
    head = f"FIELDS x y z\nPOINTS 4\nDATA {encoding}\n"
    if name == "a.ply":
        properties = "".join(f"property float {axis}\n" for axis in "xyz")
        kind = encoding + "_little_endian" * (encoding == "binary")
        head = f"ply\nformat {kind} 1.0\nelement vertex 4\n{properties}end_header\n"
    with pytest.raises(MinimarketError, match="more than the 4 points"):
        read_cloud(saved(tmp_path, name, head.encode() + body))


@pytest.mark.parametrize("count", [1, 100_000])
def test_one_endless_line_is_refused_without_being_parsed(tmp_path, count):
    path = saved(tmp_path, "a.pcd", f"FIELDS x y z\nPOINTS {count}\nDATA ascii\n".encode() + b"1 " * 2_000_000)
    tracemalloc.start()
    with pytest.raises(MinimarketError, match="its header promises"):
        read_cloud(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
