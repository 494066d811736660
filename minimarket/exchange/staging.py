"""Making an offered item or scene whole in a folder of its own, before it is given its place."""

import re
import tempfile
import zlib
from collections import defaultdict
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec import structs

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.files import checksum, read_json
from minimarket.core.formats import UnknownUnit, read_view, shared_unit
from minimarket.core.partial import flush
from minimarket.core.pcd import encode_pcd, write_pcd
from minimarket.core.pictures import read_color
from minimarket.core.processes import in_processes
from minimarket.core.scene import Scene, read_scene, write_scene
from minimarket.dataset.item import Item
from minimarket.dataset.schema import RECORD, SHEET, ItemRecord, View
from minimarket.dataset.verify import damage
from minimarket.exchange.published import shots
from minimarket.exchange.survey import Offered, file_names
from minimarket.exchange.trees import Tree

_LOT = 300
_COMPANIONS = re.compile(rf"(pose[0-9]+/)?{re.escape(SHEET)}|pose[0-9]+/{re.escape(RECORD)}")


def _item_files(item: Item, present: list[str]) -> list[str]:
    """What belongs to an item besides its record: its views' files, and of those `present`, each pose's own."""
    poses = tuple(f"pose{stance}/" for stance in item.stances)
    extras = [file for file in present if _COMPANIONS.fullmatch(file) and file.startswith((SHEET, *poses))]
    return list(dict.fromkeys([file for view in item.views for file in view.files] + extras))


def stage_item(tree: Tree, offered: Offered, folder: Path, skip_damaged: bool, workers: int) -> tuple[int, list[str]]:
    """Return how many views are in `folder`, and what is wrong with the others. With none, it is not an item."""
    folder.mkdir()
    item = Item(folder, structs.replace(offered.record))
    faults = _copy(tree, offered, item, workers) if offered.recorded else _convert(tree, offered, item)
    if faults and not skip_damaged:
        return 0, faults
    flush(folder)
    item.save()
    return len(item.views), faults


def holds(tree: Tree, offered: Offered, item: Item) -> bool:
    """Whether `item` has these very views, all whole."""
    lost = _damaged(tree, offered, [view for view in offered.record.views if view in item.record.dropped])
    views = [view for view in offered.record.views if view not in lost]
    files = [file for view in views for file in view.files] if offered.recorded else offered.files
    if not set(files) <= set(offered.files) or (offered.record.simulated and not item.record.simulated):
        return False
    theirs = [tree.crc(offered.prefix + file) for file in files]
    if item.record.origin == _origin(files, theirs):
        return not any(damage(item, view) for view in item.views)
    if files != [file for view in item.views for file in view.files]:
        return False
    # An archive has the pictures of an older capture with their backdrop painted out.
    repainted = {
        ours.picture.color
        for view, ours in zip(views, item.views, strict=False)
        if view.picture and ours.picture and view.picture.masked != ours.picture.masked and not damage(item, ours)
    }
    paths = {at: item.folder / file for at, file in enumerate(files) if file not in repainted}
    return all(path.is_file() and zlib.crc32(path.read_bytes()) == theirs[at] for at, path in paths.items())


def _damaged(tree: Tree, offered: Offered, views: list[View]) -> list[View]:
    """Those of these views that an import would leave out."""
    if not views:
        return []
    with tempfile.TemporaryDirectory() as scratch:
        _copy(tree, offered, trial := Item(Path(scratch), ItemRecord(views=views)), 1)
    return trial.record.dropped


def _origin(files: list[str], crcs: list[int]) -> str:
    return checksum(repr((files, crcs)).encode())


