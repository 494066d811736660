"""The codes of the items that were taken out of a dataset, which a run that has learnt them should forget."""

from contextlib import suppress
from pathlib import Path

import msgspec

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, read_json, write_json
from minimarket.core.locks import in_turn, lock_file
from minimarket.core.replace import REMOVED
from minimarket.dataset.index import Listed, list_removed
from minimarket.dataset.item import open_item

_RETIRED = ".retired.json"


class _Retired(msgspec.Struct):
    format: int = FORMAT
    keys: list[str] = []


def removed_keys(dataset: PathLike) -> set[str]:
    """The keys and former codes of what is in `.removed`. Some may be in use again."""
    shelves = Path(dataset) / REMOVED
    return {key for ticket, listed in list_removed(dataset) for key in _keys(shelves / ticket, listed)}


def retired_keys(dataset: PathLike) -> set[str]:
    """Those of every item that `remove` has taken out, even if `.removed` has since been deleted."""
    path = Path(dataset) / _RETIRED
    return set(read_json(path, _Retired).keys) if path.is_file() else set()


def retire(dataset: Path, listed: Listed) -> None:
    with in_turn(lock_file(dataset, "retired.json")):
        write_json(dataset / _RETIRED, _Retired(keys=sorted(retired_keys(dataset) | _keys(dataset, listed))))


def _keys(parent: Path, listed: Listed) -> set[str]:
    with suppress(MinimarketError):
        return {listed.key, *open_item(parent / listed.folder).record.former_codes}
    return {listed.key}
