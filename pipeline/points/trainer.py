"""One trainer for every point network. A batch depends only on the seed and its number, so resuming is exact.

On a GPU, that takes the recipe's `deterministic`.
Steps count batches. Under torchrun each process takes one of the next few, so a run resumes on any number of them.
"""

import math
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
import numpy as np
import torch

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike
from minimarket.core.parallel import in_order
from minimarket.models.batch import Batch
from minimarket.pipeline.points import network as net
from minimarket.pipeline.points.learner import Learner
from minimarket.pipeline.points.recipe import Recipe
from minimarket.pipeline.points.sample import Sample, likeliest
from minimarket.pipeline.points.samples import Samples, open_samples
from minimarket.pipeline.points.team import Team
from minimarket.pipeline.runs import Run, RunRecord, training_run
from minimarket.pipeline.tensors import read_tensors, write_tensors

CHECKPOINT = "checkpoint.safetensors"
_SECONDS_BETWEEN_CHECKPOINTS = 30
_STEPS_BETWEEN_LOGS = 20
_BATCHES_AHEAD = 8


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
    team = Team.join()
    progress = progress if team.leads else silent
    samples: Samples

    def describe() -> RunRecord:
        nonlocal samples
        samples = open_samples(Path(data), target, recipe, seed, progress)
        return RunRecord(
            model=recipe.model,
            items=samples.names,
            seed=seed,
            settings=recipe.model_dump(mode="json", exclude={"model", "epochs"}),
            budget={"epochs": recipe.epochs, "minutes": minutes},
            data=samples.fingerprint,
            simulated=samples.simulated,
        )

    record, *others = team.each(describe)
    for name, value in msgspec.structs.asdict(record).items():
        if any(getattr(other, name) != value for other in others):
            raise MinimarketError(
                f"torchrun's processes differ in their {name}. Give each host the same data and options."
            )
    with ExitStack() as held, torch.random.fork_rng([team.device] if team.device.type == "cuda" else []):
        run = team.from_leader(lambda: held.enter_context(training_run(out, record, overwrite)))
        if not run.record.finished:
            _Trainer(run, recipe, samples, team).train(60 * minutes if minutes else math.inf, progress)
    return team.from_leader(lambda: run)


@dataclass
class _State:
    step: int = 0
    seconds: float = 0.0
    waited: float = 0.0
    """The seconds in which the network had no batch."""
    validated_at: int = 0
    best: dict[str, Any] | None = None


