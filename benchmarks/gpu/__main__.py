"""Check every operator and point network on a GPU against the CPU, and time them. It needs no data.

python -m benchmarks.gpu [--device cuda] [--minutes 9] [--chunk 2048] [NAME...]

It prints Markdown tables as it goes, goes on past a row that fails, and exits non-zero if any did.
"""

import argparse
import math
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from functools import partial

import torch

from benchmarks.gpu import checks, speed
from benchmarks.gpu.samples import CHUNK
from minimarket.core.errors import MinimarketError
from minimarket.models import registry
from minimarket.models.ops import device as paths
from minimarket.models.ops.precision import fastest
from minimarket.pipeline.benchmark.plan import FULL, read_plan
from minimarket.pipeline.devices import torch_device


def table(title: str, headings: list[str], rows: Iterable[tuple[str, Callable[[], list[str]]]], deadline: float) -> int:
    """Print it, and count the rows that failed or that there was no time for."""
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n| --- |{' --: |' * (len(headings) - 1)}")
    faults = 0
    for name, row in rows:
        try:
            cells = row() if time.monotonic() < deadline else [f"{checks.FAILED}: out of time"]
        except Exception as error:
            traceback.print_exc(limit=-4)
            cells = [f"{checks.FAILED}: {type(error).__name__}"]
        faults += any(checks.FAILED in cell for cell in cells)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*registry.PAPERS, "hybrid"], metavar="NAME")
    parser.add_argument("--device", help="By default a GPU, if there is one.")
    parser.add_argument("--minutes", type=float, default=9, help="No network's row starts after this long.")
    parser.add_argument("--chunk", type=int, help=f"Points in a chunk: {CHUNK} on a GPU, as in the paper, or 32.")
    given, began = parser.parse_args(), time.monotonic()
    try:
        device = torch_device(given.device)
    except MinimarketError as error:
        sys.exit(str(error))
    chunk = given.chunk or (CHUNK if device.type == "cuda" else 32)
    show = partial(table, deadline=began + 60 * given.minutes)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    triton = "Triton" if paths.has_triton(torch.empty(1, device=device)) else "no Triton"
    print(f"{hardware}, torch {torch.__version__}, {triton}, {fastest(device)}, chunks of {chunk:,} points")

    operators = checks.operators(chunk, device)
    faults = table("Operators, against the CPU's", checks.OPERATOR_HEADINGS, operators.items(), math.inf)
    rows = [(name, partial(checks.network, name, chunk, device)) for name in given.names]
    faults += show("Networks, against the CPU's", checks.NETWORK_HEADINGS, rows)
    for benchmark, times, against_textbook in (("suodo-20480", 1, True), ("suodo-81920", 4, False)):
        plan = read_plan(benchmark, FULL, None, None)
        per_epoch = plan.baseline.samples.per_epoch or 1
        paper = {name: 1000 * row.epoch_seconds / per_epoch for name, row in plan.benchmark.paper.items()}
        rows = [
            (name, partial(speed.row, name, times * chunk, device, paper[name] * (chunk == CHUNK), against_textbook))
            for name in given.names
            if name in paper
        ]
        title = f"Milliseconds a sample of {10 * times * chunk:,} rows"
        faults += show(title, speed.HEADINGS + speed.TEXTBOOK_HEADINGS * against_textbook, rows)
    print(f"\n{faults} rows failed, in {time.monotonic() - began:.0f} s.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
