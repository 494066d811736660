"""Whether `torchrun` started this process as one of several. Asking imports no torch."""

import os

from minimarket.core.errors import MinimarketError


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ or processes() > 1


def processes() -> int:
    return int(os.environ.get("WORLD_SIZE") or 1) if "RANK" in os.environ else 1


def leads() -> bool:
    """Whether this is the one process that writes and prints."""
    return processes() == 1 or int(os.environ["RANK"]) == 0


def refuse_torchrun(work: str) -> None:
    if processes() > 1:
        raise MinimarketError(
            f"{work} runs in one process, and torchrun started {processes()}. Run it without torchrun, "
            "which is for `minimarket train` with a point network as its --model."
        )
