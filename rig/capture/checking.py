"""`check`: is every view of a dataset there, whole, and there only once?"""

import itertools
import math
import shlex
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from minimarket.core.code import as_code
from minimarket.core.dataset import MAX_STANCES, RECORD, Item, View, item_folders, open_item
from minimarket.core.errors import MinimarketError, NewerFormat, Progress, silent
from minimarket.core.files import PathLike, checksum, visible
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.core.machine import cores
from minimarket.core.pictures import read_color
from minimarket.rig.capture.stances import stance_folder

_LOT = 48
"""Views that a thread takes at once."""


class Finding(msgspec.Struct, frozen=True):
    item: str
    kind: str
    """`unreadable`, `unfinished`, `missing`, `damaged`, `duplicate`, `unlisted`, `misnamed` or `two codes`."""
    cause: str
    repair: str
    files: list[str] = []

    def __str__(self) -> str:
        more = f" and {len(self.files) - 3:,} more" if len(self.files) > 3 else ""
        files = f": {', '.join(self.files[:3])}{more}" if self.files else ""
        return f"{self.item}: {self.cause}{files}.\n  {self.repair}"


class Checked(msgspec.Struct, frozen=True):
    items: int
    views: int
    findings: list[Finding]


def check(dataset: PathLike, progress: Progress = silent) -> Checked:
    """Read every file of a dataset, or of one item's folder, and say what is wrong and how to repair it."""
    folders = item_folders(dataset)
    items, findings, sound = [], [], []
    owners: dict[str, tuple[Item, View]] = {}
    with ThreadPoolExecutor(min(cores(), 4)) as pool:
        for done, folder in enumerate(folders):
            progress("Checking", done, len(folders))
            try:
                items.append(item := open_item(folder))
            except MinimarketError as error:
                repair = f"Restore {RECORD} from a copy, or capture the item again with --overwrite."
                repair = "Upgrade minimarket." if isinstance(error, NewerFormat) else repair
                findings.append(Finding(folder.name, "unreadable", str(error).split(". ")[0], repair))
                continue
            lots = (item.views[start : start + _LOT] for start in range(0, len(item.views), _LOT))
            inspected = [each for part in pool.map(_inspect_all, itertools.repeat(item), lots) for each in part]
            findings += _faults_of_files(item, [fault for fault, _ in inspected if fault])
            findings += _duplicates(item, [digest for _, digest in inspected], owners)
            findings += _faults_of_record(item)
            if item.record.complete and not any(fault for fault, _ in inspected):
                sound.append(item)
    findings += _same_products(items, sound)
    progress("Checking", 1, 1)
    return Checked(len(folders), sum(len(item.views) for item in items), findings)


def damage(item: Item, view: View) -> tuple[str, str] | None:
    """`missing` or `damaged` with the file's name, or None if the view and its pictures are whole."""
    return _inspect(item, view)[0]


def _inspect_all(item: Item, views: list[View]) -> list[tuple[tuple[str, str] | None, str | None]]:
    return [_inspect(item, view) for view in views]


def _inspect(item: Item, view: View) -> tuple[tuple[str, str] | None, str | None]:
    """The view's damage, and the checksum of its file if that is whole and has points."""
    file = view.file
    try:
        digest = checksum(item.content(file))
        if view.checksum not in (None, digest):
            return ("damaged", file), None
        points = view.points if view.checksum and view.points is not None else len(item.read(view))
        if picture := view.picture:
            for file, expected in zip((picture.color, picture.mask), picture.checksums or (None, None), strict=True):
                if expected is None:
                    read_color(item.folder / file)
                elif expected != checksum(item.content(file)):
                    return ("damaged", file), None
    except FileNotFoundError:
        return ("missing", file), None
    except (MinimarketError, OSError):
        return ("damaged", file), None
    return None, digest if points else None


def _again(item: Item, stance: int = 1, unfinished: Item | None = None) -> str:
    """The command that captured the item. To go on with an `unfinished` one, it needs the same steps."""
    from minimarket.rig.config import SIM, read_rig

    words, rig = [f"minimarket capture {item.key} {_in_dataset(item)}"], (unfinished or item).record.rig or {}
    if item.record.simulated and rig.get("cameras") == read_rig(SIM).model_dump(mode="json")["cameras"]:
        words.append("--rig sim")
    if unfinished and (steps := _plan(unfinished)[0]):
        words.append(f"--steps {steps}")
    return " ".join(words + [f"--pose {stance}"] * (stance > 1))


def _in_dataset(item: Item) -> str:
    folder = item.folder if item.folder.name not in ("", "..") else item.folder.resolve()
    return f"--dataset {shlex.quote(str(folder.parent))}"


def _replace(item: Item, stance: int = 1) -> str:
    if not item.record.complete:
        return f"Run `{_again(item, 1, item)}`, which takes them again."
    if item.record.rig is None and stance == 1:
        if (item.folder / RECORD).is_file():
            return "Run `minimarket import` on their source again, with --on-conflict replace."
        return "Copy them again from their source, or delete them."
    others = ", which drops its other poses too" if stance == 1 and len(item.stances) > 1 else ""
    return f"Restore them from a copy, or run `{_again(item, stance)} --overwrite`{others}."


