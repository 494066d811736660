"""Codes as scanners type them and as spreadsheets save them."""

import re
import secrets
import unicodedata
from collections.abc import Container

from minimarket.core.code import as_code, parse_code, with_check_digit
from minimarket.core.errors import MinimarketError

MAX_TEXT = 1000

_NUMBER_ROWS = ("à&é\"'(-è_ç", "à&é\"'(§è!ç", "é+ěščřžýáí", "é+ľščťžýáí", ")!@#$%^&*(", '=!"§$%&/()')
"""What the keys 0 to 9 give in France, Belgium, Czechia and Slovakia, and with Shift held in the US and Germany."""
_LAYOUTS = [str.maketrans(row + row.upper(), "0123456789" * 2) for row in _NUMBER_ROWS]
_AIM = re.compile(r"[^\w\s](E[0-4]|I[013]|C[01]|e0|d[12]|Q[13])(.*)")
"""The `]` that begins it comes as another sign on most keyboards."""
_GS1 = re.compile(r"(?:\(01\)|01|https?:\S+?/01/)([0-9]{14})")
_AFFIXED = re.compile(r"[^0-9]{0,8}([0-9][0-9 -]*)[^0-9]{0,8}")
_GROUPED = re.compile(r"[0-9]{1,3}([,.' ’])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,]0+)?|[0-9]+[.,]0+")
_SCIENTIFIC = re.compile(r"([1-9])(?:[.,]([0-9]+))?[Ee]\+?0?([0-9]{1,2})")
_AS_TEXT = "Format the column as text, then type or scan the code again."


def scanned_code(text: str, known: Container[str] = ()) -> str:
    """The code in what a scanner sent, whatever its prefix, suffix and keyboard layout.

    Eight digits that are both a UPC-E and an EAN-8 mean the one in `known`, or else the UPC-E.
    """
    return _read(text, known, scanner=True)


def typed_code(text: str, known: Container[str] = ()) -> str:
    """As `scanned_code`, but stray letters are a slip, not a prefix, and a valid EAN-8 is taken as one."""
    return _read(text, known, scanner=False)


def saved_code(cell: str, known: Container[str] = ()) -> str:
    """The code in a spreadsheet's cell, restored where the damage leaves no doubt."""
    text = _plain(cell)
    guarded = text.startswith(("'", '="'))
    text = text.removeprefix("=").strip("'\"` ")
    if scientific := _SCIENTIFIC.fullmatch(text):
        return _unrounded(text, scientific[1] + (scientific[2] or ""), int(scientific[3]) + 1)
    if grouped := _GROUPED.fullmatch(text):
        text = re.split("[.,]", text.replace(grouped[1] or " ", ""))[0]
    if not guarded and re.fullmatch(r"[1-9][0-9]{5}0{6,8}", text):
        raise MinimarketError(f"{text} has been rounded by a spreadsheet, which lost its last digits. {_AS_TEXT}")
    if re.fullmatch(r"[0-9]{5,7}|[0-9]{9,11}", text):
        try:
            return typed_code(text.zfill(8 if len(text) < 8 else 12), known)
        except MinimarketError:
            raise MinimarketError(
                f"{text} is too short, and lost leading zeros do not explain it. {_AS_TEXT}"
            ) from None
    return typed_code(text, known)


def expand_upc_e(digits: str) -> str | None:
    """The code that eight digits stand for if they are a UPC-E, which is a UPC-A with a run of zeros left out."""
    if not re.fullmatch(r"0[0-9]{7}", digits):
        return None
    body, kind = digits[1:6], digits[6]
    if kind in "012":
        full = body[:2] + kind + "0000" + body[2:]
    elif kind == "3" and body[2] > "2":
        full = body[:3] + "00000" + body[3:]
    elif kind == "4" and body[3] != "0":
        full = body[:4] + "00000" + body[4]
    elif kind > "4" and body[4] != "0":
        full = body + "0000" + kind
    else:
        return None
    return as_code(f"0{full}{digits[7]}")


def is_in_store(code: str) -> bool:
    """Whether a shop made the code up (prefix 20–29), so that the item may bear another, or none."""
    return len(code) in (8, 13) and code.startswith("2")


def spare_code(known: Container[str]) -> str:
    """An in-store code for an item that has no barcode. It is random, so that two datasets do not offer the same."""
    while (code := with_check_digit(f"29{secrets.randbelow(10**10):010d}")) in known:
        pass
    return code


def _plain(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise MinimarketError(f"{text[:20]!r}… is not a barcode: it has over {MAX_TEXT:,} characters. Scan it again.")
    text = unicodedata.normalize("NFKC", re.sub(r"\x1b(?:\[[0-9;]*[~A-Z]|O[A-Z])", "", text))
    return "".join(sign for sign in text if unicodedata.category(sign)[0] != "C").strip()


def _read(text: str, known: Container[str], scanner: bool) -> str:
    text = _plain(text)
    spellings = [text] if re.search("[0-9]", text) else [text.translate(layout) for layout in _LAYOUTS]
    found, faults = set(), []
    digits = {spelling: sum(map(str.isdecimal, spelling)) for spelling in spellings}
    for spelling in (spelling for spelling, count in digits.items() if count == max(digits.values())):
        try:
            found.add(_code(spelling, known, scanner))
        except MinimarketError as fault:
            faults.append(fault)
    if len(found) == 1:
        return found.pop()
    if found or not re.search("[0-9]", text):
        return parse_code(text)
    raise faults[0]


def _code(text: str, known: Container[str], scanner: bool) -> str:
    symbology = ""
    if (aim := _AIM.match(text)) and (text[0] == "]" or not _follows_prefix(text)):
        symbology, text = aim[1], re.sub(r"[^\w\s]E[12][0-9]{2,5}$", "", aim[2])
    if gs1 := _GS1.match(text):
        return parse_code(gs1[1])
    if symbology == "E3":
        text = text[:13]
    if scanner and (affixed := _AFFIXED.fullmatch(text)):
        text = affixed[1]
    short, plain = expand_upc_e(re.sub(r"[\s-]", "", text)), as_code(text)
    if short is None or symbology == "E4":
        return parse_code(text)
    if plain is None or symbology == "E0" or short in known:
        return short
    return short if scanner and plain not in known else plain


def _follows_prefix(text: str) -> bool:
    """Whether what looks like an AIM code, such as `#E4`, is a prefix and the barcode's first digit."""
    return bool((affixed := _AFFIXED.fullmatch(text)) and as_code(affixed[1]))


def _unrounded(text: str, digits: str, length: int) -> str:
    if length > 14 or digits[length:].strip("0"):
        return parse_code(text)
    lost = length - len(digits)
    if lost <= 1:
        middle = int(digits[:length].ljust(length, "0"))
        near = range(middle - 5, middle + 6) if lost == 1 else [middle]
        if len(codes := [code for number in near if (code := as_code(f"{number:014d}"))]) == 1:
            return codes[0]
    raise MinimarketError(f"{text} has been rounded by a spreadsheet, which lost its last digits. {_AS_TEXT}")
