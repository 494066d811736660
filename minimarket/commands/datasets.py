"""`info`, `chunk` and `compose`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from minimarket.commands.terminal import (
    CORES,
    Json,
    Overwrite,
    Seed,
    Workers,
    example,
    print_columns,
    print_json,
    progress_bars,
    tell_skipped,
)
from minimarket.core.text import one_line

app = typer.Typer()


@app.command(epilog=example("info dataset", "info scene.pcd --json"))
def info(
    path: Annotated[Path, typer.Argument(help="A cloud, scene, item, dataset, HDF5 file, chunk folder or run.")],
    json: Json = False,
) -> None:
    """Say what a file or folder holds."""
    from minimarket.facts import info

    facts = info(path)
    if json:
        print_json(facts)
    else:
        _print_facts(facts)


@app.command(epilog=example("chunk dataset --points 2048 --out chunks"))
def chunk(
    dataset: Annotated[Path, typer.Argument(help="A folder of items, or one item.")],
    points: Annotated[int, typer.Option(help="P, the points in a chunk.")],
    out: Annotated[Path, typer.Option(help="The folder for each item's .h5 file.")],
    samples: Annotated[int | None, typer.Option(help="Keep this many chunks of an item, from all its views.")] = None,
    voxel: Annotated[float | None, typer.Option(help="First thin each view to voxels of this side, in metres.")] = None,
    seed: Seed = 0,
    workers: Workers = CORES,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Cut views into chunks of P points. Run again, it redoes only the items that changed."""
    from minimarket.pipeline.chunk import chunk

    before = set(out.glob("*.h5"))
    with progress_bars() as progress:
        files = chunk(
            dataset,
            out,
            points=points,
            samples=samples,
            voxel=voxel,
            seed=seed,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    left, skipped = sorted(file for file in before if not file.exists()), tell_skipped(dataset)
    if json:
        print_json({"files": files, "removed": left, "skipped": skipped})
        return
    for file in left:
        print(f"{file}: cleared, since the dataset no longer has that item.")
    for each in files:
        notes = ", which is all that it has" * (each.chunks < (samples or 0)) + " (up to date)" * (not each.rebuilt)
        print(f"{each.file}: {each.chunks:,} chunks{notes}")


@app.command(epilog=example("compose chunks --target 5410126116953 --samples 4000 --negatives 10 --out spread.h5"))
def compose(
    chunks: Annotated[Path, typer.Argument(help="A folder made by `chunk`.")],
    target: Annotated[str, typer.Option(help="The code or name of the item to find.")],
    samples: Annotated[int, typer.Option(help="How many samples to write.")],
    out: Annotated[Path, typer.Option(help="The HDF5 file.")],
    aliens: Annotated[int, typer.Option(help="K: a sample has 0 to K other objects.")] = 9,
    negatives: Annotated[float, typer.Option(metavar="PERCENT", help="The share of samples with no target.")] = 0,
    seed: Seed = 0,
    workers: Workers = CORES,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the paper's segmentation set for one target."""
    from minimarket.pipeline.compose import compose

    with progress_bars() as progress:
        made = compose(
            chunks,
            out,
            target=target,
            samples=samples,
            aliens=aliens,
            negatives=negatives,
            seed=seed,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    if json:
        print_json(made)
    else:
        print(f"{made.file}: {made.samples:,} samples of {made.points:,} points for {made.target}.")
        print(f"The last {made.validation:,} are for validation, split from the rest by {made.grouping}.")


def _print_facts(facts: dict[Any, Any], indent: str = "", verbatim: bool = False) -> None:
    for name, value in facts.items():
        heading = f"{indent}{one_line(str(name)) if verbatim else str(name).replace('_', ' ')}:"
        if isinstance(value, dict) and value:
            print(heading)
            _print_facts(value, indent + "  ", verbatim=name in ("items", "skipped"))
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            print(heading)
            columns = list(dict.fromkeys(key for row in value for key in row))
            print_columns([columns] + [[_text(row.get(key)) for key in columns] for row in value], indent + "  ")
        else:
            print(heading, _text(value))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value)) or "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    return one_line(str(value)) if value else "–"
