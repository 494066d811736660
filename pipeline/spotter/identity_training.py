"""Teach the namer from the examples that a run keeps, and find out which items it confuses."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from minimarket.core.errors import Progress
from minimarket.models.spotter.namer import Namer
from minimarket.pipeline.spotter.describe import HIDDEN, LENGTHS, Descriptions, joined
from minimarket.pipeline.spotter.examples import fold_of, is_impostor
from minimarket.pipeline.spotter.weights import save_namer

_BATCH = 256
_NONE_SHARE = 0.35
_CONFUSED_AT = 0.03


def learn_identity(
    folder: Path,
    names: Mapping[str, str],
    examples: Sequence[Descriptions],
    strangers: Descriptions,
    seed: int,
    progress: Progress,
) -> dict[str, Any]:
    """Write the namer into the run, and return its scores on views that it had not yet learnt from."""
    torch.manual_seed(seed)
    count, numbered = len(names), [np.arange(len(part)) for part in (*examples, strangers)]
    everything = joined([*examples, strangers])
    items = np.concatenate([np.where(is_impostor(index), count, item) for item, index in enumerate(numbered)])
    held_out = np.concatenate([fold_of(index) == 0 for index in numbered])
    looks, colors, sizes, truth = map(torch.from_numpy, (*vars(everything).values(), items))

    namer = Namer(looks, colors, sizes, truth, count)
    features = (*namer.features(looks, colors)[:2], sizes)
    numbers = np.bincount(items)
    odds = np.where(items == count, _NONE_SHARE, (1 - _NONE_SHARE) / count) / numbers[items]
    steps = int(np.clip(len(items) // 16, 120, 1800))
    _fit(namer, features, truth, torch.from_numpy(odds * ~held_out), steps, 3e-3)
    progress("Telling the items apart", 2, 3)
    with torch.no_grad():
        evidence = namer(looks[held_out], colors[held_out], sizes[held_out]).numpy()
    _fit(namer, features, truth, torch.from_numpy(odds), steps // 2, 1.5e-3)

    save_namer(
        folder, namer, everything[:2], json.dumps({"names": dict(names), "largest": namer.largest.exp().tolist()})
    )
    progress("Telling the items apart", 3, 3)
    return _scores(list(names), items[held_out], np.where(evidence.max(axis=1) > 0, evidence.argmax(axis=1), count))


def _fit(namer: Namer, features: tuple[Tensor, ...], truth: Tensor, odds: Tensor, steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(namer.parameters(), rate, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    none = len(namer.prototypes)
    namer.train()
    for batch in torch.multinomial(odds, steps * _BATCH, replacement=True).view(steps, _BATCH):
        looks, colors, sizes = (feature[batch] for feature in features)
        # A real camera's picture of an item differs from any composed one, so each is moved well away from itself.
        looks = looks.lerp(looks.roll(1, 0), 0.45 * torch.rand(_BATCH, 1)) + 0.8 * torch.randn_like(looks)
        colors = colors + 0.3 * torch.randn_like(colors)
        # The same look at another size is another product. It can only be known to be smaller if all of it shows.
        resized = torch.rand(_BATCH) < 0.06
        smaller = (torch.rand(_BATCH) < 0.5) & (sizes[:, HIDDEN] < 0.02)
        change = resized * (0.35 + 0.5 * torch.rand(_BATCH)) * torch.where(smaller, -1.4, 1.0)
        sizes[:, :LENGTHS] += (change + 0.025 * torch.randn(_BATCH))[:, None]
        wanted = torch.where(resized, none, truth[batch])
        loss = functional.cross_entropy(namer.logits(looks, colors, sizes), wanted, label_smoothing=0.02)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    namer.eval()


def _scores(keys: list[str], truth: np.ndarray, said: np.ndarray) -> dict[str, Any]:
    none = len(keys)
    table = np.zeros((none + 1, none + 1))
    np.add.at(table, (truth, said), 1)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    confused = [
        {"item": keys[item], "taken_for": keys[other], "share": round(float(shares[item, other]), 3)}
        for item, other in np.argwhere((shares[:none, :none] >= _CONFUSED_AT) & (table[:none, :none] > 1))
        if item != other
    ]
    return {
        "named_rightly": float(np.diagonal(shares)[:none].mean()),
        "strangers_accepted": float(1 - shares[none, none]),
        "confusions": sorted(confused, key=lambda pair: -float(pair["share"])),  # type: ignore[arg-type]
    }
