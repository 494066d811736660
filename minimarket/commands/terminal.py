"""What every command shares: its options, its progress bars and its way of printing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from minimarket.core.errors import Progress
from minimarket.core.machine import cores
from minimarket.core.text import one_line

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed for every random draw.")]
RigFile = Annotated[str, typer.Option("--rig", metavar="RIG", help="A rig file, or the word sim.")]
Workers = Annotated[int, typer.Option(min=1, max=256, help="Processes. The output is the same.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]
MixSimulated = Annotated[bool, typer.Option("--mix-simulated", help="Let simulated and real items share the dataset.")]

CORES = min(cores(), 16)


def example(*lines: str) -> str:
    """The end of a command's help."""
    return "\b\nExample:\n" + "\n".join(f"  minimarket {line}" for line in lines)


def print_json(document: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(document, enc_hook=str), indent=2).decode())


def tell_skipped(dataset: Path) -> dict[str, str]:
    """Name the folders of a dataset that were not taken for items, on standard error."""
    from minimarket.dataset.folders import skipped_folders

    for name, kind in (skipped := skipped_folders(dataset)).items():
        print(f"Skipped {one_line(str(dataset / name))}: it is {kind}.", file=sys.stderr)
    return skipped


def print_columns(rows: list[list[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        print(indent + "  ".join(map(str.ljust, cells, widths)).rstrip())


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Progress on standard error: bars with the time left on a terminal, and a line for each tenth in a log."""
    if not sys.stderr.isatty():
        tenths: dict[str, int] = {}

        def log(task: str, done: float, total: float) -> None:
            tenth = int(10 * done / total) if total else 10
            if tenths.setdefault(task, 0) != tenth:
                tenths[task] = tenth
                print(f"{task}: {10 * tenth}%", file=sys.stderr, flush=True)

        yield log
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        ids: dict[str, progress.TaskID] = {}

        def draw(task: str, done: float, total: float) -> None:
            if task not in ids:
                ids[task] = bars.add_task(task, total=total, completed=int(done))
            bars.update(ids[task], completed=done, total=total)

        yield draw
