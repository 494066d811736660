"""`import` and `export`."""

import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import (
    CORES,
    Json,
    MixSimulated,
    Overwrite,
    Seed,
    Workers,
    example,
    print_json,
    progress_bars,
    tell_skipped,
)
from minimarket.core.errors import MinimarketError

app = typer.Typer()


class OnConflict(StrEnum):
    STOP = auto()
    SKIP = auto()
    REPLACE = auto()


class Unit(StrEnum):
    M = auto()
    CM = auto()
    MM = auto()


class Format(StrEnum):
    ARCHIVE = auto()
    CLOUD = auto()
    MESH = auto()
    BOP = auto()
    COCO = auto()
    YOLO = auto()
    ONNX = auto()


_BY_SUFFIX = {".zip": Format.ARCHIVE, ".pcd": Format.CLOUD} | dict.fromkeys((".ply", ".glb", ".obj"), Format.MESH)
_OPTIONS = {
    Format.ARCHIVE: {"items", "licence"},
    Format.ONNX: set(),
    **{kind: {"items", "pose", "voxel"} for kind in (Format.CLOUD, Format.MESH)},
    **{kind: {"items", "scenes", "size"} for kind in (Format.BOP, Format.COCO, Format.YOLO)},
}


@app.command(
    "import",
    epilog=example(
        "import minimarket80.zip --dataset groceries",
        "import ketchup-views --dataset groceries --code 8715700421698 --name Ketchup",
        "import shelf.db3 --scenes scenes --every 15",
    ),
)
def import_(
    source: Annotated[Path, typer.Argument(help="A dataset, a folder of views, a zip of either, or a recording.")],
    dataset: Annotated[Path | None, typer.Option(metavar="DIR", help="The dataset that the items join.")] = None,
    scenes: Annotated[Path | None, typer.Option(metavar="DIR", help="For scenes. [default: DATASET-scenes]")] = None,
    code: Annotated[str | None, typer.Option(help="The barcode, if the source is one item.")] = None,
    name: Annotated[str | None, typer.Option(help="The name, if the source is one item.")] = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Mark the items as not from a camera.")] = False,
    mix_simulated: MixSimulated = False,
    unit: Annotated[Unit | None, typer.Option(help="Of views with no record. [default: told from them]")] = None,
    every: Annotated[int, typer.Option(min=1, help="Keep one frame in so many of a recording.")] = 30,
    on_conflict: Annotated[OnConflict, typer.Option(help="When you have other views of an item.")] = OnConflict.STOP,
    skip_damaged: Annotated[bool, typer.Option("--skip-damaged", help="Leave out views that cannot be read.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")] = False,
    workers: Workers = CORES,
    json: Json = False,
) -> None:
    """Bring in items and scenes. It shows conflicts before it changes anything; run again, it does what is left."""
    from minimarket.exchange.importing import import_data, scenes_beside

    with progress_bars() as progress:
        arrivals = import_data(
            source,
            dataset,
            scenes=scenes,
            code=code,
            name=name,
            simulated=simulated,
            mix_simulated=mix_simulated,
            unit=unit and unit.value,
            every=every,
            on_conflict=on_conflict.value,
            skip_damaged=skip_damaged,
            dry_run=dry_run,
            workers=workers,
            progress=progress,
        )
    shelf = (scenes or scenes_beside(dataset or "")) if any(each.kind == "scene" for each in arrivals) else None
    if json:
        print_json({"dataset": dataset, "scenes": shelf, "dry_run": dry_run, "arrivals": arrivals})
    else:
        print(*arrivals, *[f"Scenes go to {shelf}."] * bool(shelf), *["Nothing was changed."] * dry_run, sep="\n")
    if failed := [each for each in arrivals if each.outcome == "failed"]:
        sys.exit(f"{source}: {len(failed):,} of {len(arrivals):,} could not be imported. {failed[0].note}")


@app.command(
    epilog=example(
        "export groceries --out groceries.zip --licence 'CC BY 4.0'",
        "export groceries --item 'Biscuit spread' --out spread.glb",
        "export groceries --format yolo --scenes 2000 --out yolo",
        "export runs/shop --out onnx",
    )
)
def export(
    source: Annotated[Path, typer.Argument(help="A dataset, one item's folder, or a spotter run.")],
    out: Annotated[Path, typer.Option(help="A .zip, .pcd, .ply, .glb or .obj file, or a folder.")],
    format: Annotated[Format | None, typer.Option(help="Left out, it follows from the source and --out.")] = None,
    item: Annotated[list[str] | None, typer.Option(help="Only this item, by code or name. May be repeated.")] = None,
    licence: Annotated[str | None, typer.Option("--licence", "--license", help="For an archive's card.")] = None,
    pose: Annotated[int | None, typer.Option(help="The pose to fuse. [default: 1]")] = None,
    voxel: Annotated[float | None, typer.Option(help="A cloud's or mesh's detail, in metres. [default: 0.001]")] = None,
    scenes: Annotated[int | None, typer.Option(help="How many scenes to compose. [default: 1000]")] = None,
    size: Annotated[int | None, typer.Option(help="A scene's side, in pixels. [default: 640]")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Send items, labelled scenes or a run out.

    It writes an archive, an item's cloud or mesh, scenes as BOP, COCO or YOLO, or a run as ONNX.
    """
    import minimarket
    from minimarket.pipeline.runs import is_run

    format = format or (Format.ONNX if is_run(source) else _BY_SUFFIX.get(out.suffix.lower()))
    if format is None:
        raise MinimarketError(
            f"{source}: is not a run, and --out {out} does not say what to make of a dataset. "
            f"End it in {', '.join(_BY_SUFFIX)}, or give a --format."
        )
    options = {"items": item or None, "licence": licence, "pose": pose, "voxel": voxel, "scenes": scenes, "size": size}
    given = {key: value for key, value in options.items() if value is not None}
    if useless := sorted(given.keys() - _OPTIONS[format]):
        raise MinimarketError(f"--{useless[0].replace('items', 'item')} is of no use for {format}. Leave it out.")
    with progress_bars() as progress:
        if format == Format.ONNX:
            files = minimarket.export_onnx(source, out, overwrite=overwrite)
        elif format == Format.ARCHIVE:
            files = [minimarket.export_archive(source, out, overwrite=overwrite, progress=progress, **given)]
        elif format in (Format.CLOUD, Format.MESH):
            if given.pop("items", None) and item and len(item) > 1:
                raise MinimarketError(f"--item is given {len(item)} times, and a {format} is of one item. Give one.")
            one, mesh = item[0] if item else None, format == Format.MESH
            files = [minimarket.export_item(source, out, item=one, mesh=mesh, overwrite=overwrite, **given)]
        else:
            made = minimarket.export_scenes(
                source, out, format.value, seed=seed, workers=CORES, overwrite=overwrite, progress=progress, **given
            )
            files = [made.folder]
            splits = " and ".join(f"{count:,} {split}" for split, count in made.scenes.items())
            simulated = f" {len(made.simulated):,} of the items are simulated." * bool(made.simulated)
            print(f"{splits} scenes, with {made.instances:,} labelled copies.{simulated}", file=sys.stderr)
    if format != Format.ONNX and not item:
        tell_skipped(source)
    if json:
        print_json({"files": files})
    else:
        more = f", and {len(files) - 4:,} more files" * (len(files) > 4)
        print("\n".join(f"Wrote {file}" for file in files[:4]) + more)
