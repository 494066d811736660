"""The one kind of error that is the user's to fix, and the type of a progress callback."""

from collections.abc import Callable


class MinimarketError(Exception):
    """A fault in the input or the set-up. The message names the file or option, the cause and the remedy."""


class NewerFormat(MinimarketError):
    """Nothing is wrong with the file, so nothing should repair or replace it."""


Progress = Callable[[str, float, float], None]
"""Told what is being done, how much of it is done, and how much there is."""


def silent(task: str, done: float, total: float) -> None:
    """The `Progress` that shows nothing."""
