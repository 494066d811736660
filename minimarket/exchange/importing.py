"""`import`: bring items and scenes in. All is surveyed and compared before anything is changed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, visible
from minimarket.core.formats import RECORDINGS
from minimarket.core.locks import exclusive, item_lock
from minimarket.core.processes import in_processes
from minimarket.core.replace import replacing, set_aside, settle, swap_in
from minimarket.core.scanned import typed_code
from minimarket.core.units import UNITS
from minimarket.dataset.folders import refuse_non_dataset
from minimarket.dataset.index import Listed, list_items
from minimarket.dataset.item import open_item
from minimarket.dataset.mixing import refuse_mixing
from minimarket.dataset.schema import IMPORTING, tidy_name
from minimarket.exchange.staging import holds, stage_item, stage_recording, stage_scene
from minimarket.exchange.survey import Offered, Survey, survey
from minimarket.exchange.trees import Tree


class Arrival(msgspec.Struct):
    """One item or scene of the source."""

    kind: Literal["item", "scene", "folder"]
    key: str
    outcome: Literal["new", "already there", "conflict", "skipped", "replaced", "failed"]
    name: str = ""
    views: int | None = None
    simulated: bool | None = None
    note: str = ""

    def __str__(self) -> str:
        name = f" ({self.name})" if self.name not in ("", self.key) else ""
        views = f", {self.views:,} {'SIMULATED ' * bool(self.simulated)}views" if self.views else ""
        return f"{self.kind} {self.key}{name}{views}: {self.outcome}" + f". {self.note}" * bool(self.note)


class Conflicts(MinimarketError):
    def __init__(self, arrivals: list[Arrival]) -> None:
        self.arrivals = arrivals
        super().__init__(
            "".join(f"{arrival}\n" for arrival in arrivals if arrival.outcome == "conflict")
            + "Nothing was changed. Pass --on-conflict skip to keep yours, or --on-conflict replace to take theirs."
        )


def scenes_beside(dataset: PathLike) -> Path:
    """Scenes are kept out of the dataset, where a folder of clouds would pass for an item."""
    return Path(f"{Path(dataset).resolve()}-scenes")


def import_data(
    source: PathLike,
    dataset: PathLike | None = None,
    *,
    scenes: PathLike | None = None,
    code: str | None = None,
    name: str | None = None,
    simulated: bool = False,
    mix_simulated: bool = False,
    unit: str | None = None,
    every: int = 30,
    on_conflict: str = "stop",
    skip_damaged: bool = False,
    dry_run: bool = False,
    workers: int = 1,
    progress: Progress = silent,
) -> list[Arrival]:
    """Copy the items of a folder or zip into `dataset`, and its scenes, or a recording's, into `scenes`.

    `code` and `name` are for a source of one item. `on_conflict` is stop, skip or replace, and a replaced item can be
    restored. An item that cannot be read is `failed` and stops no other. Run again, it does what is left.
    Simulated and real items share a dataset only with `mix_simulated`. `unit` is m, cm or mm, for bare views.
    """
    source = Path(source)
    if not source.exists():
        raise MinimarketError(f"{source}: does not exist. Give a folder, a zip archive or a RealSense recording.")
    if every < 1 or on_conflict not in ("stop", "skip", "replace"):
        raise MinimarketError("--every must be 1 or more, and --on-conflict one of stop, skip and replace.")
    if unit is not None and unit not in UNITS:
        raise MinimarketError(f"--unit is {unit!r}. Choose {', '.join(UNITS)}.")
    if dataset is None and scenes is None:
        raise MinimarketError("Give --dataset a folder for the items, or --scenes one for the scenes.")
    home, shelf = Path(dataset or ""), Path(scenes) if scenes else scenes_beside(dataset or "")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tree, found = None, Survey()
        if source.suffix.lower() in RECORDINGS and source.is_file():
            failures = dict.fromkeys(stage_recording(source, every, scratch, progress), "")
        else:
            found = survey(tree := stack.enter_context(Tree(source)))
            failures = _stage_scenes(tree, found, scratch, progress)
        _name_items(source, found, code, name, simulated)
        for offered in found.items:
            offered.unit = UNITS[unit] if unit else None
        _refuse_places(source, found, bool(failures), dataset and home, shelf)

        present = {listed.key: listed for listed in list_items(home, remember=not dry_run)} if found.items else {}
        items = [_compare(tree, offered, home, present.get(offered.key)) for offered in found.items if tree]
        views = [_compare_scene(scratch / each, shelf / each, failure) for each, failure in failures.items()]
        arrivals = items + [Arrival("item", key, "failed", note=note) for key, note in found.faults.items()] + views
        arrivals += [Arrival("folder", key, "skipped", note=note) for key, note in found.skipped.items()]
        conflicts = [arrival for arrival in arrivals if arrival.outcome == "conflict"]
        if on_conflict != "stop":
            for arrival in conflicts:
                arrival.outcome = "skipped" if on_conflict == "skip" else "replaced"
                if (arrival.kind, arrival.outcome) == ("item", "replaced"):
                    arrival.note = f"`minimarket restore {arrival.key} --swap` brings yours back."
                elif arrival.outcome == "replaced":
                    arrival.note = f"`minimarket restore {shelf / arrival.key}` brings yours back."
        elif conflicts and not dry_run:
            raise Conflicts(arrivals)
        if not mix_simulated:
            refuse_mixing(home, present.values(), [each.simulated for each in filter(_is_wanted, items)])
        if dry_run:
            return arrivals
        if tree and (todo := [pair for pair in zip(found.items, items, strict=True) if _is_wanted(pair[1])]):
            _bring_items(tree, todo, home, present, skip_damaged, workers, progress)
        for arrival in filter(_is_wanted, views):
            with replacing(shelf / arrival.key) as new:
                shutil.move(scratch / arrival.key, new)
        return arrivals


def _is_wanted(arrival: Arrival) -> bool:
    return arrival.outcome in ("new", "replaced")


def _stage_scenes(tree: Tree, found: Survey, scratch: Path, progress: Progress) -> dict[str, str]:
    """Each scene's name, with why it cannot be read, if so."""
    failures = dict.fromkeys(found.scenes, "")
    for done, (name, files) in enumerate(found.scenes.items(), 1):
        try:
            stage_scene(tree, files, scratch / name)
        except MinimarketError as error:
            failures[name] = str(error)
        progress("Reading scenes", done, len(found.scenes))
    return failures


