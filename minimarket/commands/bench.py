"""`init`, `doctor` and `calibrate`."""

import typer

app = typer.Typer()
