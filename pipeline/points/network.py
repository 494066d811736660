"""Feeding a point network, scoring its answers, and keeping its tensors on disk."""

import ctypes
import platform
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from minimarket.models.batch import Batch
from minimarket.models.ops.precision import fastest, mixed
from minimarket.pipeline.points.recipe import Precision
from minimarket.pipeline.points.samples import Sample
from minimarket.pipeline.tensors import damaged

WEIGHTS = "weights.safetensors"
TARGET = 0
"""The target's class, as in the paper's labels."""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def keep_freed_memory() -> None:
    """Have glibc keep up to 1 GB for the next pass. By default it hands that back, and faults it in again each time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 25)  # The most that it would rise to, had the line above not pinned it.


def number_type(precision: Precision, device: torch.device) -> torch.dtype:
    """What a network multiplies in. Its weights and all positions stay in float32."""
    return fastest(device) if precision == "auto" else getattr(torch, precision)


def as_batch(samples: Sequence[Sample]) -> Batch | None:
    """Each is centred, so that a tile of a scene far from its origin looks like a sample. None if all are empty."""
    if not (samples := [sample for sample in samples if len(sample.points)]):
        return None
    return Batch.pack(
        [sample.points - sample.points.mean(axis=0) for sample in samples],
        [sample.colors for sample in samples],
        [np.where(sample.is_target, TARGET, 1 - TARGET) for sample in samples],
    )


@torch.no_grad()
def target_chances(
    network: torch.nn.Module, samples: Sequence[Sample], precision: Precision = "auto"
) -> list[np.ndarray]:
    """For each sample, the probability that each point is the target."""
    keep_freed_memory()
    chances = np.empty(0, np.float32)
    if (batch := as_batch(samples)) is not None:
        device = next(network.parameters()).device
        with mixed(device, number_type(precision, device)):
            logits = network.eval()(batch.to(device)).logits.float()
        chances = (logits[:, TARGET] - logits[:, 1 - TARGET]).sigmoid().cpu().numpy()
    return np.split(chances, np.cumsum([len(sample.points) for sample in samples])[:-1])


def point_scores(answers: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """From each sample's (truth, answer) masks of the target, pooled over all their points."""
    return scores_of(point_counts(answers))


def point_counts(answers: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """How many points were rightly rejected, falsely taken, missed and found."""
    counts = sum((np.bincount(2 * truth.astype(int) + said, minlength=4) for truth, said in answers), np.zeros(4, int))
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
