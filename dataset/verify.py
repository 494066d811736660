"""Whether views' files are there, and are those that were recorded."""

from collections.abc import Sequence
from functools import partial

from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum
from minimarket.core.processes import in_processes
from minimarket.dataset.item import BadFile, ChangedMeanwhile, Item
from minimarket.dataset.schema import View

Damage = tuple[str, str]
"""`missing` or `damaged`, and the file's name."""

_LOT = 120


def damage(item: Item, view: View, digests: dict[str, str] | None = None) -> Damage | None:
    """None if the view and its pictures are whole.

    `digests` has the checksums of files that need not be read again, and gains those that are read.
    """
    return _inspect(item, view, {} if digests is None else digests)[0]


def inspect_all(item: Item, workers: int) -> list[tuple[Damage | None, str | None]]:
    """Each view's damage, and the checksum of its file if that is whole and has points."""
    lots = [(range(len(item.views))[first : first + _LOT],) for first in range(0, len(item.views), _LOT)]
    return [each for lot in in_processes(partial(_inspect_lot, item), lots, workers) for each in lot]


def _inspect_lot(item: Item, lot: Sequence[int]) -> list[tuple[Damage | None, str | None]]:
    digests: dict[str, str] = {}  # The light levels of a step share their mask.
    return [_inspect(item, item.views[at], digests) for at in lot]


def _inspect(item: Item, view: View, digests: dict[str, str]) -> tuple[Damage | None, str | None]:
    file, points = view.file, view.points
    try:
        for file, expected in view.checksums.items():
            if file not in digests:
                data = item.content(file)
                digests[file] = expected or checksum(data)
            if expected not in (None, digests[file]):
                return ("damaged", file), None
            if file == view.file and (expected is None or points is None):
                points = len(item.read(view))
            elif expected is None:
                from minimarket.core.pictures import read_color

                read_color(item.folder / file)
    except ChangedMeanwhile:
        raise
    except BadFile as fault:
        return (fault.kind, file), None
    except (MinimarketError, OSError):
        return ("damaged", file), None
    return None, digests[view.file] if points else None
