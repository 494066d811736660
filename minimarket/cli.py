"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from minimarket.commands import bench, capturing, datasets, demonstration, exchange, learning, operating
from minimarket.remedies import explained

app = typer.Typer(
    help="From a barcoded item on a turntable to a model that finds it in a depth camera's picture.",
    epilog="Start with: minimarket demo --out demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (demonstration, bench, capturing, operating, datasets, learning, exchange):
    app.add_typer(group.app)


def main() -> None:
    try:
        app()
    except Exception as error:
        if message := explained(error):
            sys.exit(message)
        raise
