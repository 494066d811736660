"""Text from users and their files, made safe to print."""

import re

_CONTROLS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def one_line(text: str) -> str:
    """Without bytes that are not text, or signs that steer a terminal or turn the line's direction."""
    return " ".join(_CONTROLS.sub(" ", text.encode(errors="replace").decode()).split())
