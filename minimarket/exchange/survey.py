"""Telling what a folder or archive holds: items, with or without a record, and scenes."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import msgspec

from minimarket.core.code import parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import composed, portable_name, read_json
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.core.kinds import PICTURES, Kind, classify
from minimarket.core.scene import SCENE_FILES
from minimarket.dataset.schema import RECORD, ItemRecord
from minimarket.exchange.published import identify
from minimarket.exchange.trees import Tree
from minimarket.rig.config import SIM

_PART = re.compile(r"(cam(era)?|angle|step|light|level|pose)[_ -]?[0-9]+|front|back|left|right|top", re.IGNORECASE)
"""The name of a subfolder with some of an item's views."""
_NAMELESS = re.compile(r"(raw[_ -]?)?(pcds?|plys?|views?|(point[_ -]?)?clouds?|data|raw)([_ -]?files)?", re.IGNORECASE)


@dataclass
class Offered:
    """An item in the source."""

    prefix: str
    """Its folder in the tree, ending in `/` unless it is the top."""
    folder: str
    files: list[str]
    """From `prefix`."""
    record: ItemRecord
    recorded: bool
    """Whether it came with the record. If not, `record` has no views yet."""
    unit: float | None = None
    """The metres in one unit of views without a record, if the user has said."""

    @property
    def key(self) -> str:
        return self.record.code or self.folder


@dataclass
class Survey:
    items: list[Offered] = field(default_factory=list)
    scenes: dict[str, list[str]] = field(default_factory=dict)
    """A cloud's or folder's name to be, with its files in the tree."""
    faults: dict[str, str] = field(default_factory=dict)
    """Folders whose record cannot be read, and why."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Folders whose clouds are neither views nor scenes, and what they are."""


def survey(tree: Tree) -> Survey:
    folders: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for file in sorted(tree.sizes):
        *parents, name = file.split("/")
        folders[tuple(parents)].append(name)
    recorded = {parts for parts, names in folders.items() if RECORD in names}
    owned: dict[tuple[str, ...], list[str]] = defaultdict(list)
    scenes: list[tuple[tuple[str, ...], list[str]]] = []
    lost, skipped = {}, {}
    for parts, names in folders.items():
        above = [parts[:depth] for depth in range(len(parts) + 1)]
        prefix = "".join(f"{part}/" for part in parts)
        if (owner := next((each for each in above if each in recorded), None)) is None:
            kind = _kind(tree, parts, folders)
            if kind is Kind.SCENE:
                scenes.append((parts, [prefix + name for name in names if name.lower() in SCENE_FILES]))
                continue
            if kind is Kind.UNRECORDED:
                lost[_name(tree, parts)] = f"{tree.where(prefix)}: is {kind.value}. Ask for that file."
                continue
            if not (names := [name for name in names if name.lower().endswith(CLOUD_SUFFIXES)]):
                continue
            owner = next((each for each in reversed(above) if identify(_name(tree, each))), None)
            if owner is None and kind is Kind.SCENES:
                scenes += [((*parts, PurePosixPath(name).stem), [prefix + name]) for name in names]
                continue
            if owner is None and kind is not Kind.VIEWS:
                skipped[prefix.rstrip("/") or tree.name] = f"It is {kind.value}."
                continue
        if owner is None:
            owner = parts
            while owner and _PART.fullmatch(owner[-1]):
                owner = owner[:-1]
        owned[owner] += ["/".join((*parts[len(owner) :], name)) for name in names]

    found = Survey(scenes=_named(tree, scenes), faults=lost, skipped=skipped)
    for parts, files in owned.items():
        try:
            found.items.append(_offered(tree, parts, files, parts in recorded))
        except MinimarketError as error:
            found.faults[_name(tree, parts)] = str(error)
    return found


def _kind(tree: Tree, parts: tuple[str, ...], folders: dict[tuple[str, ...], list[str]]) -> Kind:
    """Here the folders above may say that clouds are scenes, and so may the files' own names."""
    names, prefix = folders[parts], "".join(f"{part}/" for part in parts)
    stems = [PurePosixPath(name).stem for name in names if name.lower().endswith(CLOUD_SUFFIXES)]
    titles = [*(parts or [tree.name]), " ".join(stems)]
    pictures = [PICTURES] * ((*parts, PICTURES) in folders)
    return classify(names + pictures, titles, lambda name: tree.opened(prefix + name))


def _name(tree: Tree, parts: tuple[str, ...]) -> str:
    return parts[-1] if parts else tree.name


def _offered(tree: Tree, parts: tuple[str, ...], files: list[str], recorded: bool) -> Offered:
    prefix, folder = "".join(f"{part}/" for part in parts), _name(tree, parts)
    if not recorded:
        if parts and _NAMELESS.fullmatch(folder):
            folder = _name(tree, parts[:-1])
        code, name = identify(folder) or (None, folder)
        return Offered(prefix, portable_name(name or folder), files, ItemRecord(code=code, name=name), False)
    with tree.opened(prefix + RECORD) as path:
        record = read_json(path, ItemRecord)
        try:
            record.code = parse_code(record.code) if record.code else None
        except MinimarketError as error:
            raise MinimarketError(f"{path}: {error}") from None
    record.views = [msgspec.structs.replace(view, file=composed(view.file)) for view in record.views]
    cameras = (record.rig or {}).get("cameras")
    if isinstance(cameras, list) and any(isinstance(one, dict) and one.get("driver") == SIM for one in cameras):
        record.simulated = True
    return Offered(prefix, portable_name(folder), files, record, True)


def _named(tree: Tree, scenes: list[tuple[tuple[str, ...], list[str]]]) -> dict[str, list[str]]:
    """Each scene keeps its own name, unless others have it too, as `1/cloud.pcd` and `2/cloud.pcd` do."""
    counts, named = Counter(_name(tree, parts).casefold() for parts, _ in scenes), {}
    for parts, files in scenes:
        name = portable_name(_name(tree, parts) if counts[_name(tree, parts).casefold()] == 1 else "-".join(parts))
        suffix = ".pcd" if files[0].lower().endswith(CLOUD_SUFFIXES) else ""
        while name + suffix in named:
            name += "-2"
        named[name + suffix] = files
    return named


def file_names(files: list[str]) -> list[str]:
    """What a bare folder's clouds are called once they are binary PCD files side by side."""
    stems = [portable_name(file.rpartition(".")[0].replace("/", "_")) for file in files]
    counts = Counter(stem.casefold() for stem in stems)
    return [f"{stem}.pcd" if counts[stem.casefold()] == 1 else f"{stem}-{at}.pcd" for at, stem in enumerate(stems)]
