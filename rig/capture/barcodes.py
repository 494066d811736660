"""Reading the item's barcode from the rig's own pictures, to catch one that is filed under another's code."""

import threading
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, Literal

import cv2
import numpy as np
import zxingcpp

from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError
from minimarket.core.scanned import expand_upc_e, is_in_store

SIGHTINGS = 3
"""Pictures that must agree on another code. One in ten misreadings passes the check digit."""

Confirmation = Literal["confirmed", "unread", "not sought"]

_FORMATS: Any = (zxingcpp.BarcodeFormat.EAN13, zxingcpp.BarcodeFormat.EAN8, zxingcpp.BarcodeFormat.UPCE)
_SMALL = 250_000
_NO_PRODUCT = ("02", "04", "05", "98", "99")
"""Prefixes of American shops' own labels, and of coupons."""


class WrongCode(MinimarketError):
    def __init__(self, given: str, seen: str) -> None:
        self.given, self.seen = given, seen
        super().__init__(
            f"The item on the table shows the barcode {seen}, not {given}, so nothing was filed. Scan it again. "
            f"If it is a pack of several and {given} is right, capture it with --trust-code."
        )


def read_codes(grey: np.ndarray) -> set[str]:
    """The products' codes in a picture. The narrowest bar must be a pixel wide at least."""
    if grey.size < _SMALL:  # zxing-cpp counts whole pixels.
        grey = cv2.resize(grey, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    codes = set()
    for found in zxingcpp.read_barcodes(grey, formats=_FORMATS, try_downscale=False, try_invert=False):
        short = found.format == zxingcpp.BarcodeFormat.UPCE and expand_upc_e(found.text)
        if code := short or as_code(found.text):
            codes.add(code)
    return codes


class CodeWatch:
    """What the pictures of one capture say of its code."""

    def __init__(self, code: str, trusted: bool) -> None:
        self.code = code
        self.settled = trusted or is_in_store(code)
        """There is no need to read any more."""
        self._sought = not self.settled
        self._others: dict[str, set[Hashable]] = defaultdict(set)
        self._lock = threading.Lock()

    @property
    def outcome(self) -> Confirmation:
        return "not sought" if not self._sought else "confirmed" if self.settled else "unread"

    def read(self, grey: np.ndarray, place: Hashable) -> None:
        """`place` is the camera and the angle: the same picture twice is no more evidence than once."""
        for code in read_codes(grey):
            with self._lock:
                if self._is_the_items(code):
                    self.settled = True
                elif not is_in_store(code) and not (len(code) == 13 and code.startswith(_NO_PRODUCT)):
                    self._others[code].add(place)

    def read_jpeg(self, jpeg: bytes, place: Hashable) -> None:
        if not self.settled and (grey := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)) is not None:
            self.read(grey, place)

    def other(self, sightings: int = SIGHTINGS) -> str | None:
        """Another code that so many pictures show, unless any shows the right one."""
        with self._lock:
            seen = [code for code, places in self._others.items() if len(places) >= sightings]
        return seen[0] if seen and not self.settled else None

    def forget(self) -> None:
        with self._lock:
            self._others.clear()

    def _is_the_items(self, code: str) -> bool:
        in_case = len(self.code) == 14 and self.code[1:13] == code.zfill(13)[:12]
        return in_case or code in (self.code, expand_upc_e(self.code)) or expand_upc_e(code) == self.code
