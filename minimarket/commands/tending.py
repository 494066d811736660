"""`check`, `rename`, `remove` and `restore`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from minimarket.commands.terminal import CORES, Json, Workers, example, print_json, progress_bars, tell_skipped
from minimarket.core.errors import MinimarketError

app = typer.Typer()

_Dataset = Annotated[Path, typer.Option(metavar="DIR", help="The dataset.")]


@app.command(epilog=example("check groceries"))
def check(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset, or one item's folder.")],
    workers: Workers = CORES,
    json: Json = False,
) -> None:
    """Verify every file of a dataset.

    It finds missing, damaged and duplicate views, and one product under two codes.
    """
    from minimarket.dataset import check as checking

    with progress_bars() as progress:
        checked = checking.check(dataset, progress, workers=workers)
    if json:
        print_json(checked)
    else:
        tell_skipped(dataset)
        for finding in checked.findings + checked.leftovers:
            print(finding)
    counted = f"{checked.views:,} views of {checked.items:,} item{'s' * (checked.items != 1)}"
    if checked.findings and all(finding.kind == "busy" for finding in checked.findings):
        sys.exit(f"{dataset}: {len(checked.findings):,} could not be checked now. The rest is sound.")
    if checked.findings:
        sys.exit(f"{dataset}: {len(checked.findings):,} to repair among {counted}.")
    if not json:
        print(f"{dataset}: all {counted} are sound.")


@app.command(
    epilog=example(
        "rename 5410126116953 --dataset groceries --name 'Biscuit spread'",
        "rename ketchup-views --dataset groceries --code 8715700421698",
    )
)
def rename(
    item: Annotated[str, typer.Argument(help="Its code, name or folder as they are now.")],
    dataset: _Dataset,
    name: Annotated[str | None, typer.Option(help="The new name.")] = None,
    code: Annotated[str | None, typer.Option(help="The new barcode.")] = None,
    json: Json = False,
) -> None:
    """Give an item another name or code."""
    from minimarket.dataset.rename import rename_item

    listed = rename_item(dataset, item, name=name, code=code)
    if json:
        print_json(listed)
    else:
        print(f"It is now {listed.key} ({listed.name}), in {dataset / listed.folder}.")
        print("Chunks, samples and runs made before still say what it was. Run their commands again.")


@app.command(epilog=example("remove 'Biscuit spread' --dataset groceries", "remove Tea --dataset groceries --damaged"))
def remove(
    item: Annotated[str, typer.Argument(help="A code or name.")],
    dataset: _Dataset,
    damaged: Annotated[bool, typer.Option("--damaged", help="Keep it, less its missing and damaged views.")] = False,
    json: Json = False,
) -> None:
    """Take an item out of a dataset. `restore` puts it back."""
    from minimarket.core.replace import REMOVED
    from minimarket.dataset.remove import remove_damaged_views, remove_item

    if damaged:
        files = [view.file for view in remove_damaged_views(dataset, item)]
        if json:
            print_json({"dropped": files})
        else:
            print(f"Dropped {len(files):,} view{'s' * (len(files) != 1)} of {item}.")
        return
    removed = remove_item(dataset, item)
    if json:
        print_json(removed)
    else:
        print(f"Moved {removed.item.key} ({removed.item.name}) to {dataset / REMOVED / removed.ticket}.")


@app.command(
    epilog=example(
        "restore --dataset groceries", "restore 5410126116953 --dataset groceries --swap", "restore runs/shop"
    )
)
def restore(
    item: Annotated[
        str | None,
        typer.Argument(help="A code or name; left out, the last one removed. Without --dataset, a run or a scene."),
    ] = None,
    dataset: Annotated[Path | None, typer.Option(metavar="DIR", help="The dataset.")] = None,
    swap: Annotated[bool, typer.Option("--swap", help="Remove the item that has taken its place.")] = False,
    pose: Annotated[int | None, typer.Option(min=2, help="Exchange only this pose for the one before it.")] = None,
    json: Json = False,
) -> None:
    """Put back an item, a run or a scene that was removed or replaced."""
    import minimarket

    if item is None and (dataset is None or pose):
        raise MinimarketError("Say what to restore: an item and its --dataset, or the folder of a run or a scene.")
    if dataset is None:
        folder = minimarket.restore_previous(item)
        if json:
            print_json({"folder": folder})
        else:
            print(f"Restored the earlier {folder}. The same command changes back.")
        return
    listed = minimarket.restore_pose(dataset, item, pose) if pose else minimarket.restore_item(dataset, item, swap=swap)
    if json:
        print_json(listed)
    else:
        print(f"Restored {listed.key} ({listed.name}), with {listed.views:,} views.")
