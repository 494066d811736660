"""The idea that sets each network apart."""

import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from minimarket.models import (
    dgcnn,
    fpt,
    ops,
    pointcnn,
    pointenet,
    pointmlp,
    pointnext,
    pointweb,
    ptv3,
    randlanet,
    registry,
)
from minimarket.models.batch import Batch
from tests.models.clouds import batch_of, jars


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def cloud(xyz):
    return ops.Points(xyz, (len(xyz),))


def coloured(xyz, colors):
    return Batch.pack([xyz], [colors])


def changed(before, after):
    return (before - after).abs().amax(dim=-1) > 1e-6


def nudged(values, rows):
    values = values.clone()
    values[rows] += 5 * torch.randn_like(values[rows])
    return values


def calls(module, network, batch):
    """The arguments and the result of a part of the network."""
    seen = []
    with module.register_forward_hook(lambda _, arguments, result: seen.append((arguments, result))):
        network(batch)
    return seen[0]


def test_pointnet_ignores_repeats_and_every_point_hears_of_one_far_away():
    network, batch = registry.build("pointnet").eval(), batch_of(jars(40))
    before, again = network(batch).logits, [*range(40), 3, 3, 17]
    assert_close(network(coloured(batch.xyz[again], batch.colors[again])).logits[:40], before)
    assert changed(before, network(coloured(nudged(batch.xyz, 0), batch.colors)).logits).all()


def test_pointnets_penalty_is_the_distance_of_its_alignment_from_orthogonal():
    network, batch = registry.build("pointnet").eval(), batch_of(jars(40))
    assert network(batch).penalty == 0
    network.align_local.change[-1].bias[0] = 1
    assert network(batch).penalty == pytest.approx(0.001 * 3)


def test_a_pointnet2_centre_sees_its_ball_and_nothing_else():
    network, batch = registry.build("pointnet2", {"centres": [20, 8, 4, 2]}).eval(), batch_of(jars(900))
    inside = (batch.xyz - batch.xyz[0]).norm(dim=1) <= 0.01
    inside[0], outside = False, ~inside

    def first_centre(colors):
        return calls(network.down[0], network, coloured(batch.xyz, colors))[1][0]

    assert not changed(first_centre(batch.colors), first_centre(nudged(batch.colors, outside)))
    assert changed(first_centre(batch.colors), first_centre(nudged(batch.colors, inside)))


def test_randlanets_weights_sum_to_one_and_a_neighbours_colour_reaches_the_centre():
    block, points, features = randlanet.Block(8, 16, members=4).eval(), cloud(torch.rand(50, 3)), torch.rand(50, 8)
    assert_close(ops.attend(torch.randn(50, 4, 16), torch.ones(50, 4, 16)), torch.ones(50, 16))
    neighbour = ops.nearest(points, points, 2)[0, 1]
    assert changed(block(features, points), block(nudged(features, neighbour), points))[0]


def test_pointwebs_adjustment_equals_a_double_loop_and_links_every_pair():
    adjust, group = pointweb.Adjustment(7).eval(), torch.randn(5, 7)
    expected = group.clone()
    for i in range(5):
        for j in range(5):
            difference = group[i] if i == j else group[i] - group[j]
            expected[i] += adjust.impact(adjust.hidden(difference[None]))[0] * difference
    assert_close(adjust(group[None])[0], expected)
    assert changed(expected, adjust(nudged(group, 2)[None])[0]).all()


def test_pointcnn_minds_which_neighbour_has_which_features_and_its_x_does_not():
    layer, points, features = pointcnn.XConv(6, 32, 4, 2).eval(), cloud(torch.rand(30, 3)), torch.randn(30, 6)
    pair = ops.nearest(points, points, 8)[0, [2, 4]]
    swapped, matrices = features.index_put((pair,), features[pair.flip(0)]), []
    layer.x.register_forward_hook(lambda *call: matrices.append(call[2]))
    assert changed(layer(features, points, points), layer(swapped, points, points))[0]
    assert torch.equal(*matrices) and changed(matrices[0][0], matrices[0][1]).all()


def test_translating_a_cloud_changes_nothing_in_pointcnn():
    network, batch = registry.build("pointcnn", {"centres": [30, 20, 10, 5]}), batch_of(jars(60))
    network(batch)  # Takes the norms' moments, without which an untrained network hardly varies.
    before = network.eval()(batch).logits
    assert_close(network(coloured(batch.xyz + 0.25, batch.colors)).logits, before, atol=1e-3, rtol=0)
    assert before.std(dim=0).min() > 0.01


def test_pointmlps_geometric_affine_ignores_scale():
    stage, xyz, features = pointmlp.Stage(8, members=6), torch.rand(40, 3), torch.randn(40, 8)
    table = ops.nearest(cloud(xyz), cloud(xyz), 6)
    plain, scaled = (stage.geometric_affine(features * by, cloud(xyz * by), cloud(xyz * by), table) for by in (1, 7))
    assert_close(plain, scaled)
    assert plain.std() == pytest.approx(1, abs=0.01)


def test_dgcnn_joins_distant_points_once_their_features_are_equal():
    network, batch = dgcnn.DGCNN(members=4).eval(), batch_of(jars(60))
    assert 59 not in calls(network.layers[0], network, batch)[0][1][0]
    network.layers[0].register_forward_hook(lambda *call: call[2][[*range(59), 0]])
    assert 59 in calls(network.layers[1], network, batch)[0][1][0]


