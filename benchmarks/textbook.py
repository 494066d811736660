"""The paper's eleven networks on our operators and on textbook ones, on one composed sample of 20,480 rows.

python -m benchmarks.textbook DATASET [NAME...]

The sample is the one, of 200 composed as the paper does, whose share of padding is nearest their mean. The textbook
side keeps that padding. Both sides have the same weights and search anew each time, and a training step includes the
recipe's loss and optimizer. Ours multiplies in its default type, which is bfloat16 on a processor that has it, and the
textbook side in float32. The last column of each job is our side in float32.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from timeit import repeat
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import textbook_operators
from benchmarks.textbook_operators import textbook
from minimarket.models import registry
from minimarket.models.batch import Batch
from minimarket.models.ops.precision import fastest, mixed
from minimarket.pipeline.composer import Composer
from minimarket.pipeline.points.learner import Learner
from minimarket.pipeline.points.network import TARGET, as_batch
from minimarket.pipeline.points.recipe import read_recipe
from minimarket.pipeline.points.sample import Sample
from minimarket.pipeline.points.team import Team
from minimarket.pipeline.sources import open_sources

CHUNK = 2048
ALIENS = 9
ROWS = CHUNK * (ALIENS + 1)
CPU = torch.device("cpu")
ROUNDS = 5
ENOUGH_SECONDS = 2.5
"""The sides take turns, and each time is the best of two rounds, or of more while this many seconds last."""

Side = tuple[Callable[[], AbstractContextManager[None]], Batch]


def clock() -> float:
    """On one thread, CPU time, which other programs hardly change."""
    return time.process_time() if torch.get_num_threads() == 1 else time.perf_counter()


def typical_sample(dataset: Path) -> Batch:
    sources = open_sources(dataset, CHUNK)
    composer = Composer(sources, sources[0].key, ALIENS, 0, 0, dataset)
    samples = [Sample.of(composer.sample(index, False), composer.target) for index in range(200)]
    sizes = np.array([len(sample.points) for sample in samples])
    batch = as_batch([samples[np.abs(sizes - sizes.mean()).argmin()]])
    print(f"Padding: {1 - sizes.mean() / ROWS:.1%} of all rows, {1 - len(batch) / ROWS:.1%} of this sample's.")
    return batch


def rows_of(batch: Batch, count: int) -> Batch:
    """A new batch, with no search trees yet: cut to this many rows, or padded to them."""
    xyz, colors, labels = torch.zeros(count, 3), torch.zeros(count, 3), torch.full((count,), 1 - TARGET)
    for new, old in ((xyz, batch.xyz), (colors, batch.colors), (labels, batch.labels)):
        new[: len(old)] = old[:count]
    return Batch(xyz, (count,), colors, labels)


def exact_distances(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """The textbook's formula rounds enough to swap two neighbours, which PointCNN notices."""
    return torch.cdist(a.double(), b.double()).square()


def race(job: Callable[[Batch], object], sides: list[Side]) -> list[float]:
    best, began = [np.inf] * len(sides), clock()
    for done in range(1, ROUNDS + 1):
        for at, (operators, batch) in enumerate(sides):
            with operators():
                fresh, start = rows_of(batch, len(batch)), clock()
                job(fresh)
                best[at] = min(best[at], clock() - start)
        if done > 1 and clock() - began > ENOUGH_SECONDS:
            break
    return best


@cache
def best_rate() -> float:
    """Operations a second in a large square product. One long look, since the rate dips for tenths of a second."""
    square = torch.rand(1024, 1024, dtype=fastest(CPU))
    return 2 * 1024**3 / min(repeat(lambda: square @ square, timer=clock, number=1, repeat=80))


def floor(job: Callable[[Batch], object], batch: Batch) -> float:
    """Seconds for our side's matrix products alone, at the best rate. Those inside attention are not counted."""
    in_place = {torch.ops.aten.addmm_: lambda total, a, b, **_: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        job(batch)
    return counter.get_total_flops() / best_rate()


def compare(name: str, batch: Batch, baseline: Callable[[], AbstractContextManager[None]], label: str) -> list[float]:
    torch.manual_seed(0)
    learner = Learner(read_recipe(name, {}, None), Team(CPU))
    train = partial(learner.learn, rate=1e-4)

    @torch.no_grad()
    def infer(batch: Batch) -> torch.Tensor:
        with mixed(CPU, learner.kind):
            return learner.network.eval()(batch).logits

    @contextmanager
    def in_float32(operators: Callable[[], AbstractContextManager[None]] = nullcontext) -> Iterator[None]:
        with operators(), patch.object(learner, "kind", torch.float32):
            yield

    # This loads the kernels and the optimizer's state, and shows that the two sides are one network.
    small = Batch.pack([batch.xyz[::4]], [batch.colors[::4]], [batch.labels[::4]])
    learner.learn(small, rate=0)
    with in_float32():
        learner.learn(small, rate=0)
        expected = infer(small)
    with in_float32(baseline), patch.object(textbook_operators, "squared_distances", exact_distances):
        if (gap := (infer(small) - expected).abs().median() / expected.std(dim=0).mean()) > 0.05:
            sys.exit(f"{name}: the two sides' logits differ by {gap:.0%} of their spread.")

    cells, ratios = "", []
    for job in (infer, train):
        sides = [(partial(in_float32, baseline), rows_of(batch, ROWS)), (nullcontext, batch), (in_float32, batch)]
        slow, fast, wide = race(job, sides)
        cells += f"{1000 * slow:10,.0f}{1000 * fast:7,.0f}{slow / fast:7.1f}{1000 * floor(job, batch):7,.0f}"
        cells += f"{1000 * wide:9,.0f}"
        ratios.append(slow / fast)
    print(f"{label:22}{cells}", flush=True)
    return ratios


def main(dataset: str, *names: str) -> None:
    batch, names = typical_sample(Path(dataset)), names or registry.PAPERS
    print(
        f"Milliseconds on {torch.get_num_threads()} threads, ours in {fastest(CPU)}: inference, then a training step."
    )
    print(" " * 22 + "  Textbook   Ours  Ratio  Floor  float32" * 2)
    ratios = [compare(name, batch, textbook, name) for name in names]
    means = (f"{geometric_mean(own):24.2f}{'':16}" for own in zip(*ratios, strict=True))
    print(f"{'Geometric mean':22}" + "".join(means))
    if "pointnet2" in names:
        compare("pointnet2", batch, partial(textbook, by_sorting=True), "pointnet2, by sorting")


if __name__ == "__main__":
    main(*sys.argv[1:])
