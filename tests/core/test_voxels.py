import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from minimarket.core.voxels import voxel_of_each


@given(st.integers(0, 300), st.sampled_from([0.002, 0.006, 0.05, 900.0]), st.integers(0, 99))
def test_points_share_a_number_exactly_when_they_share_a_cube(count, reach, seed):
    points = np.random.default_rng(seed).uniform(-reach, reach, (count, 3)).astype(np.float32).repeat(2, axis=0)
    _, expected = np.unique(np.floor(points / 0.001), axis=0, return_inverse=True)
    assert voxel_of_each(points, 0.001).tolist() == expected.ravel().tolist()
