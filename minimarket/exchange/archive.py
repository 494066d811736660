"""A dataset as one zip archive, with a card that says what is in it."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from isal import isal_zlib

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, refuse_overwrite, whole
from minimarket.core.parallel import in_order
from minimarket.dataset.item import Item, finished_items, open_dataset
from minimarket.dataset.lookup import choose_item
from minimarket.dataset.schema import RECORD, SHEET, encode_record
from minimarket.dataset.verify import damage
from minimarket.exchange.staging import item_files
from minimarket.pipeline.page import as_markdown

CARD = "README.md"

_SOURCES = {True: "**simulated**", False: "real", None: "not recorded"}
_ABOUT = f"""## Files

Each item has a folder, named for its barcode if it has one. A view is one partial cloud of the item alone.

| File | Content |
| --- | --- |
| `*.pcd` | A view. Those that minimarket captured are binary PCD, `x y z rgb`, in metres, in their camera's frame |
| `{RECORD}` | The item's name and rig and, where known, each view's camera, step, light level, SHA-256 and `pose` |
| `pictures/` | For each view, the part of the colour picture that shows the item, and its mask |
| `pose2/`, … | Views of the item put down another way. They have another `stance` in `{RECORD}` |

A view's `pose` is a 4×4 matrix to the table's frame, z up. Views of different stances do not share that frame.
The light levels of one step are near copies, so split by step and not by view.

## Use

```sh
minimarket import ARCHIVE.zip --dataset groceries
```

The archive is in minimarket's format {FORMAT}. Unpacked, it is a dataset as it stands.
"""


def chosen_items(dataset: PathLike, wanted: Sequence[str]) -> list[Item]:
    """The finished items with these codes or names, or all of them."""
    if not wanted:
        return finished_items(dataset)
    wanted = [wanted] if isinstance(wanted, str) else wanted
    items = {item.key: item for item in open_dataset(dataset)}
    keys = dict.fromkeys(choose_item(each, {key: item.name for key, item in items.items()}, dataset) for each in wanted)
    return [finished_items(items[key].folder)[0] for key in keys]


def export_archive(
    dataset: PathLike,
    out: PathLike,
    *,
    items: Sequence[str] = (),
    licence: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write the dataset, or some `items` of it, as a zip that `import_data` reads back. Damaged views are refused."""
    refuse_overwrite(out := Path(out), overwrite)
    chosen = chosen_items(dataset, items)
    with whole(out) as partial, zipfile.ZipFile(partial, "w") as archive:

        def add(name: str, data: bytes) -> None:
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            if name.lower().endswith((".jpg", ".png")):
                archive.writestr(member, data)
                return
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, len(data)
            with archive.open(member, "w") as file:
                # zipfile takes no other codec. Should this name change, it goes on with zlib, which is far slower.
                vars(file)["_compressor"] = isal_zlib.compressobj(2, wbits=-isal_zlib.MAX_WBITS)
                file.write(data)

        add(CARD, dataset_card(out.stem, chosen, licence).encode(errors="replace"))
        done, total = 0, sum(len(item.views) for item in chosen)
        for item, fault in zip(chosen, in_order(_first_damage, chosen, workers=1, ahead=1), strict=True):
            if fault:
                raise MinimarketError(f"{item.folder / fault[1]}: is {fault[0]}. Run `minimarket check {dataset}`.")
            if item.recordable:  # Or else it goes as the bare folder that it is.
                add(f"{item.key}/{RECORD}", encode_record(item.record))
            extras = (path for pattern in (SHEET, f"*/{SHEET}", f"*/{RECORD}") for path in item.folder.glob(pattern))
            present = [path.relative_to(item.folder).as_posix() for path in extras]
            files = item_files(item, sorted(present))
            for at, file in enumerate(files, 1):
                add(f"{item.key}/{file}", item.content(file))
                progress("Packing", done + len(item.views) * at / len(files), total)
            done += len(item.views)
    return out


def _first_damage(item: Item) -> tuple[str, str] | None:
    return next(filter(None, (damage(item, view) for view in item.views)), None)


def dataset_card(title: str, items: Sequence[Item], licence: str | None) -> str:
    simulated, views = sum(bool(item.record.simulated) for item in items), sum(len(item.views) for item in items)
    lines = [
        f"# {as_markdown(title)}\n",
        f"{views:,} coloured partial point clouds of {len(items):,} item{'s' * (len(items) != 1)}, for segmentation.",
        f"**{simulated:,} of the {len(items):,} came from a simulator, not from a camera.**\n" if simulated else "",
        f"Licence: {as_markdown(licence) if licence else 'not stated. Ask whoever made this archive.'}\n",
        "## Items\n",
        "| Code | Name | Views | Flagged | Poses | Cameras | Source |\n| --- | --- | --- | --- | --- | --- | --- |",
    ]
    for item in items:
        cameras = len({view.camera for view in item.views} - {None}) or "–"
        counts = f"{len(item.views):,} | {sum(bool(view.flags) for view in item.views):,} | {len(item.stances)}"
        source = _SOURCES[item.record.simulated]
        lines.append(f"| {item.record.code or '–'} | {as_markdown(item.name)} | {counts} | {cameras} | {source} |")
    return "\n".join([*lines, "", _ABOUT])
