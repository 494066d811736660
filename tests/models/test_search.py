"""Every path of every search, against brute force."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from minimarket.models import ops
from minimarket.models.ops import device, tiled
from minimarket.models.ops import features as feature_search
from minimarket.models.ops.pooling import group_argmax

pytestmark = pytest.mark.usefixtures("every_path")
EDGES = pytest.mark.parametrize(
    ("sizes", "side"),
    [((1, 2), 200), ((9,), 1), ((3, 300), 2), ((300, 25), 200)],
    ids=["tiny", "identical", "duplicates", "spread"],
)


@pytest.fixture
def at_speed(every_path):
    if every_path == "interpreter":
        pytest.skip("Too slow for Triton's interpreter, which gets the edge cases")


def on_a_grid(sizes, side, seed=0):
    """Distances on a grid are exact. Small grids give duplicates and ties; all lie 2 m out."""
    grid = np.random.default_rng(seed).integers(0, side, (sum(sizes), 3))
    return ops.Points(torch.tensor(2 + grid / 1024, dtype=torch.float32), tuple(sizes))


def squared_distances(queries, points):
    gaps = (queries.xyz[:, None].double() - points.xyz).square().sum(dim=2)
    return gaps.masked_fill(queries.sample[:, None] != points.sample, torch.inf)


def check_farthest(points, count):
    gaps, expected = squared_distances(points, points).cpu().numpy(), []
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


def check_nearest(points, k):
    queries = ops.Points(points.xyz.flip(1) + 1 / 1024, points.sizes)
    gaps, rows = squared_distances(queries, points), ops.nearest(points, queries, k)
    for query, sample in enumerate(queries.sample):
        size = points.sizes[sample]
        assert torch.equal(rows[query], gaps[query].argsort(stable=True)[torch.arange(k) % size])


def check_ball(points, radius, k, seed):
    centres, _ = points.select([torch.arange(0, size, 7) for size in points.sizes])
    groups, ranks = ops.ball(points, centres, radius, k, seed), torch.cat(ops.shuffled(points, seed))
    for members, gaps in zip(
        groups.members.split(groups.counts.tolist()), squared_distances(centres, points), strict=True
    ):
        inside = (gaps <= radius**2).nonzero()[:, 0]
        assert torch.equal(members, inside[ranks[inside].argsort()[:k]])


@EDGES
def test_farthest_points_are_those_of_the_plain_loop(sizes, side):
    check_farthest(on_a_grid(sizes, side), 10)


@EDGES
def test_nearest_neighbours_are_those_of_a_stable_sort(sizes, side):
    check_nearest(on_a_grid(sizes, side), 5)


@EDGES
def test_a_ball_holds_the_first_of_its_points_in_the_seeded_order(sizes, side):
    check_ball(on_a_grid(sizes, side), 0.03, 5, seed=1)


def test_the_three_searches_match_brute_force_on_any_pack(at_speed):
    sizes = st.lists(st.sampled_from([1, 2, 3, 24, 25, 49, 300]), min_size=1, max_size=3)
    packs = st.builds(on_a_grid, sizes, st.sampled_from([1, 2, 5, 200]), st.integers(0, 999))

    @given(packs, st.sampled_from([1, 3, 32]), st.sampled_from([0.0001, 0.0025, 0.06]), st.integers(0, 9))
    def check(points, k, radius, seed):
        check_farthest(points, 2 * k - 1)
        check_nearest(points, k)
        check_ball(points, radius, k, seed)

    check()


def test_sampling_a_large_cloud_matches_the_plain_loop(at_speed):
    points = on_a_grid((9000, 600), 200)
    expected = points.select(tiled.farthest(points.split(points.xyz), [20, 20]))[1]
    assert torch.equal(ops.farthest(points, 20)[1], expected)


@pytest.mark.parametrize(("counts", "width"), [([1, 70, 3], 1), ([1, 20], 130), ([600], 17)])
def test_a_groups_peak_is_its_first_highest_member(counts, width):
    values, signs = torch.randint(5, (30, width)).float(), torch.randn(width).sign()
    groups = ops.Groups(torch.randint(30, (sum(counts),)), torch.tensor(counts))
    expected = torch.stack([own[(values[own] * signs).argmax(dim=0)] for own in groups.members.split(counts)])
    assert torch.equal(group_argmax(values, groups, signs, groups.members), expected)


def test_a_ball_favours_neither_the_first_rows_nor_the_nearest_points(at_speed):
    line = ops.Points(torch.linspace(0, 1, 1000)[:, None].repeat(1, 3), (1000,))
    drawn = torch.cat([ops.ball(line, ops.farthest(line, 1)[0], 2.0, 32, seed).members for seed in range(30)])
    assert drawn.float().mean() == pytest.approx(500, abs=40) and len(drawn.unique()) > 500


def test_work_cut_into_tiles_or_threads_gives_the_same_neighbours(monkeypatch, at_speed):
    points = ops.Points(torch.rand(500, 3), (300, 200))
    whole = ops.nearest(points, points, 5), ops.ball(points, points, 0.3, 5).members
    monkeypatch.setattr(device, "WORTH_A_THREAD", 1)
    monkeypatch.setitem(tiled.TILE, "cpu", 1)
    torch.set_num_threads(2)
    assert torch.equal(ops.nearest(points, points, 5), whole[0])
    assert torch.equal(ops.ball(points, points, 0.3, 5).members, whole[1])


@pytest.mark.parametrize(("rank", "distinct"), [(2, 300), (64, 300), (5, 7), (1, 1)])
def test_neighbours_in_feature_space_agree_with_the_dense_matrix(monkeypatch, rank, distinct):
    monkeypatch.setattr(feature_search, "CELL", 16)
    monkeypatch.setattr(feature_search, "_QUERIES", 50)
    monkeypatch.setitem(tiled.TILE, "cpu", 1)
    features = (torch.randn(distinct, rank) @ torch.randn(rank, 64) / rank**0.5)[torch.arange(303) % distinct] + 100
    points = ops.Points(torch.rand(303, 3), (300, 3))
    gaps, rows = squared_distances(*[ops.Points(features, points.sizes)] * 2), ops.nearest_features(features, points, 5)
    found = gaps.gather(1, rows)
    torch.testing.assert_close(found[:300], gaps[:300].sort().values[:, :5], atol=1e-3, rtol=1e-5)
    assert found.isfinite().all() and rows[:300].sort().values.diff().all()
