"""`demo`."""

from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import Json, Seed, example, print_json, progress_bars

app = typer.Typer()


@app.command(epilog=example("demo --out demo"))
def demo(
    out: Annotated[Path, typer.Option(help="The folder for the dataset, the run, the results and report.html.")],
    model: Annotated[str | None, typer.Option(help="The model to train.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Only test that every stage runs.")] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Do the whole job on the simulated rig, in about a minute. Run again, it resumes."""
    from minimarket.demo.tour import run_demo

    with progress_bars() as progress:
        done = run_demo(out, model=model, seed=seed, quick=quick, progress=progress)
    if json:
        print_json(done)
        return
    for name, value in done.headlines.items():
        print(f"{value:>6} {name}")
    print(f"Open {done.report} in a browser.")
