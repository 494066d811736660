"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from minimarket.commands import (
    batching,
    bench,
    benchmarking,
    capturing,
    datasets,
    demonstration,
    exchange,
    learning,
    operating,
    tending,
)
from minimarket.core.machine import tune_for_torch
from minimarket.remedies import explained

app = typer.Typer(
    help="From a barcoded item on a turntable to a model that finds it in a depth camera's picture.",
    epilog="Start with: minimarket demo --out demo",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (
    demonstration,
    bench,
    capturing,
    batching,
    operating,
    tending,
    datasets,
    learning,
    benchmarking,
    exchange,
):
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"minimarket {version('minimarket')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    tune_for_torch()
    if isinstance(sys.stdout, io.TextIOWrapper):  # An item's name may have letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        if message := explained(error):
            sys.exit(message)
        raise
