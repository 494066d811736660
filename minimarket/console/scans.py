"""Telling a scan from typing. A scanner is a keyboard, so its code lands in whichever field has the cursor."""

import re
from collections.abc import Container
from contextlib import suppress

from minimarket.core.errors import MinimarketError
from minimarket.core.scanned import scanned_code, typed_code

_DIGITS_ALONE = re.compile(r"(?:[0-9][\s-]*){8,}")
_WORD = re.compile(r"[A-Za-z]{3}|[^\W\d_]{2}\s")
_FULL_CODE_LENGTHS = (13, 12, 14)
"""The commonest first. Eight digits are also a date or a lot number, and one in ten of those passes as an EAN-8."""


def read_code(text: str, burst: str, known: Container[str]) -> str:
    """The code in a field that is meant for one. `burst` is the last run of keys that came faster than people type."""
    return (scanned_code if burst.strip() == text.strip() else typed_code)(text, known)


def split_scan(text: str, burst: str, known: Container[str]) -> tuple[str, str | None]:
    """What was typed into a field that is meant for words, and the code that was then scanned into it, if any.

    Digits alone are never words, so a barcode that is wrong raises.
    """
    if burst and burst in text and (code := _as_scan(burst, known)):
        before, _, after = text.rpartition(burst)
        # A hiccup may cut a long scan in two, and its last eight digits may then pass by chance.
        if len(burst) >= min(_FULL_CODE_LENGTHS) or not re.search(r"[0-9]{4}$", before):
            return before + after, code
    text = text.strip()
    if _DIGITS_ALONE.fullmatch(text) and not _tail(text, known):
        return "", typed_code(text, known)
    with suppress(MinimarketError):
        return "", typed_code(text, known)
    if tail := _tail(text, known):
        return text[: -tail[0]].removesuffix("]E0"), tail[1]
    return text, None


def is_name(text: str, known: Container[str]) -> bool:
    """Whether a field holds no code, whole or half typed."""
    return not text or (any(map(str.isalpha, text)) and split_scan(text, "", known)[1] is None)


def _as_scan(burst: str, known: Container[str]) -> str | None:
    with suppress(MinimarketError):  # No scanner's prefix is a word, but a QR code may hold a web address.
        return (typed_code if _WORD.search(burst) else scanned_code)(burst, known)
    return None


def _tail(text: str, known: Container[str]) -> tuple[int, str] | None:
    """The length and the code of a scan at the end of a longer text."""
    found = []
    for length in (*_FULL_CODE_LENGTHS, 8):
        if len(text) <= length or re.search(r"\s", text[-length:]):
            continue
        with suppress(MinimarketError):
            code = typed_code(text[-length:], known)
            if length > 8 or (code in known and not text[-length - 1].isspace()):
                found.append((length, code))
    if _DIGITS_ALONE.fullmatch(text) and len(re.sub(r"\D", "", text)) <= max(_FULL_CODE_LENGTHS):
        return None  # One code with a slip in it, of which a part may pass by chance.
    return max(found, key=lambda each: each[1] in known, default=None)
