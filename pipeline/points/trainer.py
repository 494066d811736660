"""One trainer for every point network. A step depends only on the seed and its number, so resuming is exact."""

import math
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.files import PathLike
from minimarket.models import registry
from minimarket.models.batch import Batch
from minimarket.models.losses import Loss
from minimarket.pipeline.parallel import in_order
from minimarket.pipeline.points import network as net
from minimarket.pipeline.points.recipe import Optimizer, Recipe
from minimarket.pipeline.points.samples import Sample, Samples, density, open_samples
from minimarket.pipeline.runs import Run, RunRecord, training_run
from minimarket.pipeline.tensors import read_tensors, write_tensors

CHECKPOINT = "checkpoint.safetensors"
_SECONDS_BETWEEN_CHECKPOINTS = 30
_STEPS_BETWEEN_LOGS = 20


def train_points(
    data: PathLike,
    out: PathLike,
    recipe: Recipe,
    target: str | None,
    minutes: float | None,
    seed: int,
    overwrite: bool,
    progress: Progress,
) -> Run:
    samples = open_samples(Path(data), target, recipe.samples, seed, progress, recipe.inputs)
    record = RunRecord(
        model=recipe.model,
        items={samples.target: samples.name},
        seed=seed,
        settings=recipe.model_dump(mode="json", exclude={"model", "epochs"}),
        budget={"epochs": recipe.epochs, "minutes": minutes},
        data=samples.fingerprint,
        simulated=samples.simulated,
    )
    with training_run(out, record, overwrite) as run, torch.random.fork_rng():
        if not run.record.finished:
            _Trainer(run, recipe, samples).train(60 * minutes if minutes else math.inf, progress)
    return run


@dataclass
class _State:
    step: int = 0
    seconds: float = 0.0
    validated_at: int = 0
    best: dict[str, Any] | None = None


class _Trainer:
    def __init__(self, run: Run, recipe: Recipe, samples: Samples) -> None:
        self.run, self.recipe, self.samples, self.device = run, recipe, samples, net.best_device()
        self.per_epoch = max(samples.per_epoch // recipe.batch_size, 1)
        self.steps = recipe.epochs * self.per_epoch
        self._seed(0)
        self.network = registry.build(recipe.model, recipe.network).to(self.device)
        self.optimizer = _optimizer(recipe.optimizer, self.network)
        self.loss = Loss(**recipe.loss.model_dump())
        self.state = self._resume() if (run.folder / CHECKPOINT).is_file() else _State()
        run.rewind(self.state.step)

    def train(self, allowed: float, progress: Progress) -> None:
        state, losses = self.state, []
        began = (saved := time.monotonic()) - state.seconds
        for batch in in_order(self._batch, range(state.step, self.steps if state.seconds < allowed else 0)):
            share_done = max((state.step + 0.5) / self.steps, state.seconds / allowed)
            rate = self.recipe.schedule.rate(
                self.recipe.optimizer.rate, state.step, state.step // self.per_epoch, share_done
            )
            if batch is not None:
                losses.append(self._learn(batch, rate))
            state.step, state.seconds = state.step + 1, time.monotonic() - began
            ends_epoch = state.step % self.per_epoch == 0 or state.seconds >= allowed
            if losses and (ends_epoch or state.step % _STEPS_BETWEEN_LOGS == 0):
                self.run.log(state.step, loss=fmean(losses), learning_rate=rate)
                losses.clear()
            if ends_epoch:
                self._validate()
            if ends_epoch or time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
                saved = time.monotonic()
            if state.seconds >= allowed:
                break
            progress("Training", share_done * self.steps, self.steps)
        if state.validated_at != state.step:
            self._validate()
            self._save()
        progress("Training", self.steps, self.steps)
        effort = {"epochs": state.step / self.per_epoch, "seconds": round(state.seconds, 1), "device": self.device.type}
        split = {"validation_samples": self.samples.for_validation, "validation_split_by": self.samples.grouping}
        self.run.finish((state.best or {}) | effort | split)

    def _seed(self, step: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.run.record.seed, step]).generate_state(1)[0]))

    def _batch(self, step: int) -> Batch | None:
        epoch, within = divmod(step, self.per_epoch)
        size = self.recipe.batch_size
        first = epoch * max(self.samples.per_epoch, size) + within * size
        return net.as_batch([self.samples.training(first + index) for index in range(size)])

    def _learn(self, batch: Batch, rate: float) -> float:
        self._seed(self.state.step + 1)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        batch = batch.to(self.device)
        assert batch.labels is not None
        self.optimizer.zero_grad()
        if not self.network.training:
            self.network.train()
        loss = self.loss(self.network(batch), batch.labels)
        if not math.isfinite(value := loss.item()):
            raise MinimarketError(
                f"{self.run.folder}: training diverged at step {self.state.step:,}. "
                "Lower optimizer.rate in a --recipe, and train again with --overwrite."
            )
        loss.backward()
        if self.recipe.optimizer.clip:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.optimizer.clip, foreach=True)
        self.optimizer.step()
        return value

    def _validate(self) -> None:
        """Score the network, and keep its weights if they are the best so far."""
        state, count, size = self.state, self.samples.for_validation, self.recipe.batch_size

        def read(first: int) -> list[Sample]:
            return [self.samples.validation(index) for index in range(first, min(first + size, count))]

        def answer(samples: list[Sample]) -> list[tuple[np.ndarray, np.ndarray]]:
            chances = net.target_chances(self.network, samples)
            return [(sample.is_target, own > 0.5) for sample, own in zip(samples, chances, strict=True)]

        scores = net.point_scores(chain.from_iterable(map(answer, in_order(read, range(0, count, size)))))
        self.run.log(state.step, **scores)
        state.validated_at = state.step
        if state.best is None or scores["iou"] >= state.best["iou"]:
            state.best = scores | {"best_epoch": math.ceil(state.step / self.per_epoch)}
            write_tensors(self.run.folder / net.WEIGHTS, self.network.state_dict(), density(self.samples))

    def _save(self) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for index, own in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in own.items()}
        self.run.save()
        write_tensors(self.run.folder / CHECKPOINT, tensors, {"state": asdict(self.state)})

    def _resume(self) -> _State:
        tensors, notes = read_tensors(path := self.run.folder / CHECKPOINT, "torch")
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            owner, _, name = key.partition("/")
            parts[owner][name] = value
        net.load_weights(self.network, parts.pop("network", {}), path)
        moments = {int(index): own for index, own in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        return _State(**notes["state"])


def _optimizer(settings: Optimizer, network: torch.nn.Module) -> torch.optim.Optimizer:
    common: dict[str, Any] = {"lr": settings.rate, "weight_decay": settings.weight_decay, "fused": True}
    if settings.name == "sgd":
        return torch.optim.SGD(network.parameters(), momentum=settings.momentum, **common)
    kind = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return kind(network.parameters(), betas=(settings.momentum, 0.999), **common)
