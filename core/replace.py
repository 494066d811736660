"""Replacing an item, a run, a scene or an export: build beside it, swap, and keep the old one restorable.

A swap is three renames: `NAME` to `.NAME.old`, the new one to `NAME`, and `.NAME.old` into `.removed/TICKET/`.
`settle` undoes one that was stopped before the second, and finishes one that was stopped after it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, visible_folders
from minimarket.core.kinds import Kind, kind_of
from minimarket.core.partial import flush, flush_names, hidden_name, sweep

REMOVED = ".removed"
NEW = ".new"
OLD = ".old"

_TICKET = "%Y%m%d-%H%M%S-%f"


def staging(home: Path) -> Path:
    """Where a replacement is built if it takes long, so that it can be resumed."""
    return home.with_name(f".{home.name}{NEW}")


@contextmanager
def replacing(home: Path) -> Iterator[Path]:
    """Yield a hidden name for a folder or a file, which takes the place of `home` if the block ends well."""
    with hidden_name(home) as room:
        room.mkdir()
        yield (new := room / "new")
        flush(new)
        swap_in(new, home)


def swap_in(new: Path, home: Path, commit: Callable[[], object] = lambda: None) -> None:
    """Move `new` to `home`, and what was there into `.removed` beside it. `commit` records the change elsewhere."""
    settle(home, commit)
    if home.is_dir() and not home.is_symlink():
        with suppress(OSError):
            home.rmdir()
    if not os.path.lexists(home):
        _move(new, home)
        commit()
    else:
        with _swapping(home.parent):
            home.rename(_displaced(home))
            try:
                _move(new, home)
            finally:
                _settle(home, commit)
    flush_names(home.parent)


def settle(home: Path, commit: Callable[[], object] = lambda: None) -> bool:
    """Finish or undo a stopped swap of `home`, or wait for one that is under way. False if there was none."""
    if home.name in ("", "..") or not os.path.lexists(_displaced(home)):
        return False
    with _swapping(home.parent):
        _settle(home, commit)
    sweep(home.parent)
    return True


def settle_all(folder: Path) -> None:
    """`settle` for the items and scenes in a folder."""
    for displaced in hidden_beside(folder, OLD):
        if kind_of(displaced) in (Kind.ITEM, Kind.VIEWS, Kind.UNRECORDED, Kind.BROKEN_LINK, Kind.SCENE):
            settle(home_of(displaced))


def hidden_beside(folder: Path, suffix: str) -> list[Path]:
    """A folder's `.NAME.new` or `.NAME.old`."""
    names = sorted(name for name in os.listdir(folder) if name.startswith(".") and name.endswith(suffix))  # noqa: PTH208
    return [folder / name for name in names if name != suffix]


def home_of(hidden: Path) -> Path:
    return hidden.with_name(hidden.stem[1:])


def set_aside(path: Path, home: Path | None = None) -> str:
    """Move `path` into `.removed`, as what stood at `home` if that is another place. Returns the removal's ticket."""
    home = home or path
    shelf = home.parent / REMOVED / datetime.now(UTC).strftime(_TICKET)
    shelf.mkdir(parents=True)
    _move(path, shelf / home.name)
    flush_names(shelf)
    return shelf.name


def shelves(folder: Path) -> list[Path]:
    """The folders of the removals from `folder`, the latest first."""
    return visible_folders(folder / REMOVED)[::-1] if (folder / REMOVED).is_dir() else []


def take_back(shelved: Path, home: Path, commit: Callable[[], object] = lambda: None) -> None:
    swap_in(shelved, home, commit)
    with suppress(OSError):
        shelved.parent.rmdir()


def previous(home: Path, wanted: Callable[[Path], bool] = lambda _: True) -> Path:
    """The latest of what stood at `home` before."""
    for shelf in shelves(home.parent):
        if os.path.lexists(shelf / home.name) and wanted(shelf / home.name):
            return shelf / home.name
    raise MinimarketError(f"{home}: has no earlier version in {home.parent / REMOVED}, so there is nothing to restore.")


def replaceable(path: PathLike) -> Path:
    """The real place of a folder that is to be swapped, which cannot be done to some."""
    home = Path(path).resolve()
    if os.path.ismount(home) or Path.cwd().is_relative_to(home):
        raise MinimarketError(
            f"{path}: is a disk of its own or holds the current folder, so it cannot be swapped for a new one. "
            "Choose a folder inside it, or run the command from elsewhere."
        )
    return home


def _settle(home: Path, commit: Callable[[], object]) -> None:
    if not os.path.lexists(displaced := _displaced(home)):
        return
    if os.path.lexists(home):
        commit()
        set_aside(displaced, home)
    else:
        displaced.rename(home)


def _displaced(home: Path) -> Path:
    return home.with_name(f".{home.name}{OLD}")


def _swapping(folder: Path) -> AbstractContextManager[object]:
    from minimarket.core.locks import in_turn  # Readers seldom need its slow import.

    (folder / REMOVED).mkdir(exist_ok=True)
    return in_turn(folder / REMOVED / ".lock")


def _move(path: Path, to: Path) -> None:
    """It may be a relative link, which would lead nowhere from another folder."""
    if path.is_symlink() and not path.readlink().is_absolute():
        to.symlink_to(os.path.relpath(path.resolve(), to.parent.resolve()), target_is_directory=True)
        path.unlink()
    else:
        path.rename(to)
