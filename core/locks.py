"""Keeping two commands off one device, item or folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock

from minimarket.core.errors import MinimarketError


@contextmanager
def exclusive(path: Path, busy: str) -> Iterator[None]:
    """Hold a lock that the system frees when the process ends, however it ends."""
    lock = filelock.FileLock(path, timeout=0, mode=0o666, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise MinimarketError(f"{busy}. Wait for it to end, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def item_lock(dataset: Path, key: str) -> AbstractContextManager[None]:
    return exclusive(dataset / f".{key}.lock", f"{dataset}: another command is recording or changing {key}")
