"""Tables of numbers in text, several times as fast as NumPy reads them. It pays for numba only over many files."""

import numba
import numpy as np

_POWERS = 10.0 ** np.arange(100)
_TAB, _NEWLINE, _RETURN, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\t\n\r +-.0e"


def read_table(text: bytes) -> np.ndarray | None:
    """Rows of equally many plain numbers, or None for anything else, such as `nan` or a damaged line."""
    values = np.empty(len(text) // 2 + 1)
    count, width = _parse(np.frombuffer(text + b"\n", np.uint8), values, _POWERS)
    return values[:count].reshape(-1, width) if count else None


@numba.njit(cache=True)
def _digits(text: np.ndarray, at: int, number: float) -> tuple[int, float]:
    while True:
        digit = np.uint8(text[np.uint64(at)] - _ZERO)
        if digit > 9:
            break
        number, at = 10 * number + float(digit), at + 1
    return at, number


@numba.njit(cache=True)
def _parse(text: np.ndarray, values: np.ndarray, powers: np.ndarray) -> tuple[int, int]:
    """`text` ends in a newline, which stops every inner loop."""
    at = count = width = row_start = 0
    while at < len(text):
        sign = text[at]
        if sign == _SPACE or _TAB <= sign <= _RETURN:
            if sign == _NEWLINE and count > row_start:
                if width and count - row_start != width:
                    return 0, 0
                width, row_start = count - row_start, count
            at += 1
            continue
        start = at + (sign == _MINUS)
        point, number = _digits(text, start, 0.0)
        at, power = point, 0.0
        if text[at] == _POINT:
            at, number = _digits(text, at + 1, number)
            power = point + 1 - at
        if text[at] | 32 == _E:
            after = text[at + 1]
            first = at + 1 + (after == _MINUS) + (after == _PLUS)
            at, exponent = _digits(text, first, 0.0)
            power = np.inf if at == first else power - exponent if after == _MINUS else power + exponent
        if point == start or text[at] > _SPACE or abs(power) >= len(powers):
            return 0, 0
        number = number * powers[int(power)] if power > 0 else number / powers[int(-power)]
        values[count] = -number if sign == _MINUS else number
        count += 1
    return count, width
