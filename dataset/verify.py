"""Whether views' files are there, and are those that were recorded."""

from collections.abc import Sequence
from functools import partial

from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum
from minimarket.core.processes import in_processes
from minimarket.dataset.item import Item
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
    def digest(file: str) -> str:
        return digests.get(file) or digests.setdefault(file, checksum(item.content(file)))

    file = view.file
    try:
        if view.checksum not in (None, own := digest(file)):
            return ("damaged", file), None
        points = view.points if view.checksum and view.points is not None else len(item.read(view))
        if picture := view.picture:
            for file, expected in zip((picture.color, picture.mask), picture.checksums or (None, None), strict=True):
                if expected is None:
                    from minimarket.core.pictures import read_color

                    read_color(item.folder / file)
                elif expected != digest(file):
                    return ("damaged", file), None
    except FileNotFoundError:
        return ("missing", file), None
    except (MinimarketError, OSError):
        return ("damaged", file), None
    return None, own if points else None
