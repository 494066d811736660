"""`benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import Json, Overwrite, example, print_columns, print_json, progress_bars
from minimarket.core.machine import cores

app = typer.Typer()


@app.command(
    epilog=example(
        "benchmark suodo-20480 MiniMarket80 --target 5410126116953 --out tables",
        "benchmark suodo-20480 dataset --target 5410126116953 --size reduced --networks pointnet2,pointmlp --out quick",
    )
)
def benchmark(
    name: Annotated[
        str, typer.Argument(help="suodo-20480, suodo-81920, samples, light, colour, depth, hybrid, or a YAML file.")
    ],
    dataset: Annotated[Path, typer.Argument(help="A dataset, or the published MiniMarket80 as a folder or zip.")],
    target: Annotated[list[str], typer.Option(help="The item to find, by code or name. Repeat for more.")],
    out: Annotated[Path, typer.Option(help="The folder for the chunks, runs and tables.")],
    look_alike: Annotated[
        str | None, typer.Option(help="The item to tell it from. By default the paper's, or the nearest in colour.")
    ] = None,
    scenes: Annotated[
        list[Path] | None, typer.Option(help="A scene, or a folder of them, to draw and, if labelled, to score.")
    ] = None,
    compare: Annotated[
        list[Path] | None, typer.Option(help="A trained run, such as spotter's, to score on the scenes as a row.")
    ] = None,
    networks: Annotated[list[str] | None, typer.Option(help="Train only these, with commas between them.")] = None,
    size: Annotated[str, typer.Option(help="full, reduced (minutes a network on a CPU) or a YAML file.")] = "full",
    epochs: Annotated[int | None, typer.Option(help="Train this many epochs, in place of each recipe's.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The most that each network trains, over all calls.")] = None,
    seed: Annotated[
        list[int] | None, typer.Option(min=0, help="Of the random numbers; by default 0. Repeat for a mean and spread.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train the paper's networks and write its tables. They are ranked on unseen views. Run again, it resumes."""
    from minimarket.benchmarking import benchmark

    with progress_bars() as progress:
        report = benchmark(
            name,
            dataset,
            out,
            target=target,
            look_alike=look_alike,
            scenes=scenes or (),
            networks=networks,
            size=size,
            epochs=epochs,
            minutes=minutes,
            seed=seed or 0,
            compare=compare or (),
            workers=cores(),
            overwrite=overwrite,
            progress=progress,
        )
    if json:
        print_json({"page": report.page, "markdown": report.markdown, "csv": report.csv, "rows": report.rows})
    else:
        print(report.title)
        for table in report.tables:
            print(f"\n{table.title}")
            print_columns([table.headings, *table.cells])
        print(f"\nOpen {report.page}. {report.markdown.name} and {report.csv.name} are beside it.")
    if not any(row.get("done", row["status"] == "done") and row["epochs"] for row in report.rows):
        raise SystemExit(f"{out}: no network finished. The causes are in {report.page.name}.")
