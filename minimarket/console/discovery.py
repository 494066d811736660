"""The runs and scenes that the pages offer. They can open these and no other files."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from minimarket.console.wording import in_words, readable
from minimarket.core.errors import MinimarketError
from minimarket.core.files import visible_names
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.core.kinds import Kind, kind_of
from minimarket.dataset.schema import RECORD
from minimarket.pipeline.runs import RECORD as RUN_RECORD
from minimarket.pipeline.runs import Run, open_run

DEEPEST = 3
MOST_FOLDERS = 5000
MOST_SCENES = 1000


@dataclass(frozen=True)
class Places:
    """Where runs and scenes are looked for, and where labelled scenes go."""

    dataset: Path
    run_roots: Sequence[Path]
    scene_roots: Sequence[Path]
    labelled: Path

    def runs(self) -> dict[str, Path]:
        return find_runs(self.run_roots, self.dataset)

    def scenes(self) -> dict[str, Path]:
        return find_scenes([self.labelled, *self.scene_roots], self.dataset)

    def open_runs(self) -> tuple[dict[str, Run], list[str]]:
        """Those that can be read, and what is wrong with the others."""
        opened, problems = {}, []
        for name, folder in self.runs().items():
            try:
                opened[name] = open_run(folder)
            except (MinimarketError, OSError) as error:
                problems.append(f"The run {name} cannot be used. {in_words(error)}")
        return opened, problems


def is_labelled(scene: Path) -> bool:
    return scene.is_dir() and "label.png" in map(str.lower, visible_names(scene))


def find_runs(roots: Iterable[Path], dataset: Path) -> dict[str, Path]:
    """By what the page calls them."""
    return {readable(folder): folder for folder, names in _folders(roots, dataset) if RUN_RECORD in names}


def find_scenes(roots: Iterable[Path], dataset: Path) -> dict[str, Path]:
    found: list[Path] = []
    for folder, names in _folders(roots, dataset):
        with suppress(MinimarketError, OSError):
            if kind_of(folder) is Kind.SCENE:
                found.append(folder)
                continue
            found += [folder / name for name in names if name.lower().endswith(CLOUD_SUFFIXES)]
    return {readable(path): path for path in found[:MOST_SCENES]}


def _folders(roots: Iterable[Path], dataset: Path) -> Iterator[tuple[Path, list[str]]]:
    """The nearest first, with the names of their files. An item's clouds are views, not scenes."""
    waiting, seen = deque((root, 0) for root in roots), {dataset.resolve()}
    while waiting and len(seen) <= MOST_FOLDERS:
        folder, depth = waiting.popleft()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        with suppress(OSError):
            if (folder / RECORD).is_file():
                continue
            entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder) if entry.name[0] != ".")
            yield folder, [name for name, is_folder in entries if not is_folder]
            if depth < DEEPEST:
                waiting.extend((folder / name, depth + 1) for name, is_folder in entries if is_folder)
