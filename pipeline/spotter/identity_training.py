"""Teach the namer from the examples that a run keeps."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from minimarket.core.errors import Progress
from minimarket.models.spotter.namer import Namer
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter.describe import HIDDEN, LENGTHS, joined
from minimarket.pipeline.spotter.examples import fold_of, is_impostor
from minimarket.pipeline.spotter.store import STRANGERS, Store
from minimarket.pipeline.spotter.trial import Trial
from minimarket.pipeline.spotter.weights import save_namer

_BATCH = 256
_NONE_SHARE = 0.35


def learn_identity(run: Run, progress: Progress) -> dict[str, Any]:
    """Write the namer into the run, and return its scores on views that it had not yet learnt from."""
    torch.manual_seed(run.record.seed)
    store, names = Store(run.folder), run.record.items
    studies = [store.get(key) for key in (*names, STRANGERS)]
    count, numbered = len(names), [np.arange(len(study.examples)) for study in studies]
    everything = joined([study.examples for study in studies])
    items = np.concatenate([np.where(is_impostor(index), count, item) for item, index in enumerate(numbered)])
    held_out = np.concatenate([fold_of(index) == 0 for index in numbered])
    looks, colors, sizes, truth = map(torch.from_numpy, (*vars(everything).values(), items))

    namer = Namer(looks, colors, sizes, truth, count)
    features = (*namer.features(looks, colors), sizes)
    numbers = np.bincount(items)
    odds = np.where(items == count, _NONE_SHARE, (1 - _NONE_SHARE) / count) / numbers[items]
    steps = int(np.clip(len(items) // 20, 120, 1800))
    _fit(namer, features, truth, torch.from_numpy(odds * ~held_out), steps, 3e-3)
    namer.remember(looks[~held_out], truth[~held_out])
    progress("Telling the items apart", 2, 4)
    trial, starts = Trial(store, list(names), studies), np.cumsum([0, *map(len, numbered)])
    cases = [starts[item] + example for item, example in trial.cases]
    with torch.no_grad():
        opinions = [namer(looks[some], colors[some], sizes[some]) for some in torch.tensor(cases).split(_BATCH)]
    scores = trial.scores(torch.cat(opinions).numpy())
    progress("Telling the items apart", 3, 4)
    _fit(namer, features, truth, torch.from_numpy(odds), steps // 2, 1.5e-3)
    namer.remember(looks, truth)

    notes = {
        "names": names,
        "target": run.record.settings["target"],
        "legible": trial.legible,
        "largest": namer.largest.exp().tolist(),
    }
    save_namer(run.folder, namer, everything[:2], json.dumps(notes))
    progress("Telling the items apart", 4, 4)
    return scores


def _fit(namer: Namer, features: tuple[Tensor, ...], truth: Tensor, odds: Tensor, steps: int, rate: float) -> None:
    # With less decay or dropout, what the namer says of a real thing depends much on the seed.
    optimiser = torch.optim.AdamW(namer.parameters(), rate, weight_decay=0.4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    none = len(namer.largest)
    namer.train()
    for batch in torch.multinomial(odds, steps * _BATCH, replacement=True).view(steps, _BATCH):
        looks, colors, sizes = (feature[batch] for feature in features)
        # A real camera's picture of an item differs from any composed one, so each is moved well away from itself.
        looks = looks.lerp(looks.roll(1, 0), 0.45 * torch.rand(_BATCH, 1)) + 0.55 * torch.randn_like(looks)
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