@pytest.mark.parametrize("width", [3, 5])
def test_ptv3s_sparse_convolution_equals_conv3d_at_occupied_voxels(width):
    voxels, convolve = ops.voxelise(cloud(6 * torch.rand(90, 3)), 1), ptv3.SparseConv(4, 7, width)
    features, dense, (x, y, z) = torch.randn(len(voxels), 4), torch.zeros(4, 6, 6, 6), voxels.cells.T
    dense[:, x, y, z] = features.T
    kernel = convolve.linear.weight.view(7, width, width, width, 4).movedim(4, 1)
    expected = functional.conv3d(dense, kernel, convolve.linear.bias, padding="same")
    assert_close(convolve(features, voxels), expected[:, x, y, z].T)


@pytest.mark.parametrize("patch", [[0, 1, 2, 3], [8, 9], [10, 11, 12]])
def test_ptv3s_attention_fills_a_patch_and_never_crosses_one(patch):
    attend, features, order = ptv3.PatchAttention(64, patch=4), torch.randn(13, 64), torch.randperm(13)
    reached = changed(attend(features, order, [10, 3]), attend(nudged(features, order[patch[0]]), order, [10, 3]))
    assert reached[order].nonzero().flatten().tolist() == patch


def test_a_pointnext_block_pools_its_ball_and_with_its_last_norm_zeroed_is_the_identity():
    block, points, features = pointnext.InvertedResidual(16).eval(), cloud(torch.rand(30, 3)), torch.rand(30, 16)
    groups = ops.ball(points, points, 0.4, 8)
    offsets = ops.offsets(points, points, groups)
    reached = changed(block(features, offsets, groups), block(nudged(features, 0), offsets, groups))
    assert reached.sum() > 1 and reached.nonzero()[:, 0].tolist() == sorted(
        {0, *groups.owner[groups.members == 0].tolist()}
    )
    block.expand.back.norm.weight.zero_()
    assert_close(block(features, offsets, groups), features)


def test_scaling_cloud_and_radius_together_changes_nothing_in_a_pointnext_stage():
    stage, xyz, features = pointnext.Stage((8, 16), 1, 0.3, 8).eval(), torch.rand(60, 3), torch.rand(60, 8)
    before = stage(features, cloud(xyz), cloud(xyz[:20]))
    stage.radius *= 4
    assert_close(stage(features, cloud(4 * xyz), cloud(4 * xyz[:20])), before)


def test_an_fpt_layer_reaches_the_next_voxel_and_no_further():
    voxels = ops.voxelise(cloud(torch.arange(5.0)[:, None].expand(-1, 3)), 1)
    layer, features, places = fpt.Layer(8, 64).eval(), torch.randn(5, 8), torch.rand(5, 3) - 0.5
    reached = changed(layer(features, voxels, places), layer(nudged(features, 2), voxels, places))
    assert reached.tolist() == [False, True, True, True, False]


def test_fpt_tells_points_of_one_voxel_apart_and_ignores_a_shift_of_16_voxels():
    network, xyz = fpt.FPT(voxel=1 / 64), torch.randint(-2000, 2000, (40, 3)) / 4096
    xyz[:2], colors = torch.tensor([[0.25], [0.75]]) / 64, torch.full((40, 3), 0.5)
    before = network.eval()(coloured(xyz, colors)).logits
    assert changed(before[0], before[1])
    assert_close(network(coloured(xyz + 16 / 64, colors)).logits, before)
    # Every level's centroids are those of its points, whatever the levels between.
    (_, voxels, places), _ = calls(network.down[1], network, coloured(xyz / 8, colors))
    direct = ops.voxelise(cloud(xyz / 8), 4 / 64)
    assert len(voxels) == len(direct) < 40
    assert_close(places, direct.mean(xyz / 8 * 16 % 1 - 0.5))


def test_pointenet_finds_a_planes_normal_and_survives_coincident_points():
    normal, spread = functional.normalize(torch.tensor([1.0, 2, 2]), dim=0), 0.01 * torch.randn(32, 3)
    flat = spread - (spread @ normal)[:, None] * normal
    normals, values = pointenet.surface(torch.stack([flat, flat, 0 * flat]), torch.stack([normal, -normal, normal]))
    assert_close(normals[:2], torch.stack([-normal, normal]))
    assert values[0, 0] < 1e-6 and values[0].sum() == pytest.approx(1)
    assert normals.isfinite().all() and values.isfinite().all()


@pytest.mark.parametrize("distinct", [1, 2])
def test_too_few_points_for_a_plane_get_a_normal_that_rounding_does_not_choose(distinct):
    offsets = 0.01 * torch.randn(50, distinct, 3).repeat(1, 4 // distinct, 1)
    centres = torch.randn(50, 3)
    normals, _ = pointenet.surface(offsets, centres)
    assert_close(pointenet.surface(offsets * 1.000001, centres)[0], normals, atol=1e-4, rtol=0)


def test_pointenets_encoding_matches_its_formula():
    offset = [0.01, -0.02, 0.3]
    waves = [wave(100 * x / 1000 ** (6 * i / 24)) for x in offset for wave in (math.sin, math.cos) for i in range(4)]
    assert_close(pointenet.encoding(torch.tensor(offset), 24), torch.tensor(waves))


@torch.enable_grad()
def test_fpt_starts_with_a_gradient_that_clipping_does_not_take_from_its_head():
    torch.manual_seed(0)
    network, batch = registry.build("fpt"), batch_of(jars(30), jars(30, 1))
    torch.nn.functional.cross_entropy(network(batch).logits, batch.labels).backward()
    stem, head = (
        torch.nn.utils.get_total_norm([w.grad for w in part.parameters()]) for part in (network.stem, network.head)
    )
    assert stem < 100 * head
