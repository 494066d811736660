import copy

import pytest
import torch
from torch.nn import functional

from minimarket.models import ops
from minimarket.models.layers import Abstraction, Dense, HalfDropout, Norm

pytestmark = pytest.mark.usefixtures("either_path")
COUNTS = [1, 70, 3, 26]


def assert_same_values_and_gradients(ours, reference, inputs, reference_inputs=None):
    torch.testing.assert_close(ours, reference, atol=1e-4, rtol=1e-4)
    push = torch.randn_like(ours)
    expected = torch.autograd.grad(reference, reference_inputs or inputs, push)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs, push), expected, atol=5e-4, rtol=1e-3)


def test_gathering_matches_indexing():
    features, rows = torch.randn(9, 5, requires_grad=True), torch.randint(9, (20, 4))
    assert_same_values_and_gradients(ops.gather(features, rows), features[rows], [features])


@pytest.mark.parametrize(("pool", "reference"), [(ops.group_max, torch.amax), (ops.group_mean, torch.mean)])
def test_pooling_matches_a_loop_over_groups(pool, reference):
    values, groups = torch.randn(100, 11, requires_grad=True), ops.Groups(torch.arange(100), torch.tensor(COUNTS))
    expected = torch.stack([reference(group, dim=0) for group in values.split(COUNTS)])
    assert_same_values_and_gradients(pool(values, groups), expected, [values])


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
    out = ours(features, ops.Groups(torch.arange(100), torch.tensor(COUNTS)) if pooled else None)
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
