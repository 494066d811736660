"""`check`: is every view of a dataset there, whole, and there only once?"""

import itertools
import math
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError, NewerFormat, Progress, silent
from minimarket.core.files import PathLike, visible
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.core.kinds import Kind, kind_of
from minimarket.core.locks import is_held
from minimarket.core.partial import sweep
from minimarket.core.processes import in_processes
from minimarket.core.replace import NEW, hidden_beside
from minimarket.dataset.folders import is_item, item_folders, skipped_folders
from minimarket.dataset.item import ChangedMeanwhile, Item, is_being_changed, open_item
from minimarket.dataset.schema import IMPORTING, MAX_STANCES, RECORD, stance_folder
from minimarket.dataset.verify import inspect_all

if TYPE_CHECKING:
    from minimarket.dataset.duplicates import Outside


class Finding(msgspec.Struct, frozen=True):
    item: str
    kind: str
    """`unreadable`, `unfinished`, `busy`, `missing`, `damaged`, `duplicate`, `unlisted`, `misnamed` or `two codes`."""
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
    leftovers: list[Finding] = []
    """Hidden work that a stopped command left. It harms nothing, but takes space."""
    skipped: dict[str, str] = {}
    """The folders that are not items, and what each is."""


@dataclass
class _Report:
    """What is kept of an item. The records of 800 would fill two gigabytes."""

    of_files: list[Finding]
    of_record: list[Finding] = field(default_factory=list)
    key: str | None = None
    digests: list[str | None] = field(default_factory=list)
    repeats: set[int] = field(default_factory=set)
    """The views whose camera, step and light an earlier one has."""
    outside: "Outside | None" = None


def check(dataset: PathLike, progress: Progress = silent, *, workers: int = 1) -> Checked:
    """Read every file of a dataset, or of one item's folder, and say what is wrong and how to repair it.

    Several `workers` are processes, which take an item each, or share the views of a single one.
    """
    folders, findings, views = item_folders(dataset), [], 0
    jobs = [(folder, workers if len(folders) == 1 else 1, len(folders) > 1) for folder in folders]
    owners: dict[str, str] = {}
    firsts: dict[str, Path] = {}
    doubles, outsides = [], {}
    progress("Checking", 0, len(folders))
    for done, (folder, report) in enumerate(zip(folders, in_processes(_report, jobs, workers), strict=True), 1):
        findings += [*report.of_files, *_duplicates(folder, report, owners), *report.of_record]
        views += len(report.digests)
        if report.key is not None and (other := firsts.setdefault(report.key, folder)) != folder:
            cause = f"it and {other.name} are both item {report.key}"
            doubles.append(Finding(folder.name, "duplicate", cause, "Move one of the two folders away."))
        elif report.outside:
            outsides[folder] = report.outside
        progress("Checking", done, len(folders))
    findings += [*doubles, *_same_products(outsides, progress)]
    return Checked(len(folders), views, findings, list(_leftovers(Path(dataset), folders)), skipped_folders(dataset))


def _leftovers(dataset: Path, folders: list[Path]) -> Iterator[Finding]:
    for folder in filter(Path.is_dir, dict.fromkeys([dataset, *folders])):
        sweep(folder)
        for staged in filter(is_item, hidden_beside(folder, NEW)):
            name = staged.relative_to(dataset).as_posix()
            with suppress(MinimarketError):
                owner = open_item(staged if folder not in folders else folder)
                if is_being_changed(owner):
                    continue
            repair = "Run that command again to finish it, or delete the folder."
            yield Finding(name, "leftover", "is what a stopped `capture --overwrite` had recorded", repair)
    if (room := dataset / IMPORTING).is_dir() and not is_held(room.with_name(f"{room.name}.lock")):
        repair = "Run that command again, or delete the folder."
        yield Finding(room.name, "leftover", "is what a stopped `import` had copied", repair)


def _report(folder: Path, workers: int, has_rivals: bool) -> _Report:
    try:
        return _report_on(open_item(folder), workers, has_rivals)
    except ChangedMeanwhile:
        return _Report([_busy(folder, "was removed, renamed or replaced during the check")])
    except MinimarketError as error:
        cause, _, remedy = str(error).removeprefix(f"{folder}: ").partition(". ")
        repair = f"Restore {RECORD} from a copy, or capture the item again with --overwrite."
        if isinstance(error, NewerFormat) or kind_of(folder) is not Kind.ITEM:
            repair = remedy
        kind = "unreadable" if kind_of(folder) is Kind.ITEM else "missing"
        return _Report([Finding(folder.name, kind, cause, repair)])


def _busy(folder: Path, cause: str) -> Finding:
    return Finding(folder.name, "busy", cause, "Nothing needs repair. Check again once that command has ended.")


def _report_on(item: Item, workers: int, has_rivals: bool) -> _Report:
    if not item.record.complete and is_being_changed(item):
        return _Report([_busy(item.folder, "is being recorded")], key=item.key)
    inspected = inspect_all(item, workers)
    faults, digests = [fault for fault, _ in inspected if fault], [digest for _, digest in inspected]
    report = _Report(list(_faults_of_files(item, faults)), list(_faults_of_record(item)), item.key, digests)
    shots: dict[tuple[object, ...], int] = {}
    for at, view in enumerate(item.views):
        if None not in (shot := (view.camera, view.group, view.level)) and shots.setdefault(shot, at) != at:
            report.repeats.add(at)
    if has_rivals and item.record.complete and not faults:
        from minimarket.dataset.duplicates import outside

        report.outside = outside(item)
    return report


def _again(item: Item, stance: int = 1, unfinished: Item | None = None) -> str:
    """The command that captured the item. To go on with an `unfinished` one, it needs the same steps."""
    words, rig = [f"minimarket capture {item.key} {_in_dataset(item)}"], (unfinished or item).record.rig or {}
    if item.record.simulated and _placements(rig) == _placements(_built_in_rig()):
        words.append("--rig sim")
    if unfinished and (steps := _plan(unfinished)[0]):
        words.append(f"--steps {steps}")
    return " ".join(words + [f"--pose {stance}"] * (stance > 1))


def _built_in_rig() -> dict[str, Any]:
    import yaml

    return yaml.safe_load((resources.files("minimarket.configs") / "rigs" / "paper.yaml").read_bytes())


def _placements(rig: dict[str, Any]) -> list[tuple[object, object]]:
    return [(camera.get("name"), camera.get("placement")) for camera in rig.get("cameras", [])]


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


def _duplicates(folder: Path, report: _Report, owners: dict[str, str]) -> Iterator[Finding]:
    """`owners` has, for each checksum so far, the name of the first folder with it."""
    copies, name = defaultdict(list), folder.name
    for at, digest in enumerate(report.digests):
        if digest in owners or at in report.repeats:
            copies[owners.get(digest or "", name)].append(at)
        if digest:
            owners.setdefault(digest, name)
    if not copies:
        return
    item = open_item(folder)
    for other, places in copies.items():
        files = [item.views[at].file for at in places]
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
            stopped = Finding(name, "unfinished", f"has an unfinished pose {stance}", repair)
            yield _busy(item.folder, "is being recorded") if is_being_changed(item) else stopped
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


def _same_products(outsides: dict[Path, "Outside"], progress: Progress) -> Iterator[Finding]:
    if len(outsides) < 2:
        return
    from minimarket.dataset.duplicates import look_alikes

    for first, second in look_alikes(outsides, progress):
        repair = (
            "Compare their contact sheets. If they are one product, `minimarket remove` one: no model tells them apart."
        )
        yield Finding(second.name, "two codes", f"has the same shape and print as {first.name}", repair)
