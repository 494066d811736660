"""What a capture tells its listener. It prints nothing itself."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Saved:
    """So many views are on disk. Sent at the start, after each step, and when a capture starts again."""

    views: int
    total: int


@dataclass(frozen=True)
class Resumed:
    """The table's angle was found again, and the saved views are kept."""

    views: int

    def __str__(self) -> str:
        return f"Found the table's angle again. Keeping {self.views:,} views."


@dataclass(frozen=True)
class Retaking:
    step: int
    cause: str

    def __str__(self) -> str:
        return f"Taking step {self.step} again: {self.cause}"


@dataclass(frozen=True)
class Reconnecting:
    cause: str

    def __str__(self) -> str:
        return f"Reconnecting: {self.cause}"


@dataclass(frozen=True)
class Restarted:
    """New views could not be trusted to fit the saved ones. Those of an earlier command go into `.removed`."""

    cause: str

    def __str__(self) -> str:
        return f"Starting the item again: {self.cause}."


Event = Saved | Resumed | Retaking | Reconnecting | Restarted
Listener = Callable[[Event], None]
"""Called on the capturing thread, between moves. It should be quick; it may raise to stop the capture."""


def ignore(event: Event) -> None:
    """The listener that does nothing."""
