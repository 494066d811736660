import pytest
import torch

from minimarket.models import ops, registry
from minimarket.models.hybrid import Scale, ordered_ball
from minimarket.models.losses import Loss
from tests.models.clouds import batch_of, jars

SMALL = {"centres": (16, 8, 4, 3), "members": 5, "radii": (0.03, 0.06, 0.2, 0.4)}


@pytest.mark.parametrize("radius", [0.001, 0.02, 1])
def test_a_ball_is_full_in_order_of_distance_and_inside_its_radius(radius):
    batch = batch_of(jars(60), jars(3, 1))
    distances = ops.offsets(batch, batch, table := ordered_ball(batch, batch, radius, 6, 0)).norm(dim=2)
    assert table.shape == (63, 6) and distances.max() <= radius and (distances.diff() >= -1e-7).all()
    assert (batch.sample[table] == batch.sample[:, None]).all()


def test_the_wider_ball_sees_what_the_narrow_one_does_not_and_x_mixes_the_members():
    points = ops.Points(torch.tensor([[0, 0, 1], [0.005, 0, 1], [0, 0.015, 1]]), (3,))
    centre, features = ops.Points(points.xyz[:1], (1,)), torch.rand(3, 6)
    narrow, wide = (Scale(6, 48, radius, 3).eval() for radius in (0.01, 0.02))
    other = torch.cat([features[:2], features[2:] + 1])
    assert torch.equal(narrow(features, points, centre), narrow(other, points, centre))
    assert not torch.allclose(before := wide(features, points, centre), wide(other, points, centre))
    torch.nn.init.normal_(wide.x[1].bias)
    assert not torch.allclose(before, wide(features, points, centre))


def test_it_fits_a_few_samples_with_every_weight_in_use():
    torch.manual_seed(0)
    network, batch = registry.build("hybrid", SMALL), batch_of(*(jars(30, seed) for seed in range(3)))
    optimizer = torch.optim.Adam(network.parameters(), 0.003, fused=True)
    for _ in range(20):
        optimizer.zero_grad()
        Loss()(network(batch), batch.labels).backward()
        optimizer.step()
    assert all(weight.grad.any() for name, weight in network.named_parameters() if name.endswith(("weight", "kernel")))
    assert torch.equal(network.eval()(batch).logits.argmax(dim=1), batch.labels)