class _Trainer:
    """Every process keeps the same `_State`, and only the leader touches the run."""

    def __init__(self, run: Run, recipe: Recipe, samples: Samples, team: Team) -> None:
        self.run, self.recipe, self.samples, self.team = run, recipe, samples, team
        self.per_epoch = max(samples.per_epoch // recipe.batch_size, 1)
        self.steps = recipe.epochs * self.per_epoch
        self._seed(0)
        self.learner, self.state = Learner(recipe, team, len(samples.names)), _State()
        path = run.folder / CHECKPOINT
        if saved := team.from_leader(lambda: read_tensors(path, "torch") if path.is_file() else None):
            self.learner.restore(saved[0], path)
            self.state = _State(**saved[1]["state"])
        run.rewind(self.state.step)

    def train(self, allowed: float, progress: Progress) -> None:
        state, team, losses = self.state, self.team, []
        saved = asked = time.monotonic()
        began = saved - state.seconds
        steps = range(state.step, self.steps if state.seconds < allowed else 0, team.size)
        for batch in in_order(lambda step: self._batch(step + team.rank), steps, ahead=_BATCHES_AHEAD):
            state.waited += time.monotonic() - asked
            share_done = max((state.step + 0.5) / self.steps, state.seconds / allowed)
            rate = self.recipe.schedule.rate(
                self.recipe.optimizer.rate, state.step, state.step // self.per_epoch, share_done
            )
            if team.totals([batch is None]) == [0] and batch is not None:
                losses.append(self._learn(batch, rate))
            state.step += team.size
            (state.seconds,) = team.totals([time.monotonic() - began if team.leads else 0])  # One clock for all.
            ends_epoch = self._passed(self.per_epoch) or state.seconds >= allowed
            if losses and (ends_epoch or self._passed(_STEPS_BETWEEN_LOGS)):
                self._log(loss=fmean(losses), learning_rate=rate)
                losses.clear()
            if ends_epoch:
                self._validate()
            if ends_epoch or time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
                saved = time.monotonic()
            if state.seconds >= allowed:
                break
            progress("Training", share_done * self.steps, self.steps)
            asked = time.monotonic()
        if state.validated_at != state.step:
            self._validate()
            self._save()
        progress("Training", self.steps, self.steps)
        if team.leads:
            self.run.finish((state.best or {}) | self._effort())

    def _effort(self) -> dict[str, Any]:
        return {
            "epochs": self.state.step / self.per_epoch,
            "seconds": round(self.state.seconds, 3),
            "seconds_waiting_for_samples": round(self.state.waited, 1),
            "device": self.team.device.type,
            "processes": self.team.size,
            "number_type": str(self.learner.kind).removeprefix("torch."),
            "validation_samples": self.samples.for_validation,
            "validation_split_by": self.samples.grouping,
            "optimistic": self.samples.optimistic,
        }

    def _passed(self, period: int) -> bool:
        """Whether the last step reached or crossed a multiple of this."""
        return self.state.step % period < self.team.size

    def _seed(self, step: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.run.record.seed, step]).generate_state(1)[0]))

    def _batch(self, step: int) -> Batch | None:
        epoch, within = divmod(step, self.per_epoch)
        size = self.recipe.batch_size
        first = epoch * max(self.samples.per_epoch, size) + within * size
        batch = net.as_batch([self.samples.training(first + index) for index in range(size)], len(self.samples.names))
        if batch is None or self.team.device.type != "cuda":
            return batch
        with torch.cuda.device(self.team.device):  # The loader's threads would otherwise all open the first GPU.
            return batch.pinned()

    def _learn(self, batch: Batch, rate: float) -> float:
        self._seed(self.state.step + self.team.rank + 1)
        (loss,) = self.team.totals([self.learner.learn(batch, rate) / self.team.size])
        if not math.isfinite(loss):
            raise MinimarketError(
                f"{self.run.folder}: training diverged at step {self.state.step:,}. "
                "Lower optimizer.rate in a --recipe, and train again with --overwrite."
            )
        return loss

    def _validate(self) -> None:
        """Score the network, and keep its weights if they are the best so far."""
        state, team, network, size = self.state, self.team, self.learner.network, self.recipe.batch_size
        own = range(team.rank, self.samples.for_validation, team.size)

        def read(first: int) -> list[Sample]:
            return [self.samples.validation(index) for index in own[first : first + size]]

        def answer(samples: list[Sample]) -> list[tuple[np.ndarray, np.ndarray]]:
            chances = net.item_chances(network, samples, self.recipe.precision)
            return [(sample.labels, likeliest(own)) for sample, own in zip(samples, chances, strict=True)]

        team.take_leaders_moments(network)
        answers = chain.from_iterable(map(answer, in_order(read, range(0, len(own), size))))
        scores = net.scores_of(team.totals(net.point_counts(answers)))
        self._log(**scores)
        state.validated_at = state.step
        if state.best is None or scores["iou"] >= state.best["iou"]:
            state.best = scores | {"best_epoch": (state.step - team.size) // self.per_epoch + 1}
            if team.leads:
                write_tensors(self.run.folder / net.WEIGHTS, network.state_dict(), self.samples.density())

    def _log(self, **values: float) -> None:
        if self.team.leads:
            self.run.log(self.state.step, **values)

    def _save(self) -> None:
        if self.team.leads:
            self.run.save()
            write_tensors(self.run.folder / CHECKPOINT, self.learner.tensors(), {"state": asdict(self.state)})
