"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import Json, Overwrite, example, print_json

app = typer.Typer()


@app.command(epilog=example("export runs/shop --out onnx"))
def export(
    run: Annotated[Path, typer.Argument(help="A spotter run.")],
    out: Annotated[Path, typer.Option(help="The folder for the ONNX files.")],
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a run's networks as ONNX."""
    from minimarket.pipeline.spotter.export import export_onnx

    files = export_onnx(run, out, overwrite=overwrite)
    if json:
        print_json({"files": files})
    else:
        print("\n".join(map(str, files)))
