import numpy as np
import pytest
import trimesh
import zxingcpp
from hypothesis import given, settings
from hypothesis import strategies as st

import minimarket
from minimarket.core.code import parse_code, with_check_digit
from minimarket.core.errors import MinimarketError
from minimarket.core.pictures import write_picture
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET, catalogue
from minimarket.rig.sim.things import Finish, read_mesh


@settings(max_examples=25)
@given(st.sampled_from([7, 11, 12, 13]).flatmap(lambda n: st.text("0123456789", min_size=n, max_size=n)))
def test_any_code_gives_an_item_that_fits_the_rig_and_carries_its_own_barcode(body):
    code = parse_code(with_check_digit(body))
    thing = built_in(code)
    assert thing.size.max() <= 0.335 and thing.vertices[:, 2].min() == 0
    assert code in [parse_code(found.text) for found in zxingcpp.read_barcodes(thing.texture)]


def test_the_papers_jars_differ_only_in_their_print():
    target, distractor = built_in(PAPER_TARGET), built_in(PAPER_DISTRACTOR)
    assert np.array_equal(target.vertices, distractor.vertices) and np.array_equal(target.tint, distractor.tint)
    assert 0.02 < (target.texture != distractor.texture).any(axis=2).mean() < 0.2


def test_the_catalogue_has_every_shape_and_finish_in_families_of_flavours_and_sizes():
    products = catalogue(80)
    assert [product.code for product in products[:2]] == [PAPER_TARGET, PAPER_DISTRACTOR]
    assert len({product.code for product in products}) == len({product.name for product in products}) == 80
    assert len({product.shape for product in products[:7]}) == 5 and {p.finish for p in products} == set(Finish)
    kin = [(a, b) for a in products[2:] for b in products[2:] if a.layout == b.layout and a is not b]
    assert {(a.size == b.size, a.artwork == b.artwork) for a, b in kin} >= {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("name", "scale", "up"), [("a.ply", 1000, 2), ("a.obj", 1, 1), ("a.glb", 1, 1), ("a.glb", 1, 2)]
)
def test_a_mesh_stands_upright_in_metres_however_it_was_saved(tmp_path, name, scale, up):
    mesh = trimesh.creation.box(np.where(np.arange(3) == up, 0.2, 0.05) * scale)
    mesh.vertices[:, up] += 0.1 * scale
    mesh.visual.vertex_colors = (200, 100, 0, 255)
    mesh.export(tmp_path / name)
    thing = read_mesh(tmp_path / name)
    assert thing.size == pytest.approx((0.05, 0.05, 0.2)) and thing.tint[0] * 255 == pytest.approx((200, 100, 0), abs=1)


@pytest.mark.parametrize("name", ["a.glb", "a.obj", "a.ply"])
def test_a_damaged_mesh_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"glTF\x02")
    with pytest.raises(MinimarketError, match=name):
        read_mesh(tmp_path / name)


def test_a_mesh_that_has_lost_its_texture_is_refused(tmp_path):
    corners = "v 0 0 0\nv .1 0 0\nv 0 .1 .1\nvt 0 0\nvt 1 0\nvt 0 1\n"
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\nusemtl m\n{corners}f 1/1 2/2 3/3\n")
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd label.png\n")
    with pytest.raises(MinimarketError, match=r"label\.png"):
        read_mesh(tmp_path / "a.obj")
    write_picture(tmp_path / "label.png", np.full((8, 8, 3), 77, np.uint8))
    assert (read_mesh(tmp_path / "a.obj").texture == 77).all()


def test_a_scanned_mesh_keeps_its_frame_and_texture(real_data):
    path = next((real_data / "meshes").glob("*cracker*"))
    thing = read_mesh(path)
    assert np.abs(thing.vertices - trimesh.load_mesh(path, process=False).vertices).max() < 1e-5
    assert thing.texture.shape == (1024, 1024, 3)


@pytest.mark.parametrize("name", ["box.stl", "box.glb", "box.obj", "box.ply"])
def test_a_mesh_without_colours_is_not_captured(tmp_path, name):
    trimesh.creation.box((0.05, 0.05, 0.1)).export(tmp_path / name)
    with pytest.raises(MinimarketError, match="no texture or colours"):
        minimarket.capture("80135463", tmp_path / "shop", "sim", mesh=tmp_path / name)
