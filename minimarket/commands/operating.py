"""`console`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import RigFile, Seed, example

app = typer.Typer()


@app.command(
    epilog=example(
        "console --dataset groceries --list shopping.csv",
        "console --dataset trial --rig sim",
        "console --dataset groceries --host 0.0.0.0",
    )
)
def console(
    dataset: Annotated[Path, typer.Option(metavar="DIR", help="The dataset that items join.")],
    rig: RigFile = "rig.yaml",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets in other computers that have the token.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="MINIMARKET_TOKEN", help="Left out, one that only you can read.")
    ] = None,
    shopping_list: Annotated[Path | None, typer.Option("--list", metavar="CSV", help="The items to capture.")] = None,
    scanner: Annotated[str | None, typer.Option(metavar="PORT", help="A barcode scanner's serial port.")] = None,
    baud: Annotated[int, typer.Option(min=1, help="That scanner's speed.")] = 9600,
    runs: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Where to look for runs, if not here.")] = None,
    scenes: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="The same for scenes.")] = None,
    labelled: Annotated[Path, typer.Option(metavar="DIR", help="Where corrected scenes go.")] = Path("labelled-scenes"),
    recipe: Annotated[Path | None, typer.Option(metavar="YAML", help="Settings for the runs that it teaches.")] = None,
    seed: Seed = 0,
) -> None:
    """Serve the operator's web page.

    It tests the rig, captures items, looks after the dataset, teaches a run and corrects what that finds.
    """
    from minimarket.console.serving import open_console

    with (
        suppress(KeyboardInterrupt),
        open_console(
            dataset,
            rig,
            port=port,
            host=host,
            token=token,
            shopping_list=shopping_list,
            scanner=scanner,
            baud=baud,
            runs=runs or ["."],
            scenes=scenes or ["."],
            labelled=labelled,
            recipe=recipe,
            seed=seed,
        ) as served,
    ):
        print(f"Open {served.url} in a browser. Ctrl-C ends the console, and puts the light out.", flush=True)
        served.wait()
