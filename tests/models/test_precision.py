"""Mixed precision, forced on whatever the processor is."""

import pytest
import torch

from minimarket.models import ops, pointweb
from minimarket.models.layers import Dense
from minimarket.models.ops import precision

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("generation", "kind"), [(6, torch.float32), (7, torch.float16), (8, torch.bfloat16), (12, torch.bfloat16)]
)
def test_a_gpu_gets_the_type_that_its_tensor_cores_take(monkeypatch, generation, kind):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda where: (generation, 0))
    assert precision.fastest(torch.device("cuda")) == kind


def test_wide_layers_multiply_in_16_bits_and_those_that_read_positions_in_32(either_path):
    xyz = 2 + 0.001 * torch.rand(200, 3)  # All one point, to bfloat16.
    points, narrow, wide = ops.Points(xyz, (200,)), Dense(3, 64), Dense(64, 64)

    def geometry():
        centres, _ = ops.farthest(points, 20)
        balls = ops.ball(points, centres, 0.0003, 200).members.sort().values
        return narrow(xyz), balls, ops.interpolate(centres.xyz, centres, points), ops.nearest_features(xyz, points, 4)

    expected = geometry()
    with precision.mixed(xyz.device, torch.bfloat16):
        torch.testing.assert_close(geometry(), expected, atol=0, rtol=0)
        assert wide.map(expected[0]).dtype == torch.bfloat16


def test_weighted_differences_of_nearly_equal_members_lose_nothing(either_path):
    given = 5 + 0.01 * torch.randn(3, 4, 20), torch.rand(3, 4, 4, 16), torch.nn.Linear(16, 20)
    expected = pointweb.weighted_differences(*given)
    with precision.mixed(expected.device, torch.bfloat16):
        assert torch.equal(pointweb.weighted_differences(*given), expected)
