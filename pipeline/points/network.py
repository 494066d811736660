"""Feeding a point network, scoring its answers, and keeping its tensors on disk."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from minimarket.models.batch import Batch
from minimarket.models.ops.precision import fastest, mixed
from minimarket.pipeline.points.recipe import Precision
from minimarket.pipeline.points.sample import Sample
from minimarket.pipeline.tensors import damaged

WEIGHTS = "weights.safetensors"
TARGET = 0
"""The first item's class, as in the paper's labels. The background's is the last."""


def number_type(precision: Precision, device: torch.device) -> torch.dtype:
    """What a network multiplies in. Its weights and all positions stay in float32."""
    return fastest(device) if precision == "auto" else getattr(torch, precision)


def as_batch(samples: Sequence[Sample], items: int = 1) -> Batch | None:
    """Each is centred, so that a tile of a scene far from its origin looks like a sample. None if all are empty."""
    if not (samples := [sample for sample in samples if len(sample.points)]):
        return None
    return Batch.pack(
        [sample.points - sample.points.mean(axis=0) for sample in samples],
        [sample.colors for sample in samples],
        [np.where(sample.labels, sample.labels.astype(np.int64) - 1, items) for sample in samples],
    )


@torch.no_grad()
def item_chances(
    network: torch.nn.Module, samples: Sequence[Sample], precision: Precision = "auto"
) -> list[np.ndarray]:
    """For each sample, N×K: the probability that each point is each item."""
    chances = np.empty((0, 1), np.float32)
    if (batch := as_batch(samples)) is not None:
        device = next(network.parameters()).device
        with mixed(device, number_type(precision, device)):
            logits = network.eval()(batch.to(device)).logits.float()
        chances = logits.T.contiguous().softmax(dim=0)[:-1].T.cpu().numpy()  # Torch is slow along a short last axis.
    return np.split(chances, np.cumsum([len(sample.points) for sample in samples])[:-1])


def target_chances(network: torch.nn.Module, samples: Sequence[Sample]) -> list[np.ndarray]:
    """For each sample, the probability that each point is a network's one target."""
    return [own[:, TARGET] for own in item_chances(network, samples)]


def point_scores(answers: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """From each sample's (truth, answer) labels, pooled over all their points and items."""
    return scores_of(point_counts(answers))


def point_counts(answers: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """How many points were rightly rejected, falsely taken, missed and found. One taken for another item is both."""
    counts = np.zeros(4, int)
    for truth, said in answers:
        right, is_item, taken = truth == said, truth > 0, said > 0
        counts += [
            np.count_nonzero(own) for own in (right & ~is_item, taken & ~right, is_item & ~right, right & is_item)
        ]
    return counts.tolist()


def scores_of(counts: Sequence[float]) -> dict[str, float]:
    rejected, false, missed, found = counts
    iou = found / max(found + false + missed, 1)
    return {
        "iou": iou,
        "mean_iou": (iou + rejected / max(rejected + false + missed, 1)) / 2,
        "precision": found / max(found + false, 1),
        "recall": found / max(found + missed, 1),
    }


def load_weights(network: torch.nn.Module, tensors: dict[str, torch.Tensor], path: Path) -> None:
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise damaged(path) from None
