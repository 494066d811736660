"""The runs and scenes that the Try it page offers. The page can open these and no other files."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from minimarket.console.replies import readable
from minimarket.core.formats import CLOUD_SUFFIXES
from minimarket.dataset.schema import RECORD
from minimarket.pipeline import runs

DEEPEST = 3
MOST_FOLDERS = 5000
MOST_SCENES = 1000


def find_runs(roots: Iterable[Path], dataset: Path) -> dict[str, Path]:
    """By what the page calls them."""
    return {readable(folder): folder for folder, names in _folders(roots, dataset) if runs.RECORD in names}


def find_scenes(roots: Iterable[Path], dataset: Path) -> dict[str, Path]:
    found: list[Path] = []
    for folder, names in _folders(roots, dataset):
        if "scene.json" in names:
            found.append(folder)
        else:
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