def _name_items(source: Path, found: Survey, code: str | None, name: str | None, simulated: bool) -> None:
    if (code or name) and len(found.items) != 1:
        raise MinimarketError(f"{source}: holds {len(found.items)} items, and --code and --name are for one.")
    keys: dict[str, Offered] = {}
    for offered in found.items:
        record = offered.record
        if code:
            former, record.code = record.code, typed_code(code)
            record.was_known_as(former)
        record.name = tidy_name(name or record.name)
        record.simulated = simulated or record.simulated
        if (other := keys.setdefault(offered.key.casefold(), offered)) is not offered:
            raise MinimarketError(
                f"{source}: {other.prefix} and {offered.prefix} are both item {offered.key}. Import one of the two. "
                "If they are parts of different items, put each item's barcode in the name of its own folder."
            )


def _refuse_places(source: Path, found: Survey, has_scenes: bool, dataset: PathLike | None, shelf: Path) -> None:
    if not (found.items or found.faults or has_scenes):
        raise MinimarketError(f"{source}: holds no views or scenes. Give .pcd or .ply files, in a folder or a zip.")
    if not dataset:
        if found.items:
            raise MinimarketError(f"{source}: holds items. Give --dataset a folder for them.")
        return
    home = Path(dataset).resolve()
    refuse_non_dataset(Path(dataset))
    if source.is_dir() and (home.is_relative_to(source.resolve()) or source.resolve().parent == home):
        raise MinimarketError(f"{source}: and the dataset {dataset} lie one inside the other. Keep them apart.")
    if has_scenes and shelf.resolve().is_relative_to(home):
        raise MinimarketError(f"{shelf}: is inside the dataset, where it would pass for an item. Choose another.")


