"""Keeping simulated items out of a dataset of real ones, and real ones from joining made-up ones unnoticed."""

from collections.abc import Iterable
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.dataset.index import Listed


def refuse_mixing(dataset: Path, present: Iterable[Listed], arriving: Iterable[bool | None]) -> None:
    """`arriving` says whether each new item is simulated. A dataset that already has both kinds takes either."""
    kinds = {listed.simulated for listed in present} - {None}
    if kinds and set(arriving) - kinds - {None}:
        has, comes = ("simulated", "real") if True in kinds else ("real", "simulated")
        raise MinimarketError(
            f"{dataset}: its items are {has}, and this would add a {comes} one. "
            "Choose another --dataset, or pass --mix-simulated if you mean to train on both."
        )
