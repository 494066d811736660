"""The time of a training step, with the recipe's loss and optimizer, and of labelling."""

from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import torch

from benchmarks.gpu.samples import milliseconds, sample
from benchmarks.textbook import rows_of
from benchmarks.textbook_operators import textbook
from minimarket.models.batch import Batch
from minimarket.models.ops.precision import mixed
from minimarket.pipeline.points.learner import Learner
from minimarket.pipeline.points.recipe import read_recipe
from minimarket.pipeline.points.team import Team
from tests.models.clouds import batch_of

HEADINGS = ["Network", "Training", "Paper", "Share", "Deterministic", "Batch of 10", "Labelling", "GPU GB"]
TEXTBOOK_HEADINGS = ["Batch of 1", "Textbook", "Ratio"]
_OBJECTS = (1, 10, 2, 9, 3, 8, 4, 7, 5, 6)
"""A sample of the paper's is the target and 0 to 9 aliens, and the rest is padding."""


def row(name: str, chunk: int, device: torch.device, paper: float, against_textbook: bool) -> list[str]:
    torch.manual_seed(0)
    on_gpu, recipe = device.type == "cuda", read_recipe(name, {}, None)
    samples = [sample(chunk, objects, seed) for seed, objects in enumerate(_OBJECTS if on_gpu else _OBJECTS[-2:])]
    learner, rounds = Learner(recipe, Team(device)), 4 if on_gpu else 1
    train = partial(learner.learn, rate=1e-4)

    @torch.no_grad()
    def label(batch: Batch) -> None:
        with mixed(device, learner.kind):
            learner.network.eval()(batch.to(device)).logits.cpu()

    def each(work: Callable[[Batch], object], size: int) -> float:
        batches = [batch_of(*samples[first : first + size]) for first in range(0, len(samples), size)]
        batches = [batch.pinned() if on_gpu else batch for batch in batches]
        return milliseconds(work, batches, device, rounds) * len(batches) / len(samples)

    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    training = each(train, recipe.batch_size)
    memory = f"{torch.cuda.max_memory_allocated(device) / 1e9:.1f}" if on_gpu else "–"
    with patch.object(learner, "deterministic", True):
        in_order = each(train, recipe.batch_size)
    others = (in_order, each(train, len(_OBJECTS)), each(label, recipe.batch_size))
    published = [f"{paper:.0f}", f"{training / paper:.2f}"] if paper else ["–", "–"]
    cells = [f"{training:.1f}", *published, *(f"{own:.1f}" for own in others), memory]
    if not against_textbook:
        return cells
    alone = each(train, 1)
    with textbook(), patch.object(learner, "kind", torch.float32):
        slow = milliseconds(train, [rows_of(batch_of(samples[-1]), len(_OBJECTS) * chunk)], device, rounds)
    return [*cells, f"{alone:.1f}", f"{slow:.1f}", f"{slow / alone:.1f}"]