def _copy(tree: Tree, offered: Offered, item: Item, workers: int) -> list[str]:
    files, digests, faults = _item_files(item, offered.files), dict[str, str](), dict[str, str]()
    jobs = [(tree, offered.prefix, item.folder, files[at : at + _LOT]) for at in range(0, len(files), _LOT)]
    for copied, failed in in_processes(_copy_lot, jobs, workers):
        digests |= copied
        faults |= failed
    sound = []
    for view in item.views:
        if fault := damage(item, view, digests):
            faults.setdefault(fault[1], f"{tree.where(offered.prefix + fault[1])}: is {fault[0]}.")
            (item.folder / view.file).unlink(missing_ok=True)
            item.record.dropped = [*item.record.dropped, view]
        else:
            sound.append(view)
    item.record.views = sound
    return list(faults.values())


def _copy_lot(tree: Tree, prefix: str, folder: Path, files: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The checksums of the files that were copied, and what is wrong with the others."""
    digests, faults = {}, {}
    for file in files:
        try:
            digest = tree.copy(prefix + file, f"{folder}/{file}")
            if _COMPANIONS.fullmatch(file):  # They have no checksum, and could be links to anything.
                read_json(folder / file, ItemRecord) if file.endswith(RECORD) else read_color(folder / file)
            digests[file] = digest
        except MinimarketError as error:
            faults[file] = str(error).replace(f"{folder}/", f"{tree.where(prefix)}/")
            (folder / file).unlink(missing_ok=True)
    return digests, faults


def _convert(tree: Tree, offered: Offered, item: Item) -> list[str]:
    names, parsed = file_names(offered.files), shots(offered.files)
    views, crcs, faults = {}, [], []
    lights: dict[int, list[float]] = defaultdict(list)
    others_unit = cache(lambda: shared_unit([offered.prefix + file for file in offered.files], tree.opened))
    for at, file in enumerate(offered.prefix + file for file in offered.files):
        crcs.append(tree.crc(file))
        try:
            with tree.opened(file) as path:
                try:
                    cloud = read_view(path, _read_table, offered.unit)
                except UnknownUnit:
                    cloud = read_view(path, _read_table, others_unit())
        except MinimarketError as error:
            faults.append(str(error))
            continue
        data = encode_pcd(Cloud(cloud.points, cloud.colors))
        (item.folder / names[at]).write_bytes(data)
        views[at] = View(names[at], checksum=checksum(data), points=len(cloud))
        if parsed and cloud.colors is not None and len(cloud):
            lights[parsed[at][2]].append(float(cloud.colors.mean()))
    if parsed:
        levels = _levels(lights)
        for at, view in views.items():
            camera, step, light = parsed[at]
            views[at] = structs.replace(view, camera=camera, step=step, level=levels.get(light))
    item.record.views = list(views.values())
    item.record.origin = _origin(offered.files, crcs)
    return faults


def _read_table(text: bytes) -> np.ndarray | None:
    from minimarket.exchange.numbers import read_table

    return read_table(text)


def _levels(lights: dict[int, list[float]]) -> dict[int, float]:
    """The files number their lights, and only the colours tell which is the brightest."""
    ranked = sorted(lights, key=lambda light: np.mean(lights[light]))
    return {light: round(rank / len(ranked), 4) for rank, light in enumerate(ranked, 1)}


def stage_scene(tree: Tree, files: list[str], path: Path) -> None:
    if path.suffix == ".pcd" and len(files) == 1:
        with tree.opened(files[0]) as source:
            write_pcd(path, read_scene(source).cloud)
        return
    for file in files:
        tree.copy(file, path / file.rpartition("/")[2])
    try:
        read_scene(path)
    except MinimarketError as error:
        raise MinimarketError(str(error).replace(str(path), tree.where(files[0].rpartition("/")[0]))) from None


def stage_recording(recording: Path, every: int, folder: Path, progress: Progress) -> list[str]:
    """Write one frame in `every` as a scene, and return their names."""
    from minimarket.rig.drivers.live import recorded_frames

    names = []
    with closing(recorded_frames(recording)) as frames:
        for number, frame in islice(enumerate(frames), 0, None, every):
            names.append(f"{recording.stem}-{number:06d}")
            write_scene(folder / names[-1], Scene(names[-1], frame))
            progress("Reading the recording", len(names), len(names) + 1)
    progress("Reading the recording", len(names), len(names))
    return names
