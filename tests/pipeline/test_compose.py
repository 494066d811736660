import subprocess
import sys
import tracemalloc
from itertools import combinations

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minimarket
from minimarket.core.errors import MinimarketError, silent
from minimarket.pipeline.composer import GAP, Composer
from minimarket.pipeline.hdf5 import Rows
from minimarket.pipeline.points.samples import Stored
from minimarket.pipeline.sources import open_sources
from tests.pipeline.made_up import BLUE, GREEN, RED, write_authors_chunks, write_authors_samples
from tests.pipeline.test_chunk import read


@pytest.fixture(scope="module")
def composed(chunks, tmp_path_factory):
    out = tmp_path_factory.mktemp("composed") / "set.h5"
    return read(minimarket.compose(chunks, out, target=RED, samples=200, aliens=4, negatives=15).file)


def test_each_slot_is_one_chunk_moved_rigidly_with_its_padding_left_at_zero(composed, chunks):
    sources = [read(chunks / f"{key.decode()}.h5") for key in composed["items"]]
    points, colors, labels = (composed[f"seg_{key}"].reshape(1000, 256, -1) for key in ("points", "colors", "labels"))
    for slot, (item, row) in enumerate(zip(composed["slot_item"].flat, composed["slot_chunk"].flat, strict=True)):
        real = sources[item]["point_clouds"][row].any(axis=1) & (item >= 0)
        assert not (points[slot, ~real].any() or colors[slot, ~real].any() or labels[slot, ~real].any())
        if item >= 0:
            assert (labels[slot, real] == ([1, 0] if sources[item]["item"] == RED else [0, 1])).all()
            assert np.array_equal(colors[slot], sources[item]["color_clouds"][row])
            before, after = (own[real] - own[0] for own in (sources[item]["point_clouds"][row], points[slot]))
            turn = np.linalg.lstsq(before, after)[0]
            assert np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) and np.linalg.det(turn) > 0


def test_the_share_of_negatives_is_exact_and_slots_and_alien_counts_vary(composed):
    slots = composed["seg_labels"][:, ::256]
    assert np.bincount(slots[..., 0].sum(axis=1).astype(int)).tolist() == [30, 170]
    assert slots[..., 0].any(axis=0).all() and slots.any(axis=(1, 2)).all()
    assert set(slots[..., 1].sum(axis=1)) == {0, 1, 2, 3, 4}


def test_validation_shares_no_turntable_step_with_training(composed):
    held = composed["validation"]
    assert held.sum() == 40
    assert set(composed["slot_group"][held].flat) & set(composed["slot_group"][~held].flat) == {-1}


@given(st.integers(0, 2**40), st.integers(0, 10**6))
def test_objects_never_overlap_even_in_a_crowd(chunks, seed, index):
    objects = Composer(open_sources(chunks, 256), RED, 40, 0, seed, chunks).sample(index, False)
    boxes = [(each.points.min(axis=0), each.points.max(axis=0)) for each in objects]
    for (low, high), (other_low, other_high) in combinations(boxes, 2):
        assert max((low - other_high).max(), (other_low - high).max()) > 0.99 * GAP


def test_the_file_depends_on_the_seed_and_not_on_the_workers(chunks, tmp_path):
    def content(name, **options):
        return minimarket.compose(chunks, tmp_path / name, target=RED, samples=900, **options).file.read_bytes()

    assert content("one", workers=1) == content("three", workers=3) != content("other", seed=1)


