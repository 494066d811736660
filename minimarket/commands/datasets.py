"""`info`, `chunk` and `compose`."""

import typer

app = typer.Typer()
