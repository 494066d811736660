"""Work in progress has a hidden name, and takes its own only once it is whole and on the disk."""

import errno
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

PARTIAL = ".partial"

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_NAME = re.compile(rf"\.([0-9a-f]{{8}})-([0-9]{{1,9}})-[0-9a-f]{{8}}{re.escape(PARTIAL)}")
_ABANDONED_AFTER = 7 * 24 * 3600
"""Seconds, where the writer ran on another machine and cannot be asked."""
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def whole(path: Path, lasting: bool = True) -> Iterator[Path]:
    """Yield a hidden name to write to. It becomes `path` only if the block ends well.

    A file that is not `lasting` may be lost in a power cut. Many are quicker written so, and then given one `flush`.
    """
    lasting = lasting and not any(map(_NAME.fullmatch, path.parts))  # A hidden folder is flushed as one.
    with _hidden_name(path) as partial:
        yield partial
        if lasting:
            flush(partial)
        partial.replace(path)
        if lasting:
            flush_names(path.parent)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden name for a folder or a file, which then takes the place of anything at `path`."""
    with _hidden_name(path) as room:
        (room / "old").mkdir(parents=True)
        yield room / "new"
        flush(room / "new")
        with suppress(FileNotFoundError):
            path.rename(room / "old" / path.name)
        (room / "new").rename(path)
        flush_names(path.parent)


@contextmanager
def together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield hidden names for files of one folder. The last is only ever there beside those that it came with."""
    with _hidden_name(paths[-1]) as room:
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
def _hidden_name(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent, os.getpid())
    partial = path.with_name(f".{_HOST}-{os.getpid()}-{secrets.token_hex(4)}{PARTIAL}")
    try:
        yield partial
    except Exception as error:
        if number := _writing_fault(error, partial):
            raise OSError(number, os.strerror(number), str(path)) from error
        raise
    finally:
        _clear(partial)


def _writing_fault(error: BaseException | None, partial: Path) -> int | None:
    """The errno behind an error in writing. A library that fails to write tends to fail again as it closes."""
    while error is not None:
        if isinstance(error, OSError) and (error.errno in NO_ROOM or partial.name in str(error.filename)):
            return error.errno
        error = error.__context__
    return None


def _clear(partial: Path) -> None:
    with suppress(OSError):
        if not partial.is_dir():
            partial.unlink()
            return
        for old in partial.glob("old/*"):  # It was stopped between taking one folder away and putting the next there.
            if not os.path.lexists(home := partial.with_name(old.name)):
                old.rename(home)
        shutil.rmtree(partial)


@lru_cache(maxsize=4096)
def _sweep(folder: Path, process: int) -> None:
    """Clear what killed processes left, the first time that this `process` writes to the folder."""
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if (writer := _NAME.fullmatch(entry.name)) and not entry.is_symlink() and _is_abandoned(entry, writer):
                _clear(folder / entry.name)


def _is_abandoned(entry: os.DirEntry[str], writer: re.Match[str]) -> bool:
    if writer[1] != _HOST or os.name != "posix":
        return time.time() - entry.stat().st_mtime > _ABANDONED_AFTER
    try:
        os.kill(int(writer[2]), 0)  # Signal 0 only asks whether there is such a process.
    except OSError as error:
        return error.errno == errno.ESRCH
    return False
