"""`capture` and `check`."""

import typer

app = typer.Typer()
