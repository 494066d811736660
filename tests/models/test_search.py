import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from minimarket.models import ops
from minimarket.models.ops import features as feature_search
from minimarket.models.ops import search, tiled

pytestmark = pytest.mark.usefixtures("either_path")


@st.composite
def packs(draw):
    """Points on a grid, so that distances are exact. Small grids give duplicates and ties; all lie 2 m out."""
    sizes = tuple(draw(st.lists(st.sampled_from([1, 2, 3, 24, 25, 49, 300]), min_size=1, max_size=3)))
    grid = np.random.default_rng(draw(st.integers(0, 999))).integers(
        0, draw(st.sampled_from([1, 2, 5, 200])), (sum(sizes), 3)
    )
    return ops.Points(torch.tensor(2 + grid / 1024, dtype=torch.float32), sizes)


def squared_distances(queries, points):
    gaps = (queries.xyz[:, None].double() - points.xyz).square().sum(dim=2)
    return gaps.masked_fill(queries.sample[:, None] != points.sample, torch.inf)


@given(packs(), st.sampled_from([1, 7, 60]))
def test_farthest_points_are_those_of_the_plain_loop(points, count):
    gaps, expected = squared_distances(points, points).numpy(), []
    for start, size in zip(points.starts, points.sizes, strict=True):
        picks = [start]
        while len(picks) < min(count, size):
            reach = gaps[picks].min(axis=0)
            reach[picks] = -1
            picks.append(start + reach[start : start + size].argmax())
        expected += picks
    centres, rows = ops.farthest(points, count)
    assert rows.tolist() == expected
    assert torch.equal(centres.xyz, points.xyz[rows]) and torch.equal(centres.sample, points.sample[rows])


@given(packs(), st.sampled_from([1, 3, 32]))
def test_nearest_neighbours_are_those_of_a_full_sort(points, k):
    queries = ops.Points(points.xyz.flip(1) + 1 / 1024, points.sizes)
    gaps, rows = squared_distances(queries, points), ops.nearest(points, queries, k)
    for query, sample in enumerate(queries.sample):
        size = points.sizes[sample]
        assert torch.equal(gaps[query, rows[query]], gaps[query].sort().values[torch.arange(k) % size])
        assert len(rows[query].unique()) == min(k, size)


@given(packs(), st.sampled_from([0.0001, 0.0025, 0.06]), st.sampled_from([1, 16]), st.integers(0, 9))
def test_a_ball_holds_the_first_of_its_points_in_the_seeded_order(points, radius, k, seed):
    centres, _ = ops.farthest(points, 20)
    groups, ranks = ops.ball(points, centres, radius, k, seed), torch.cat(ops.shuffled(points, seed))
    for members, gaps in zip(
        groups.members.split(groups.counts.tolist()), squared_distances(centres, points), strict=True
    ):
        inside = (gaps <= radius**2).nonzero()[:, 0]
        assert sorted(members.tolist()) == sorted(inside[ranks[inside].argsort()[:k]].tolist())


def test_a_ball_favours_neither_the_first_rows_nor_the_nearest_points():
    line = ops.Points(torch.linspace(0, 1, 1000)[:, None].repeat(1, 3), (1000,))
    drawn = torch.cat([ops.ball(line, ops.farthest(line, 1)[0], 2.0, 32, seed).members for seed in range(30)])
    assert drawn.float().mean() == pytest.approx(500, abs=40) and len(drawn.unique()) > 500


def test_work_cut_into_tiles_or_threads_gives_the_same_neighbours(monkeypatch):
    points = ops.Points(torch.rand(500, 3), (300, 200))
    whole = ops.nearest(points, points, 5), ops.ball(points, points, 0.3, 5).members
    monkeypatch.setattr(search, "_QUERIES_A_JOB", 64)
    monkeypatch.setitem(tiled.TILE, "cpu", 1)
    torch.set_num_threads(2)
    assert torch.equal(ops.nearest(points, points, 5), whole[0])
    assert torch.equal(ops.ball(points, points, 0.3, 5).members, whole[1])


def test_tiled_neighbours_in_feature_space_agree_with_the_dense_matrix(monkeypatch):
    monkeypatch.setattr(feature_search, "_SIDE", 90)
    monkeypatch.setitem(tiled.TILE, "cpu", 1)
    points, features = ops.Points(torch.rand(203, 3), (200, 3)), torch.randn(203, 64) + 100
    gaps = squared_distances(*[ops.Points(features, points.sizes)] * 2)
    found = gaps.gather(1, ops.nearest_features(features, points, 20))
    torch.testing.assert_close(found[:200], gaps[:200].sort().values[:, :20])
    assert found.isfinite().all()
