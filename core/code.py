"""Item codes: EAN-13, EAN-8, UPC-A and GTIN-14, always as text."""

import re

from minimarket.core.errors import MinimarketError

_LENGTHS = (8, 12, 13, 14)


def with_check_digit(body: str) -> str:
    from stdnum import ean  # Its import costs as much as NumPy's, and `info` on a cloud needs no code.

    return body + ean.calc_check_digit(body)


def parse_code(text: str) -> str:
    """The one spelling of a code: 8 digits for an EAN-8, 14 for a case's GTIN, and otherwise 13.

    Spaces and hyphens, as printed under the bars, are ignored.
    """
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch(r"[0-9]+", digits):
        raise MinimarketError(f"{text!r} is not a barcode. Give the 8, 12, 13 or 14 digits under the bars.")
    if len(digits) not in _LENGTHS:
        raise MinimarketError(
            f"{digits} has {len(digits)} digits, and a barcode has 8, 12, 13 or 14. Scan it again, leading zeros too."
        )
    if (right := with_check_digit(digits[:-1])) != digits:
        lost = f" If its last digit was left off, it is {with_check_digit(digits)}." if len(digits) == 12 else ""
        raise MinimarketError(
            f"{digits} has a wrong check digit: it ends in {digits[-1]}, and the other digits call for {right[-1]}."
            f"{lost} Scan or type the barcode again."
        )
    significant = digits.lstrip("0")
    return significant.zfill(8 if len(significant) <= 8 else 13)


def as_code(text: str) -> str | None:
    """The code that `text` spells, or None if it is something else, such as a name."""
    try:
        return parse_code(text)
    except MinimarketError:
        return None
