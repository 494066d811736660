"""`train`, `segment`, `evaluate`, `run` and `models`."""

import typer

app = typer.Typer()
