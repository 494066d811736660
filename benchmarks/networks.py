"""Peak memory and CPU time of one forward and backward pass of each network on one sample, each in its own process.

python -m benchmarks.networks [POINTS [NAME...]]
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from minimarket.core.machine import peak_memory
from minimarket.models import registry

LIMIT_GB = 16


def measure(name: str, points: int) -> tuple[float, float]:
    import torch

    from minimarket.models.losses import Loss
    from tests.models.clouds import batch_of, jars

    torch.set_num_threads(1)
    network = registry.build(name)
    for batch in (batch_of(jars(600)), batch_of(jars(points, count=10))):  # The first loads the kernels.
        start = time.process_time()
        Loss()(network(batch), batch.labels).backward()
    seconds = time.process_time() - start
    if not all(weight.grad.isfinite().all() for weight in network.parameters()):
        raise ArithmeticError(f"{name} has a gradient that is not finite")
    return peak_memory() / 1e9, seconds


def main(points: str = "81920", *names: str) -> None:
    peaks = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names or registry.PAPERS:
            peak, seconds = pool.submit(measure, name, int(points)).result()
            peaks.append(peak)
            print(f"{name:10} {peak:5.1f} GB {seconds:6.1f} s on one core", flush=True)
    if max(peaks) > LIMIT_GB:
        sys.exit(f"Over the limit of {LIMIT_GB} GB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