def _compare(tree: Tree, offered: Offered, dataset: Path, ours: Listed | None) -> Arrival:
    record = offered.record
    views = len(record.views if offered.recorded else offered.files)
    arrival = Arrival("item", offered.key, "new", record.name, views, record.simulated)
    if not record.complete:
        arrival.outcome, arrival.note = "skipped", "Its capture is unfinished."
    elif ours is None and (dataset / offered.key).exists():
        arrival.outcome, arrival.note = "failed", f"{dataset / offered.key} is something else. Move it away."
    elif ours and ours.finished and holds(tree, offered, open_item(dataset / ours.folder)):
        arrival.outcome = "already there"
    elif ours:
        kind = {True: "simulated ", False: "real ", None: ""}[ours.simulated]
        state = "" if ours.finished else f", and is {ours.state}"
        arrival.outcome, arrival.note = "conflict", f"Yours ({ours.name}) has {ours.views:,} other {kind}views{state}."
    return arrival


def _compare_scene(staged: Path, ours: Path, failure: str) -> Arrival:
    def content(path: Path) -> list[bytes]:
        return [file.read_bytes() for file in (visible(path) if path.is_dir() else [path]) if file.is_file()]

    settle(ours)
    if failure or not ours.exists():
        return Arrival("scene", staged.name, "failed" if failure else "new", note=failure)
    if content(staged) == content(ours):
        return Arrival("scene", staged.name, "already there")
    return Arrival("scene", staged.name, "conflict", note=f"{ours} is another.")


@contextmanager
def _workroom(folder: Path) -> Iterator[Path]:
    """A hidden folder on the same disk, cleared of whatever a killed import left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / f"{IMPORTING}.lock", f"{folder}: another import is writing to it"):
        room = folder / IMPORTING
        shutil.rmtree(room, ignore_errors=True)
        room.mkdir()
        try:
            yield room
        finally:
            shutil.rmtree(room, ignore_errors=True)


def _bring_items(
    tree: Tree,
    todo: list[tuple[Offered, Arrival]],
    dataset: Path,
    present: dict[str, Listed],
    skip_damaged: bool,
    workers: int,
    progress: Progress,
) -> None:
    with _workroom(dataset) as room:
        share = workers if len(todo) == 1 else 1
        jobs = [(tree, offered, room / str(at), skip_damaged, share) for at, (offered, _) in enumerate(todo)]
        staged = in_processes(stage_item, jobs, workers)
        progress("Importing", 0, len(todo))
        for at, ((offered, arrival), (views, faults)) in enumerate(zip(todo, staged, strict=True)):
            arrival.views, more = views, f" So are {len(faults) - 1:,} more." if len(faults) > 1 else ""
            if views:
                arrival.note = f"Left out: {faults[0]}{more}" if faults else arrival.note
                _place(room / str(at), dataset, offered.key, present.get(offered.key))
            else:
                remedy = "" if skip_damaged else " Pass --skip-damaged to import the rest of its views."
                arrival.outcome, arrival.note = "failed", f"{faults[0]}{more}{remedy}" if faults else "It has no views."
                shutil.rmtree(room / str(at))
            progress("Importing", at + 1, len(todo))


def _place(staged: Path, dataset: Path, key: str, ours: Listed | None) -> None:
    with item_lock(dataset, key):
        if ours and ours.state != "unreadable" and (former := open_item(dataset / ours.folder).record.former_codes):
            (item := open_item(staged)).record.was_known_as(*former)
            item.save()
        elsewhere = ours and ours.folder != key
        if (ours is None or elsewhere) and os.path.lexists(dataset / key):
            raise MinimarketError(f"{dataset / key}: is in the imported item's way. Move it, and run this again.")
        swap_in(staged, dataset / key)
        if ours and elsewhere:
            set_aside(dataset / ours.folder)
