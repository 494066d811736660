"""Whether a device computes what the CPU does. On the CPU itself, plain torch stands in for the device."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor

from benchmarks.gpu.samples import milliseconds, sample
from benchmarks.textbook_operators import textbook
from minimarket.models import ops
from minimarket.models.batch import Batch
from minimarket.models.losses import Loss
from minimarket.pipeline.points.learner import Learner
from minimarket.pipeline.points.recipe import read_recipe
from minimarket.pipeline.points.team import Team
from tests.models.clouds import batch_of
from tests.models.paths import settled, taking

FAILED = "FAILED"
OPERATOR_HEADINGS = ["Operator", "Error", "Without Triton", "ms", "Without Triton", "Textbook"]
NETWORK_HEADINGS = ["Network", "Logits' error", "Labels changed", "Gradient's error", "Training repeats"]

_ROUNDING = 1e-4
_LOGITS = 0.01
_GRADIENT = 0.05
"""Rounding can hand a maximum to another point, and with it all of that channel's gradient."""

Operator = Callable[[Batch, Tensor], Tensor]


def _centres(batch: Batch) -> ops.Points:
    return batch.select([torch.arange(0, len(batch), 20, device=batch.xyz.device)])[0]


def _feature_gaps(batch: Batch, features: Tensor) -> Tensor:
    """Distances and not rows, because products of wide features round otherwise on each device."""
    return (features[ops.nearest_features(features, batch, 20)[:, -1]] - features).norm(dim=1)


def _groups(batch: Batch) -> ops.Groups:
    return ops.Groups.of_table(torch.arange(len(batch), device=batch.xyz.device).view(-1, 10))


def _convolved(batch: Batch, features: Tensor) -> Tensor:
    voxels = ops.voxelise(batch, 0.005)
    return voxels.convolve(voxels.max(features[:, :4]) + voxels.mean(features[:, 4:8]), features[:8, :108], 3)


_SEARCHES: dict[str, Operator] = {
    "farthest": lambda batch, _: ops.farthest(batch, 1024)[1],
    "nearest": lambda batch, _: ops.nearest(batch, batch, 16),
    "ball": lambda batch, _: ops.ball(batch, _centres(batch), 0.01, 32, 0).members,
    "nearest_features": _feature_gaps,
    "interpolate": lambda batch, features: ops.interpolate(features[::20], _centres(batch), batch),
    "group_max": lambda batch, features: ops.group_max(features, _groups(batch)),
}
_OTHERS: dict[str, Operator] = {
    "member_max": lambda batch, features: ops.member_max(features, _groups(batch)),
    "group_mean": lambda batch, features: ops.group_mean(features, _groups(batch)),
    "attend": lambda batch, features: ops.attend(*[features.unflatten(0, (-1, 10))] * 2),
    "voxelise": lambda batch, _: torch.cat([(voxels := ops.voxelise(batch, 0.005)).parent, *voxels.orders]),
    "Voxels.convolve": _convolved,
}


def operators(chunk: int, device: torch.device) -> dict[str, Callable[[], list[str]]]:
    batch = batch_of(sample(chunk, 10))
    features = (10 * batch.features @ torch.randn(6, 128, generator=torch.Generator().manual_seed(0))).tanh()
    return {name: partial(_operator, name, batch, features, device) for name in _SEARCHES | _OTHERS}


def _operator(name: str, batch: Batch, features: Tensor, device: torch.device) -> list[str]:
    work = (_SEARCHES | _OTHERS)[name]
    expected, there, given = work(batch, features), batch.to(device), features.to(device)
    limit, errors, times = _LOGITS if name == "nearest_features" else _ROUNDING, [], []
    for path in (_own_path(device), taking("plain torch")):
        with path:
            errors.append(_judged(_error(work(there, given), expected), limit * expected.is_floating_point()))
            times.append(f"{milliseconds(partial(work, there), [given], device):.2f}")
    with textbook():
        slow = f"{milliseconds(partial(work, there), [given], device, rounds=2):.2f}" if name in _SEARCHES else "–"
    return [*errors, *times, slow]


def network(name: str, chunk: int, device: torch.device) -> list[str]:
    """In float32 with the same untrained weights, and then whether a deterministic training repeats exactly."""
    batch = batch_of(sample(chunk, 7), sample(chunk, 3, seed=1))
    ours = settled(name, {}, batch)
    expected, expected_gradient = _logits_and_gradient(ours, batch)
    with _own_path(device):
        logits, gradient = _logits_and_gradient(copy.deepcopy(ours).to(device), batch.to(device))
    level = expected.mean(dim=0)
    changed = ((logits - level).argmax(dim=1) != (expected - level).argmax(dim=1)).float().mean()
    first, second = (_trained(name, batch, device) for _ in range(2))
    return [
        _judged(_error(logits - level, expected - level), _LOGITS),
        f"{changed:.2%}",
        _judged(_error(gradient, expected_gradient), _GRADIENT),
        "yes" if torch.equal(first, second) and first.isfinite().all() else FAILED,
    ]


def _own_path(device: torch.device) -> AbstractContextManager[None]:
    return taking("cuda" if device.type == "cuda" else "plain torch")


def _logits_and_gradient(network: torch.nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
    assert batch.labels is not None
    prediction = network(batch)
    gradients = torch.autograd.grad(Loss()(prediction, batch.labels), list(network.parameters()))
    return prediction.logits.detach().cpu(), torch.cat([own.flatten() for own in gradients]).cpu()


def _trained(name: str, batch: Batch, device: torch.device) -> Tensor:
    torch.manual_seed(0)
    learner = Learner(read_recipe(name, {"deterministic": True}, None), Team(device))
    for _ in range(2):
        learner.learn(batch, 1e-3)
    return torch.nn.utils.parameters_to_vector(learner.network.parameters()).detach()


def _error(got: Tensor, expected: Tensor) -> float:
    """Relative, or for rows the share that differ."""
    if got.shape != expected.shape:
        return 1.0
    got = got.cpu()
    return float(
        (got - expected).norm() / expected.norm() if got.is_floating_point() else (got != expected).float().mean()
    )


def _judged(error: float, limit: float) -> str:
    return f"{error:.1g}" + ("" if error <= limit else f" {FAILED}")
