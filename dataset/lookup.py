"""From a code or a name, as a user types it, to an item's key."""

import difflib
import re
from collections.abc import Mapping

from minimarket.core.code import as_code, parse_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import (
    composed,
)


def choose_item(wanted: str, names: Mapping[str, str], where: object) -> str:
    """The key of the item that a user's code or name means. `names` maps the keys in `where` to their names."""
    if not isinstance(wanted, str):
        raise MinimarketError(f"{wanted!r} is not text. Put a code in quotes, since its leading zeros matter.")
    if (key := as_code(wanted) or wanted) in names:
        return key
    matches = [key for key, name in names.items() if _plain(wanted) in (_plain(name), _plain(key))]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise MinimarketError(f"{where}: {' and '.join(matches)} are each named {wanted!r}. Give the code.")
    if wanted.isdecimal():
        parse_code(wanted)
    known = {key if name == key else f"{key} ({name})": (key, name) for key, name in names.items()}

    def likeness(label: str) -> float:
        return max(difflib.SequenceMatcher(None, _plain(wanted), _plain(text)).ratio() for text in known[label])

    nearest = sorted(known, key=likeness, reverse=True)[:5]
    more = f", or one of {len(known) - 5} more" if len(known) > 5 else ""
    raise MinimarketError(f"{where}: has no item {wanted!r}. Choose {', '.join(nearest)}{more}.")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", composed(name)).strip().casefold()
