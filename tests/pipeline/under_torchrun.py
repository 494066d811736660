"""What each of test_torchrun's two processes does. Each has a folder of its own, as two hosts would."""

import atexit
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import yaml

import minimarket
from minimarket.cli import app
from minimarket.core.errors import MinimarketError
from minimarket.pipeline.points import trainer
from minimarket.pipeline.points.learner import Learner
from minimarket.pipeline.points.samples import Fresh
from tests.pipeline.made_up import RED, TINY

BRIEF = TINY | {"epochs": 2, "batch_size": 2, "samples": TINY["samples"] | {"per_epoch": 8, "validation": 3}}
PF_EXITING = 4


def gloo_threads():
    """Less those that have ended, which Linux can list for a moment after they were joined."""
    count = 0
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # It has just ended.
            name, _, facts = (thread / "stat").read_text().rpartition(")")
            count += "gloo_runloop" in name and not int(facts.split()[6]) & PF_EXITING
    return count


def main(chunks, folder):
    rank = int(os.environ["RANK"])
    home, seen, learn, draw = Path(folder) / str(rank), {"samples": [], "weights": []}, Learner.learn, Fresh.training
    home.mkdir()
    threads = {}
    atexit.register(
        lambda: (Path(folder) / f"threads-{rank}").write_text(json.dumps(threads | {"left": gloo_threads()}))
    )

    def train(name, **options):
        try:
            return minimarket.train(chunks, home / name, **{"target": RED, "recipe": BRIEF} | options).metrics.scores
        except MinimarketError as error:
            return str(error)

    def noting_weights(self, *arguments):
        loss = learn(self, *arguments)
        seen["weights"].append(sum(weight.abs().sum().item() for weight in self.network.parameters()))
        return loss

    def noting_samples(self, index):
        seen["samples"].append(index)
        return draw(self, index)

    with (
        patch.object(Learner, "learn", noting_weights),
        patch.object(Fresh, "training", noting_samples),
        patch.object(Fresh, "density", return_value={"spacing": 0.005, "sample_points": 500}),
    ):
        seen["whole"] = train("whole")

    steps = iter(range(3))
    stopping = patch.object(Learner, "learn", lambda *call: (next(steps), learn(*call))[1])
    with suppress(StopIteration), stopping, patch.object(trainer, "_SECONDS_BETWEEN_CHECKPOINTS", 0):
        train("cut")
    with patch.object(Learner, "learn", noting_weights):
        train("cut")

    # The follower's clock stands still, so by its own it would never stop.
    with patch.object(trainer, "time", SimpleNamespace(monotonic=lambda: 0) if rank else time):
        seen["timed"] = train("timed", epochs=10**6, minutes=0.002)
    seen["refused"], seen["unlike"] = train("whole", seed=1), train("unlike", epochs=1 + rank)
    with patch.object(Learner, "learn", lambda *call: learn(*call) + (float("nan") if rank else 0)):
        seen["diverged"] = train("diverged")
    with patch.object(
        trainer._Trainer,
        "_batch",
        lambda self, step, make=trainer._Trainer._batch: None if step == 1 else make(self, step),
    ):
        seen["empty"] = train("empty", epochs=1)
    threads["working"] = gloo_threads()
    (home / "seen.json").write_text(json.dumps(seen))

    (home / "brief.yaml").write_text(yaml.safe_dump(BRIEF))
    app(["train", chunks, "--out", f"{home}/whole", "--target", RED, "--recipe", f"{home}/brief.yaml", "--json"])


if __name__ == "__main__":
    main(*sys.argv[1:])
