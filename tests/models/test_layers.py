import copy

import pytest
import torch
from torch.nn import functional

from minimarket.models import ops, pointweb
from minimarket.models.dgcnn import EdgeConv
from minimarket.models.layers import MLP, Abstraction, Dense, HalfDropout, Norm

pytestmark = pytest.mark.usefixtures("either_path")
COUNTS = [1, 70, 3, 26]


def assert_same_values_and_gradients(ours, reference, inputs, reference_inputs=None):
    torch.testing.assert_close(ours, reference, atol=1e-4, rtol=1e-4)
    push = torch.randn_like(ours)
    expected = torch.autograd.grad(reference, reference_inputs or inputs, push)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs, push), expected, atol=5e-4, rtol=1e-3)


@pytest.mark.parametrize("learned", [True, False])
def test_offsets_are_each_member_less_its_centre(learned):
    points, centres = (ops.Points(torch.rand(count, 3, requires_grad=learned), (count,)) for count in (30, 4))
    groups, table = ops.Groups(torch.randint(30, (100,)), torch.tensor(COUNTS)), torch.randint(30, (4, 6))
    ragged, square = ops.offsets(points, centres, groups), ops.offsets(points, centres, table)
    assert torch.equal(ragged, points.xyz[groups.members] - centres.xyz[groups.owner])
    assert torch.equal(square, points.xyz[table] - centres.xyz[:, None]) and square.requires_grad == learned


@pytest.mark.parametrize(("pool", "reference"), [(ops.group_max, torch.amax), (ops.group_mean, torch.mean)])
def test_pooling_matches_a_loop_over_groups(pool, reference):
    values, groups = torch.randn(100, 11, requires_grad=True), ops.Groups(torch.arange(100), torch.tensor(COUNTS))
    expected = torch.stack([reference(group, dim=0) for group in values.split(COUNTS)])
    assert_same_values_and_gradients(pool(values, groups), expected, [values])


@pytest.mark.parametrize("width", [1, 11, 70])
def test_the_peak_of_each_groups_members_matches_a_loop(width):
    features, signs = torch.randn(30, width, requires_grad=True), torch.randn(width).sign()
    groups = ops.Groups(torch.randint(30, (100,)), torch.tensor(COUNTS))
    expected = torch.stack([(features[own] * signs).amax(dim=0) * signs for own in groups.members.split(COUNTS)])
    assert_same_values_and_gradients(ops.member_max(features, groups, signs), expected, [features])


@pytest.mark.parametrize(("count", "width"), [(1, 3), (40, 3), (20, 5)])
def test_attention_between_voxels_matches_a_loop_over_directions(count, width):
    voxels = ops.voxelise(ops.Points(4 * torch.rand(count, 3), (count,)), 1)
    given = [torch.randn(rows, 2, 9, requires_grad=True) for rows in (len(voxels), width**3, len(voxels))]
    queries, directions, values = given
    around = voxels.around(values.flatten(1), width).unflatten(2, (2, 9)).unbind(1)
    expected = sum((queries * way).sum(dim=2, keepdim=True) * own for way, own in zip(directions, around, strict=True))
    assert_same_values_and_gradients(voxels.attend(*given, width), expected, given)


@pytest.mark.parametrize("training", [True, False])
def test_an_edge_convolution_equals_torchs_layers_on_every_edge(training):
    ours, neighbours = EdgeConv(5, 9).train(training), torch.randint(20, (20, 4))
    ours.layer.norm.weight.data.normal_()
    ours.layer.norm.batches = 100
    plain, features = copy.deepcopy(ours.layer), (torch.randn(20, 5) + 3).requires_grad_()
    point = features[:, None].expand(-1, 4, -1)
    edges = plain.linear(torch.cat([features[neighbours] - point, point], dim=2)).flatten(0, 1)
    expected = functional.leaky_relu(torch.nn.BatchNorm1d.forward(plain.norm, edges), 0.2).view(20, 4, 9).amax(dim=1)
    out = ours(features, neighbours)
    assert_same_values_and_gradients(out, expected, [features, *ours.parameters()], [features, *plain.parameters()])
    torch.testing.assert_close(ours.layer.norm.running_mean, plain.norm.running_mean)
    torch.testing.assert_close(ours.layer.norm.running_var, plain.norm.running_var)


