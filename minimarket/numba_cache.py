"""A place for numba's compiled kernels where the install and the home folder are read-only, as on many robots."""

import os
import sys
from pathlib import Path


def ensure_numba_cache() -> None:
    """Without one, numba refuses to define a cached kernel at all. Where it has one, this changes nothing."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")  # noqa: PTH111
    if sys.platform != "linux" or "NUMBA_CACHE_DIR" in os.environ:
        return
    if _can_write(Path(__file__).with_name("__pycache__")) or _can_write(user_cache):
        return
    for place in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"):
        if place and _make_private(folder := Path(place, f"minimarket-numba-{os.getuid()}")):
            os.environ["NUMBA_CACHE_DIR"] = str(folder)
            if "numba" in sys.modules:
                sys.modules["numba"].config.reload_config()
            return


def _can_write(folder: Path) -> bool:
    return os.access(next(filter(os.path.exists, (folder, *folder.parents)), folder), os.W_OK)


def _make_private(folder: Path) -> bool:
    """numba runs what it finds there, so nobody else may have made the folder, or write to it."""
    try:
        folder.mkdir(0o700, exist_ok=True)
        state = folder.lstat()
    except OSError:
        return False
    return state.st_uid == os.getuid() and not state.st_mode & 0o077 and os.access(folder, os.W_OK)