def test_memory_does_not_grow_with_the_number_of_samples(chunks, tmp_path):
    def peak(samples):
        tracemalloc.start()
        try:
            minimarket.compose(chunks, tmp_path / "set.h5", target=RED, samples=samples, workers=1, overwrite=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # An import, or Python's table of names being rebuilt, takes many times as much as composing, but not twice running.
    assert min(peak(1500), peak(1500)) < 1.5 * min(peak(500), peak(500))


def test_the_authors_chunk_files_compose_by_name_or_code(tmp_path):
    write_authors_chunks(tmp_path / f"theirs/biscuit_spread_400gm_1200_2048_{RED}", RED)
    write_authors_chunks(tmp_path / "theirs/honey_340gm_1200_2048", GREEN)
    (tmp_path / "theirs/readme.txt").write_text("Not chunks.")
    for name, key in (("biscuit_spread_400gm", RED), (RED, RED), ("honey_340gm", "honey_340gm")):
        made = minimarket.compose(tmp_path / "theirs", tmp_path / name, target=name, samples=10)
        assert (made.target, made.grouping) == (key, "geometry")
        assert (read(made.file)["seg_labels"][..., 0].sum(axis=1) == 50).all()


def test_an_edit_to_any_row_of_the_authors_files_is_noticed(tmp_path):
    write_authors_chunks(chunks := tmp_path / "theirs/tea", RED, count=20)
    samples, _ = write_authors_samples(tmp_path)

    def fingerprints():
        return {open_sources(chunks.parent, 64)[0].fingerprint(), Stored(samples, None, 0, silent).fingerprint}

    before = fingerprints()
    assert fingerprints() == before
    for path, key in ((chunks, "color_clouds"), (samples, "seg_labels")):
        with h5py.File(path, "r+") as file:
            file[key][1, 0] = 0
    assert fingerprints().isdisjoint(before)


@pytest.mark.parametrize("key", ["point_clouds", "color_clouds"])
def test_a_chunk_of_the_authors_with_nan_is_named(tmp_path, key):
    write_authors_chunks(tmp_path / "theirs/tea", RED)
    with h5py.File(tmp_path / "theirs/tea", "r+") as file:
        file[key][3, 4] = np.nan
    with pytest.raises(MinimarketError, match="tea: chunk 3 has values that are not numbers"):
        minimarket.compose(tmp_path / "theirs", tmp_path / "samples.h5", target="tea", samples=5, aliens=0)


def test_the_authors_moved_padding_is_dropped_and_their_repeats_stay_on_one_side(tmp_path):
    path, sizes = write_authors_samples(tmp_path)
    stored = Stored(path, None, 0, silent)
    assert stored.target == "tea_80_bags"
    for row, size in enumerate(sizes):
        sample = stored.read(row)
        assert (sample.is_target.sum(), len(sample.points)) == (size, size + 40)
    training = {stored.training(index).is_target.sum() for index in range(stored.per_epoch)}
    assert training.isdisjoint(stored.validation(index).is_target.sum() for index in range(stored.for_validation))


@pytest.mark.parametrize("layout", [{}, {"chunks": (3, 5, 3)}, {"chunks": (2, 2, 3)}, {"compression": "gzip"}])
def test_rows_read_the_same_however_the_file_stores_them(tmp_path, layout):
    values = np.random.default_rng(0).random((7, 5, 3))
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset("values", data=values, **layout)
    with h5py.File(tmp_path / "rows.h5") as file:
        rows = Rows(file["values"])
        assert np.array_equal([rows[row] for row in range(7)], values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Red jam"}, r"has no item 'Red jam'\. Choose 5410126116953 \(Red jar\)"),
        ({"negatives": 120}, "--negatives"),
        ({"aliens": -1}, "--aliens"),
        ({"aliens": 0, "negatives": 5}, "empty"),
        ({"samples": 0}, "--samples"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(chunks, tmp_path, options, message):
    with pytest.raises(MinimarketError, match=message):
        minimarket.compose(chunks, tmp_path / "set.h5", **{"target": RED, "samples": 5} | options)
    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_kept_and_a_upc_names_its_item(chunks, tmp_path):
    assert minimarket.compose(chunks, tmp_path / "set.h5", target=BLUE[1:], samples=5).target == BLUE
    with pytest.raises(MinimarketError, match="already exists"):
        minimarket.compose(chunks, tmp_path / "set.h5", target=RED, samples=5)
    assert minimarket.info(tmp_path / "set.h5")["target"] == BLUE


def test_more_items_than_the_system_opens_at_once_can_be_composed(tmp_path):
    for number in range(40):
        write_authors_chunks(tmp_path / "chunks" / f"item{chr(65 + number)}x{number}", RED, count=2, size=8, real=8)
    code = "import resource as r, sys, minimarket; r.setrlimit(r.RLIMIT_NOFILE, (24, r.getrlimit(r.RLIMIT_NOFILE)[1]));"
    code += "minimarket.compose('chunks', 'a.h5', target='itemAx0', samples=2)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert minimarket.info(tmp_path / "a.h5")["samples"] == 2