@pytest.mark.parametrize("k", [1, 9])
def test_weighted_differences_match_the_tensor_of_all_differences(k):
    members, pairs = (torch.randn(shape, requires_grad=True) for shape in ((5, k, 7), (5, k, k, 3)))
    impact, differences = torch.nn.Linear(3, 7), members[:, :, None] - members[:, None] * (1 - torch.eye(k))[:, :, None]
    torch.testing.assert_close(pointweb.differences(members), differences)
    ours, expected = pointweb.weighted_differences(members, pairs, impact), (impact(pairs) * differences).sum(dim=2)
    assert_same_values_and_gradients(ours, expected, [members, pairs, *impact.parameters()])


@pytest.mark.parametrize("pooled", [True, False])
def test_identical_points_give_small_gradients_through_many_norms(pooled):
    layers, features = MLP(*[8] * 30, 16, slope=0.2), torch.full((100, 8), 0.3, requires_grad=True)
    out = layers(features, ops.Groups(torch.arange(100), torch.tensor(COUNTS)) if pooled else None)
    gradients = torch.autograd.grad(out, [features, *layers.parameters()], torch.randn_like(out))
    assert torch.nn.utils.get_total_norm(gradients) < 1e4


def test_interpolation_weighs_the_three_nearest_by_inverse_squared_distance():
    coarse, fine = ops.Points(torch.rand(30, 3), (30,)), ops.Points(torch.rand(80, 3), (80,))
    features = torch.randn(30, 7, requires_grad=True)
    gaps, rows = (fine.xyz[:, None] - coarse.xyz).square().sum(dim=2).topk(3, largest=False)
    expected = (features[rows] * functional.normalize(1 / gaps, p=1)[:, :, None]).sum(dim=1)
    assert_same_values_and_gradients(ops.interpolate(features, coarse, fine), expected, [features])
    torch.testing.assert_close(ops.interpolate(features, coarse, coarse), features)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("slope", [0.0, 0.2, 1.0])
def test_a_dense_layer_equals_torchs_linear_batch_norm_and_relu(training, pooled, slope):
    ours = Dense(6, 13, slope=slope).train(training)
    for tensor in (ours.norm.weight, ours.norm.bias, ours.norm.running_mean):
        tensor.data.normal_()
    ours.norm.batches = 100
    plain, features = copy.deepcopy(ours), (torch.randn(100, 6) + 3).requires_grad_()
    expected = functional.leaky_relu(torch.nn.BatchNorm1d.forward(plain.norm, plain.linear(features)), slope)
    if pooled:
        expected = torch.stack([group.amax(dim=0) for group in expected.split(COUNTS)])
    pool = ops.Groups(torch.arange(100), torch.tensor(COUNTS)) if pooled else None
    with torch.no_grad():
        torch.testing.assert_close(copy.deepcopy(ours)(features, pool), expected, atol=1e-4, rtol=1e-4)
    out = ours(features, pool)
    assert_same_values_and_gradients(out, expected, [features, *ours.parameters()], [features, *plain.parameters()])
    torch.testing.assert_close(ours.norm.running_mean, plain.norm.running_mean)
    torch.testing.assert_close(ours.norm.running_var, plain.norm.running_var)


def test_running_moments_start_from_the_first_batch_and_resume_exactly():
    first, second, resumed = 0.001 * torch.randn(500, 3), 0.001 * torch.randn(500, 3), Norm(3)
    norm = Norm(3, momentum=0.01)
    norm(first)
    torch.testing.assert_close(norm.running_var, first.var(dim=0), atol=0, rtol=1e-4)
    resumed.load_state_dict(norm.state_dict())
    norm(second)
    resumed(second)
    assert torch.equal(resumed.running_var, norm.running_var)


def test_mapping_before_the_gather_equals_mapping_after_it():
    stage, groups = Abstraction(20, 8, 8), ops.Groups(torch.randint(30, (100,)), torch.tensor(COUNTS))
    features, offsets = torch.randn(30, 20, requires_grad=True), torch.randn(100, 3)
    members = stage.rest[0](stage.first(torch.cat([offsets, features[groups.members]], dim=1)))
    expected = torch.stack([group.amax(dim=0) for group in members.split(COUNTS)])
    assert_same_values_and_gradients(stage(features, offsets, groups), expected, [features, *stage.parameters()])


def test_dropout_zeroes_half_of_every_channel_and_doubles_the_rest():
    out = HalfDropout()(torch.ones(4001, 9))
    assert out.unique().tolist() == [0, 2] and (out.mean(dim=0) - 1).abs().max() < 0.07
