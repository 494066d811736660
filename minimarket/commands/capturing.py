"""`capture`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimarket.commands.terminal import Json, MixSimulated, RigFile, Seed, example, print_json, progress_bars
from minimarket.core.errors import MinimarketError

if TYPE_CHECKING:
    from minimarket.rig.capture.events import Event

app = typer.Typer()

Steps = Annotated[int | None, typer.Option(help="Steps in one turn, instead of the rig file's.")]


@app.command(
    epilog=example(
        "capture 5410126116953 --dataset groceries --name 'Biscuit spread'",
        "capture 5410126116953 --dataset trial --rig sim --steps 8",
        "capture 5410126116953 --dataset groceries --pose 2",
    )
)
def capture(
    code: Annotated[str, typer.Argument(metavar="CODE", help="The digits under the item's barcode.")],
    dataset: Annotated[Path, typer.Option(metavar="DIR", help="The dataset that the item joins.")],
    rig: RigFile = "rig.yaml",
    name: Annotated[str | None, typer.Option(help="What to call the item.")] = None,
    steps: Steps = None,
    mesh: Annotated[Path | None, typer.Option(help="A textured mesh for a simulated rig to film.")] = None,
    pose: Annotated[int, typer.Option(help="From 2 on: add views of the item put down another way.")] = 1,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a finished item, or one --pose, once the new capture is whole.")
    ] = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Go on if the item shows another barcode.")] = False,
    mix_simulated: MixSimulated = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Record one item's views. Run again, it resumes."""
    code = _as_typed(code, codes_in(dataset))  # Before the slow import, so that a slip is told at once.

    from minimarket.rig.capture import capturing

    try:
        with progress_bars() as progress:
            done = capturing.capture(
                code,
                dataset,
                rig,
                name=name,
                steps=steps,
                mesh=mesh,
                pose=pose,
                overwrite=overwrite,
                trust_code=trust_code,
                mix_simulated=mix_simulated,
                seed=seed,
                progress=progress,
                listen=tell,
            )
    except KeyboardInterrupt:
        raise stopped() from None
    item = done.item
    if json:
        print_json(
            {
                "code": item.key,
                "name": item.name,
                "simulated": item.record.simulated,
                "folder": item.folder,
                "contact_sheet": done.contact_sheet,
                "verdict": done.verdict,
            }
        )
    else:
        kind = ", SIMULATED" * bool(item.record.simulated)
        print(f"{item.folder} ({item.name}{kind}): {done.verdict}\nContact sheet: {done.contact_sheet}")


def _as_typed(text: str, known: set[str]) -> str:
    from minimarket.core.scanned import spare_code, typed_code

    try:
        return typed_code(text, known)
    except MinimarketError as error:
        if not text.strip()[:1].isalpha():
            raise
        spare = spare_code(known)
        raise MinimarketError(f"{error} If the item has none, give the in-store code {spare} and a --name.") from None


def codes_in(dataset: Path) -> set[str]:
    return {folder.name for folder in dataset.iterdir()} if dataset.is_dir() else set()


def tell(event: "Event") -> None:
    from minimarket.rig.capture.events import Saved

    if not isinstance(event, Saved):
        print(event, file=sys.stderr)


def stopped() -> typer.Exit:
    print("Stopped, with the light off. Run the same command again to go on.", file=sys.stderr)
    return typer.Exit(130)
