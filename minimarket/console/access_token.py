"""The secret that a browser must show, which keeps out other computers and this one's other users."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from minimarket.core.errors import MinimarketError

_FORM = re.compile(r"[A-Za-z0-9_-]{16,200}")


def access_token(given: str | None) -> str:
    """The given one, or else the user's own. That is kept, so that open pages and bookmarks outlive a restart."""
    if given is not None:
        if not _FORM.fullmatch(given):
            raise MinimarketError(
                "--token: give 16 to 200 letters, digits, _ and -, or leave it out to have one made up."
            )
        return given
    token = secrets.token_urlsafe(18)
    with suppress(OSError, RuntimeError):  # With no home to write to, it lasts for this start.
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = home / "minimarket" / "console-token"
        if path.is_file() and _is_private(path) and _FORM.fullmatch(kept := path.read_text("latin-1").strip()):
            return kept
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{token}\n")
    return token


def _is_private(path: Path) -> bool:
    state = path.stat()
    return os.name != "posix" or (state.st_uid == os.geteuid() and not state.st_mode & 0o077)
