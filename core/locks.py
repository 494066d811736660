"""Keeping two commands off one device, item or folder."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock

from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum

_PROBE_SECONDS = 0.1
"""`is_held` takes a lock for an instant, which must not turn a command away."""
_LONGEST_NAME = 200
"""Bytes. File systems allow 255."""


@contextmanager
def exclusive(path: Path, busy: str) -> Iterator[None]:
    """Hold a lock that the system frees when the process ends, however it ends."""
    lock = _lock(path, _PROBE_SECONDS)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise MinimarketError(f"{busy}. Wait for it to end, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def in_turn(path: Path) -> AbstractContextManager[object]:
    """Wait for a lock that others hold only briefly."""
    return _lock(path, -1)


def is_held(path: Path) -> bool:
    if not os.access(path, os.W_OK):
        return False
    try:
        with _lock(path, 0):
            return False
    except filelock.Timeout:
        return True


def lock_file(folder: Path, name: str) -> Path:
    """The lock of what is called `name` in `folder`."""
    spelt = os.fsencode(name)
    return folder / f".{name if len(spelt) <= _LONGEST_NAME else checksum(spelt)}.lock"


def item_lock(dataset: Path, key: str) -> AbstractContextManager[None]:
    return exclusive(lock_file(dataset, key), f"{dataset}: another command is recording or changing {key}")


def _lock(path: Path, timeout: float) -> filelock.BaseFileLock:
    return filelock.FileLock(path, timeout=timeout, mode=0o666, thread_local=False)
