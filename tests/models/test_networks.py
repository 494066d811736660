"""What every network promises."""

import copy

import numpy as np
import pytest
import torch

from minimarket.models import registry
from minimarket.models.losses import Loss
from minimarket.models.ops import device
from minimarket.models.ops.precision import fastest, mixed
from minimarket.pipeline.points.recipe import read_recipe
from tests.models.clouds import batch_of, jars

# The counts of the implementations that match the paper's table.
PARAMETERS = {
    "pointnet": 3_543_270,
    "pointnet2": 966_754,
    "randlanet": 1_300_098,
    "pointweb": 979_761,
    "pointcnn": 1_449_170,
    "pointmlp": 15_295_322,
    "dgcnn": 1_275_650,
    "ptv3": 31_682_626,
    "pointnext": 17_806_626,
    "fpt": 37_862_006,
    "pointenet": 8_679_040,
}
SMALL = {"centres": (16, 8, 4, 3), "members": 5, "radii": (0.03, 0.06, 0.2, 0.4), "voxel": 0.02}
SAMPLES = [jars(30, seed) for seed in range(3)]
COINCIDENT = np.full((7, 3), 0.25), np.full((7, 3), 0.5), np.zeros(7, int)


def small(name, **more):
    return registry.build(name, {key: SMALL[key] for key in SMALL.keys() & registry.settings(name)} | more)


def learn_from(network, batch):
    network.train().zero_grad()
    loss = Loss()(network(batch), batch.labels)
    loss.backward()
    return loss


@torch.no_grad()
def logits(network, *samples):
    return network.eval()(batch_of(*samples)).logits


@pytest.fixture(scope="module", params=PARAMETERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def network(name):
    """Trained until it labels every point of `SAMPLES`, or for 100 steps."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network, batch = small(name), batch_of(*SAMPLES)
    optimizer = torch.optim.Adam(network.parameters(), 0.001, fused=True)
    for step in range(1, 101):
        learn_from(network, batch)
        optimizer.step()
        if step % 4 == 0 and torch.equal(logits(network, *SAMPLES).argmax(dim=1), batch.labels):
            break
    torch.set_num_threads(threads)
    return network


def test_it_has_the_published_number_of_parameters(name):
    assert registry.parameter_count(name) == pytest.approx(PARAMETERS[name], rel=0.002)


def test_its_recipe_is_valid_and_uses_the_default_settings(name):
    recipe = read_recipe(name, None, None)
    assert recipe.network == registry.settings(name) and {"loss", "optimizer"} <= recipe.model_fields_set


def test_it_fits_a_few_samples_perfectly(network):
    assert torch.equal(logits(network, *SAMPLES).argmax(dim=1), batch_of(*SAMPLES).labels)


def test_no_weight_goes_unused(network):
    # In evaluation, because in training batch norm cancels the bias before it.
    outputs = network.eval()(batch_of(*SAMPLES)).logits
    names, weights = zip(*network.named_parameters(), strict=True)
    gradients = torch.autograd.grad(outputs, weights, torch.randn_like(outputs))
    assert [name for name, gradient in zip(names, gradients, strict=True) if not gradient.any()] == []


def test_other_samples_change_no_logit(network):
    sample = jars(70, seed=4)
    overlapping = (sample[0][:41] + 0.001, 1 - sample[1][:41], sample[2][:41])
    together = logits(network, overlapping, sample, jars(2, count=1))
    torch.testing.assert_close(together[41:111], logits(network, sample), atol=1e-3, rtol=1e-3)


def test_the_path_that_a_gpu_takes_gives_the_same_logits(network, monkeypatch):
    batch = batch_of(jars(70, seed=4), jars(3, count=1))
    with torch.no_grad():
        expected = network.eval()(batch).logits
        monkeypatch.setattr(device, "has_kernels", lambda tensor: False)
        with torch.device("meta"):  # A tensor that is not made on the batch's device now fails, as it would on a GPU.
            outputs = network(batch.to("cpu")).logits
    torch.testing.assert_close(outputs, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("path", ["kernels", "plain torch"])
def test_in_bfloat16_it_gives_nearly_the_same_logits_and_finite_gradients(network, path, monkeypatch):
    # A sample that it trained on: on a stranger, logits can run into the millions, and any rounding moves them.
    sample = SAMPLES[0]
    few = tuple(rows[::8] for rows in sample)  # Most processors only emulate the type.
    expected, network = logits(network, sample), copy.deepcopy(network)
    if path != "kernels":
        monkeypatch.setattr(device, "has_kernels", lambda tensor: False)
    with mixed(torch.device("cpu"), torch.bfloat16):
        outputs, batch = logits(network, sample), batch_of(few)
        loss = Loss()(network.train()(batch), batch.labels)
    assert outputs.dtype == torch.bfloat16 or not torch.equal(outputs, expected)
    assert (outputs - expected).abs().mean() < 0.2 * expected.abs().mean()
    assert torch.nn.utils.get_total_norm(torch.autograd.grad(loss, list(network.parameters()))) < torch.inf


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")
def test_a_gpu_gives_the_same_logits_and_trains_in_mixed_precision(network):
    sample, expected = jars(700, seed=4), logits(network, jars(700, seed=4))
    network, batch = copy.deepcopy(network).cuda(), batch_of(sample).to("cuda")
    assert (network(batch).logits.cpu() - expected).abs().median() < 1e-3 * expected.abs().mean()
    with mixed(batch.xyz.device, fastest(batch.xyz.device)):
        loss = Loss()(network.train()(batch), batch.labels)
    assert torch.nn.utils.get_total_norm(torch.autograd.grad(loss, list(network.parameters()))) < torch.inf


def test_identical_points_give_finite_gradients_on_the_path_that_a_gpu_takes(network, monkeypatch):
    monkeypatch.setattr(device, "has_kernels", lambda tensor: False)
    learn_from(network := copy.deepcopy(network), batch_of(COINCIDENT))
    assert torch.nn.utils.get_total_norm([weight.grad for weight in network.parameters()]) < torch.inf


def test_it_trains_on_one_sample_however_tiny(network):
    network = copy.deepcopy(network)
    for sample in (jars(1, count=1), COINCIDENT, jars(20)):
        assert learn_from(network, batch_of(sample)).isfinite()
        assert torch.nn.utils.get_total_norm([weight.grad for weight in network.parameters()]) < torch.inf
        outputs = logits(network, sample)
        assert outputs.shape == (len(sample[0]), 2) and outputs.isfinite().all()


@pytest.mark.parametrize("kind", ["pointnet2", "pointweb", "pointcnn", "pointmlp", "pointnext", "pointenet"])
def test_scoring_a_share_of_the_points_gives_their_own_logits(kind, monkeypatch):
    network, batch = small(kind, scored_points=10).eval(), batch_of(jars(40), jars(4))
    whole = network(batch)
    monkeypatch.setattr(network.up, "training", True)
    share = network(batch)
    assert whole.rows is None and batch.sample[share.rows].bincount().tolist() == [10, 4]
    torch.testing.assert_close(share.logits, whole.logits[share.rows])
