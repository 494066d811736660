"""`capture` and `check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import Json, Seed, example, print_json, progress_bars

app = typer.Typer()


@app.command(
    epilog=example(
        "capture 5410126116953 --dataset groceries --name 'Biscuit spread'",
        "capture 5410126116953 --dataset trial --rig sim --steps 8",
    )
)
def capture(
    code: Annotated[str, typer.Argument(metavar="CODE", help="The digits under the item's barcode.")],
    dataset: Annotated[Path, typer.Option(metavar="DIR", help="The dataset that the item joins.")],
    rig: Annotated[str, typer.Option("--rig", metavar="RIG", help="A rig file, or the word sim.")] = "rig.yaml",
    name: Annotated[str | None, typer.Option(help="What to call the item.")] = None,
    steps: Annotated[int | None, typer.Option(help="Steps in one turn, instead of the rig file's.")] = None,
    mesh: Annotated[Path | None, typer.Option(help="A textured mesh for a simulated rig to film.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a finished item, once the new capture is whole.")
    ] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Record one item's views. Run again, it resumes."""
    from minimarket.rig.capture import capturing, events

    def tell(event: events.Event) -> None:
        if not isinstance(event, events.Saved):
            print(event, file=sys.stderr)

    try:
        with progress_bars() as progress:
            done = capturing.capture(
                code,
                dataset,
                rig,
                name=name,
                steps=steps,
                mesh=mesh,
                overwrite=overwrite,
                seed=seed,
                progress=progress,
                listen=tell,
            )
    except KeyboardInterrupt:
        print("Stopped, with the light off. Run the same command again to go on.", file=sys.stderr)
        raise typer.Exit(130) from None
    item = done.item
    if json:
        print_json(
            {
                "code": item.key,
                "name": item.name,
                "folder": item.folder,
                "contact_sheet": done.contact_sheet,
                "verdict": done.verdict,
            }
        )
    else:
        print(f"{item.folder} ({item.name}): {done.verdict}\nContact sheet: {done.contact_sheet}")


@app.command(epilog=example("check groceries"))
def check(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset, or one item's folder.")],
    json: Json = False,
) -> None:
    """Find missing, damaged and duplicate views, and one product under two codes."""
    from minimarket.rig.capture import checking

    with progress_bars() as progress:
        checked = checking.check(dataset, progress)
    if json:
        print_json(checked)
    else:
        for finding in checked.findings:
            print(finding)
    counted = f"{checked.views:,} views of {checked.items:,} item{'s' * (checked.items != 1)}"
    if checked.findings:
        sys.exit(f"{dataset}: {len(checked.findings):,} to repair among {counted}.")
    if not json:
        print(f"{dataset}: all {counted} are sound.")
