import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimarket.core.formats import read_cloud
from minimarket.exchange.numbers import read_table

numbers = st.floats(width=32, allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(numbers, numbers), min_size=1), st.sampled_from([".9g", ".17g", ".10E"]))
def test_any_float_reads_back_as_itself(rows, spelling):
    text = "\r\n".join(f"{a:{spelling}}\t {b:{spelling}}" for a, b in rows).encode()
    assert np.array_equal(read_table(text).astype(np.float32), np.loadtxt(io.BytesIO(text), np.float32, ndmin=2))


@pytest.mark.parametrize("text", [b"", b"1 2\n3", b"1 nan", b"1 -", b"1e", b"1,5", b"1.2.3", b"1e999", b"1 2\n3 4\0"])
def test_anything_else_is_left_to_numpy(text):
    assert read_table(text) is None


def test_other_programs_files_read_the_same_either_way(real_data):
    for path in [*real_data.glob("pcd/ascii*.pcd"), real_data / "scenes-unlabelled/minimarket-pile.pcd"]:
        quick, plain = read_cloud(path, read_table), read_cloud(path)
        assert np.array_equal(quick.points, plain.points, equal_nan=True) and np.array_equal(quick.colors, plain.colors)
