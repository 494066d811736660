"""Capturing the items of a shopping list, one after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike
from minimarket.core.scanned import scanned_code
from minimarket.dataset.lookup import choose_item
from minimarket.rig.capture.capturing import Captured, capture
from minimarket.rig.capture.events import Listener, ignore
from minimarket.rig.capture.shopping import ShoppingList, Wanted
from minimarket.rig.config import read_rig

Scan = Callable[[list[Wanted]], str | None]
"""Given what is left, wait for an item to be put down, and return its scan or its name. None ends the batch."""


@dataclass(frozen=True)
class Attempt:
    given: str
    captured: Captured | None = None
    fault: str | None = None


def capture_list(
    shopping: ShoppingList,
    dataset: PathLike,
    rig: PathLike = "rig.yaml",
    *,
    scan: Scan | None = None,
    steps: int | None = None,
    mix_simulated: bool = False,
    seed: int = 0,
    progress: Progress = silent,
    listen: Listener = ignore,
) -> Iterator[Attempt]:
    """Capture what is left of a list as you iterate, in the order of the scans. One item's fault stops no other.

    A simulated rig needs no `scan`, and then takes each item in turn.
    """
    simulated = read_rig(rig).simulated
    if scan is None and not simulated:
        raise MinimarketError(f"{rig}: is a real rig, so someone must put each item down. Give `scan`.")
    listed = {wanted.code: wanted for wanted in shopping.items}
    left = shopping.left(dataset)
    in_turn = iter([wanted.code for wanted in left])
    while left and (given := scan(left) if scan else next(in_turn, None)) is not None:
        try:
            wanted = listed[_listed_code(given, listed)]
            if wanted not in left:
                raise MinimarketError(f"{wanted.code} is already captured. Put the next item on the table.")
            name, mesh = wanted.name or None, wanted.mesh if simulated else None
            done = capture(
                wanted.code,
                dataset,
                rig,
                name=name,
                steps=steps,
                mesh=mesh,
                mix_simulated=mix_simulated,
                seed=seed,
                progress=progress,
                listen=listen,
            )
        except MinimarketError as error:
            yield Attempt(given, fault=str(error))
        else:
            left = [other for other in left if other is not wanted]
            yield Attempt(given, done)


def _listed_code(given: str, listed: dict[str, Wanted]) -> str:
    try:
        code = scanned_code(given, listed)
    except MinimarketError:
        return choose_item(given.strip(), {code: wanted.name or code for code, wanted in listed.items()}, "The list")
    if code not in listed:
        raise MinimarketError(f"{code} is not on the list. Add it, or record it with `minimarket capture`.")
    return code