def _faults_of_files(item: Item, faults: list[tuple[str, str]]) -> Iterator[Finding]:
    stances = {file: view.stance for view in item.views for file in view.files} if faults else {}
    for stance, kind in itertools.product(item.stances, ("missing", "damaged")):
        if files := list(dict.fromkeys(file for fault, file in faults if (fault, stances[file]) == (kind, stance))):
            repair = _replace(item, stance)
            if item.record.complete and (item.folder / RECORD).is_file():
                repair += (
                    f" Or do without them: `minimarket remove {shlex.quote(item.key)} {_in_dataset(item)} --damaged`."
                )
            yield Finding(item.folder.name, kind, f"has {kind} files", repair, files)


def _duplicates(item: Item, digests: list[str | None], owners: dict[str, tuple[Item, View]]) -> Iterator[Finding]:
    copies, shots = defaultdict(list), set()
    for view, digest in zip(item.views, digests, strict=True):
        owner, first = owners.setdefault(digest, (item, view)) if digest else (item, view)
        shot = view.camera, view.group, view.level
        if first is not view or (None not in shot and shot in shots):
            copies[owner.folder.name if first is not view else item.folder.name].append(view.file)
        shots.add(shot)
    for other, files in copies.items():
        if other == item.folder.name:
            repair = f"Run `{_again(item)} --overwrite`." if item.record.rig else "Delete the copies."
            if not item.record.rig and (item.folder / RECORD).is_file():
                repair = f"Delete the copies, and their lines in {RECORD}."
            yield Finding(other, "duplicate", "has views that repeat its others", repair, files)
        else:
            repair = "Keep them under the right code only, and capture the other item again."
            yield Finding(item.folder.name, "duplicate", f"has views that are copies of {other}'s", repair, files)


def _faults_of_record(item: Item) -> Iterator[Finding]:
    name, record = item.folder.name, item.record
    if not record.complete:
        repair = f"Run `{_again(item, 1, item)}`."
        yield Finding(name, "unfinished", f"is unfinished, with {len(item.views):,} views", repair)
        return
    for stance in range(1, MAX_STANCES + 1):
        yield from _faults_of_stance(item, stance)
    listed = {view.file for view in item.views + record.dropped}
    if strays := [file.name for file in visible(item.folder, *CLOUD_SUFFIXES) if file.name not in listed]:
        yield Finding(
            name, "unlisted", f"has clouds that {RECORD} does not list", "Nothing reads them: move them away.", strays
        )
    if record.code and as_code(name) not in (None, record.code):
        repair = f"Run `minimarket rename {name} {_in_dataset(item)} --code CODE` with the right code."
        yield Finding(name, "misnamed", f"holds item {record.code}", repair)


def _faults_of_stance(item: Item, stance: int) -> Iterator[Finding]:
    name, part = item.folder.name, item
    if stance > 1:
        if not ((folder := stance_folder(item.folder, stance)) / RECORD).is_file():
            return
        try:
            part = open_item(folder)
        except MinimarketError as error:
            yield Finding(name, "unreadable", str(error).split(". ")[0], _replace(item, stance))
            return
        if stance not in item.stances:
            repair = f"Run `{_again(item, stance, part)}`."
            yield Finding(name, "unfinished", f"has an unfinished pose {stance}", repair)
            return
    shots = {(view.camera, view.step, view.level) for view in item.views + item.record.dropped if view.stance == stance}
    if (lacking := math.prod(_plan(part)) - len(shots)) > 0:
        yield Finding(name, "missing", f"lacks {lacking:,} of the views in its plan", _replace(item, stance))


def _plan(item: Item) -> tuple[int, int, int]:
    """How many steps, light levels and cameras it was to have."""
    rig = item.record.rig or {}
    try:
        return int(rig["plan"]["steps"]), len(rig["plan"]["levels"]), len(rig["cameras"])
    except (KeyError, TypeError, ValueError):  # Imported from elsewhere.
        return 0, 0, 0


def _same_products(items: list[Item], sound: list[Item]) -> Iterator[Finding]:
    from minimarket.rig.capture.twice import look_alikes  # Import and export need only `damage`.

    keys: dict[str, Item] = {}
    for item in items:
        if (other := keys.setdefault(item.key, item)) is not item:
            cause = f"and {other.folder.name} are both item {item.key}"
            yield Finding(item.folder.name, "duplicate", f"it {cause}", "Move one of the two folders away.")
    for first, second in look_alikes([item for item in sound if keys[item.key] is item]):
        repair = (
            "Compare their contact sheets. If they are one product, `minimarket remove` one: no model tells them apart."
        )
        yield Finding(second.folder.name, "two codes", f"has the same shape and print as {first.folder.name}", repair)
