"""Work in progress has a hidden name, and takes its own only once it is whole and on the disk."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

PARTIAL = ".partial"

_CLAIM = ".lock" + PARTIAL
"""Beside work in progress, and locked while its writer lives. A process number means nothing in another container."""
_NAME = re.compile(rf"(\.[0-9a-f]+-[0-9a-f-]{{8,}})(\.lock)?{re.escape(PARTIAL)}")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def whole(path: Path, lasting: bool = True) -> Iterator[Path]:
    """Yield a hidden name to write to. It becomes `path` only if the block ends well.

    A file that is not `lasting` may be lost in a power cut. Many are quicker written so, and then given one `flush`.
    """
    lasting = lasting and not any(map(_NAME.fullmatch, path.parts))  # A hidden folder is flushed as one.
    with hidden_name(path) as partial:
        yield partial
        if lasting:
            flush(partial)
        partial.replace(path)
        if lasting:
            flush_names(path.parent)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden name for a folder that does not exist yet. `core.replace` is for one that may."""
    with hidden_name(path) as partial:
        yield partial
        flush(partial)
        partial.rename(path)
        flush_names(path.parent)


@contextmanager
def together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield hidden names for files of one folder. The last is only ever there beside those that it came with."""
    with hidden_name(paths[-1]) as room:
        room.mkdir()
        yield [room / path.name for path in paths]
        flush(room)
        paths[-1].unlink(missing_ok=True)
        for path in paths:
            (room / path.name).replace(path)
        flush_names(room.parent)


def flush(path: Path) -> None:
    """Return once a file, or all that is in a folder, would outlast a power cut."""
    if not path.is_dir():
        _fsync(path)
        return
    with ThreadPoolExecutor(16) as pool:  # Requests that wait together share one commit of the disk's journal.
        for folder, _, names in os.walk(path):
            list(pool.map(_fsync, (Path(folder, name) for name in names)))
            flush_names(Path(folder))


def flush_names(folder: Path) -> None:
    """Return once what was made or renamed in a folder would keep its name over a power cut."""
    with suppress(OSError):  # Windows and some network disks have no such request.
        _fsync(folder)


def _fsync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def hidden_name(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`. Whatever is left there afterwards, or after a kill, is cleared."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep_once(path.parent, os.getpid())
    stem = f".{os.getpid()}-{secrets.token_hex(8)}"
    partial, claim = path.with_name(stem + PARTIAL), path.with_name(stem + _CLAIM)
    try:
        with _claimed(claim):
            yield partial
    except Exception as error:
        if number := _writing_fault(error, stem):
            raise OSError(number, os.strerror(number), str(path)) from error
        raise
    finally:
        _clear(partial)
        _clear(claim)


def _claimed(claim: Path) -> BinaryIO:
    while True:
        file = claim.open("wb", buffering=0)
        if sys.platform != "win32":
            with suppress(OSError):  # On a disk without locks, nothing is swept either.
                fcntl.flock(file, fcntl.LOCK_EX)
        if claim.exists():  # Or else it was swept in the instant before it was locked.
            return file
        file.close()


def _writing_fault(error: BaseException | None, stem: str) -> int | None:
    """The errno behind an error in writing. A library that fails to write tends to fail again as it closes."""
    while error is not None:
        if isinstance(error, OSError) and (error.errno in NO_ROOM or stem in str(error.filename)):
            return error.errno
        error = error.__context__
    return None


def _clear(partial: Path) -> None:
    with suppress(OSError):
        try:
            partial.unlink(missing_ok=True)
        except (IsADirectoryError, PermissionError):
            shutil.rmtree(partial)


def sweep(folder: Path) -> None:
    """Clear the work in progress that killed processes left in a folder."""
    with suppress(OSError):
        for stem in {found[1] for name in os.listdir(folder) if (found := _NAME.fullmatch(name))}:  # noqa: PTH208
            claim = folder / (stem + _CLAIM)
            with suppress(OSError):  # Its writer lives.
                if sys.platform == "win32":  # It deletes no file that is open.
                    claim.unlink(missing_ok=True)
                else:
                    with claim.open("ab") as file:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        claim.unlink()
                _clear(folder / (stem + PARTIAL))


@lru_cache(maxsize=4096)
def _sweep_once(folder: Path, process: int) -> None:
    sweep(folder)
