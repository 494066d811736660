"""A dataset as one zip archive, with a card that says what is in it."""

import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from isal import isal_zlib
from msgspec.structs import replace

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, checksum, portable_name, refuse_overwrite, whole
from minimarket.core.parallel import in_order
from minimarket.core.pictures import encode_picture
from minimarket.dataset.item import Item, changed_meanwhile, finished_items, open_dataset, open_item, reading
from minimarket.dataset.lookup import choose_item
from minimarket.dataset.schema import RECORD, SHEET, View, encode_record, stance_folder
from minimarket.dataset.sharing import shareable, without_backdrop
from minimarket.pipeline.page import as_markdown

CARD = "README.md"

_LOT = 12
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
    """Write the dataset, or some `items` of it, as a zip that `import_data` reads back. Damaged views are refused.

    The devices' serials, ports and options are left out, and so is the backdrop in the pictures.
    """
    refuse_overwrite(out := Path(out), overwrite)
    chosen = chosen_items(dataset, items)
    folders: dict[str, Item] = {}
    for item in chosen:
        if (other := folders.setdefault(portable_name(item.key), item)) is not item:
            raise MinimarketError(f"{other.folder} and {item.folder} would have one name in a zip. Rename one.")
    with whole(out) as unfinished, zipfile.ZipFile(unfinished, "w") as archive:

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
        for folder, item in folders.items():
            for name, data, views in _packed(item):
                add(f"{folder}/{name}", data)
                progress("Packing", done + views, total)
            done += len(item.views)
    return out


def _packed(item: Item) -> Iterator[tuple[str, bytes, int]]:
    """Each file's name and verified bytes, with how many views are done. The records, which list them, come last."""
    with reading(item.folder):
        identity, pictures, seen = item.folder.stat().st_ino, dict[str, str](), set[str]()
        lots = [item.views[first : first + _LOT] for first in range(0, len(item.views), _LOT)]
        for number, (files, repainted) in enumerate(in_order(partial(_read_lot, item), lots), 1):
            pictures |= repainted
            for name in sorted(files.keys() - seen):
                yield name, files[name], min(number * _LOT, len(item.views))
            seen |= files.keys()
        for stance in item.stances:
            folder = stance_folder(item.folder, stance)
            prefix = "" if stance == 1 else f"{folder.name}/"
            if (folder / SHEET).is_file():
                yield prefix + SHEET, (folder / SHEET).read_bytes(), len(item.views)
            if stance > 1 and (folder / RECORD).is_file():
                yield prefix + RECORD, _record(open_item(folder), prefix, pictures), len(item.views)
        if item.recordable:  # Or else it goes as the bare folder that it is.
            yield RECORD, _record(item, "", pictures), len(item.views)
        if item.folder.stat().st_ino != identity:  # Views without checksums would not have shown it.
            raise changed_meanwhile(item.folder)


def _read_lot(item: Item, views: list[View]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The views' files, and the new checksum of each picture whose backdrop had still to be painted out."""
    files, repainted = dict[str, bytes](), dict[str, str]()
    for view in views:
        files |= {file: item.content(file) for file in view.files if file not in files}
        if not view.checksum:
            item.read(view)
        if (picture := view.picture) and not picture.masked:
            color = without_backdrop(item.color(picture), item.mask(picture))
            files[picture.color] = encode_picture(color, Path(picture.color).suffix)
            repainted |= {file: checksum(files[file]) for file in (picture.color, picture.mask)}
    return files, repainted


def _record(item: Item, prefix: str, repainted: dict[str, str]) -> bytes:
    def packed(view: View) -> View:
        if not (picture := view.picture) or prefix + picture.color not in repainted:
            return view
        sums = repainted[prefix + picture.color], repainted[prefix + picture.mask]
        return replace(view, picture=replace(picture, checksums=sums, masked=True))

    return encode_record(replace(shareable(item.record), views=list(map(packed, item.views))))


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
