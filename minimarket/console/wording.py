"""The library's messages name commands and options. An operator has pages and buttons instead."""

import logging
import re

from minimarket.remedies import explained

CALIBRATE = "alibrate on the Rig page"
"""In every message that asks for a calibration, less its first letter, whose case varies."""

_PAGES = {
    "calibrate": f"c{CALIBRATE}",
    "doctor": "test the rig on the Rig page",
    "check": "open the item on the Dataset page",
    "capture": "scan the item",
    "train": "teach the run",
}
_PHRASES = {
    r"[Cc]heck with `minimarket doctor[^`]*` that": "Press “Look through the cameras”, and check that",
    r"pass (a \w+ of that) as --square": r"enter \1 in the field “Square, mm”",
    r"`minimarket doctor` tests the table": "the Rig page tests the table",
    r"(?:run|Run) the same command again to go on": "press “Try again” to go on",
    r"run the (?:same )?command again(?: with fewer --workers)?": "try again",
    r"Run the (?:same )?command again(?: with fewer --workers)?": "Try again",
    r"another minimarket command|another command": "another program",
    r"Give the same ones to go on, or pass --overwrite to start again": "Remove it on the Dataset page, and scan it",
    r"Pass --overwrite to record it again.*": "Scan it again to replace it, or to add a pose.",
    r"Choose another --dataset, or pass --mix-simulated.*": "Keep simulated and real items in datasets of their own.",
    r", or choose another --dataset": "",
    r", or give a smaller input or fewer --workers": "",
    r"Choose another --out[^.]*": "Choose another name",
    r"--backbone (\S+): is not a folder, and could not be fetched from huggingface\.co\..*": (
        r"The pretrained model \1 could not be fetched from huggingface.co. Connect this computer to the internet "
        "once, or ask whoever set it up for a copy."
    ),
    r"In minimarket's folder, run: pip install .*": "Ask whoever set up this computer to install it.",
}
_RUN_COMMAND = re.compile(rf"\b([Rr])un (?:the same )?`minimarket ({'|'.join(_PAGES)})\b[^`]*`")
_TERMINAL = re.compile(r"`minimarket\b|(?<![\w-])--[a-z]{2}|pip install")
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z`-])|(?<=\n)")


def readable(text: object) -> str:
    """A file's name may hold bytes that are not text, which JSON cannot carry."""
    return str(text).encode(errors="replace").decode()


def for_operator(message: object) -> str:
    """Advice that the pages have no counterpart of is left out, and logged for whoever has the terminal."""
    text = readable(message)
    for pattern, words in _PHRASES.items():
        text = re.sub(pattern, words, text)
    text = _RUN_COMMAND.sub(_page_for, text)
    if not _TERMINAL.search(text):
        return text
    logging.getLogger(__name__).warning("%s", readable(message))
    kept = [sentence for sentence in _SENTENCE_END.split(text) if not _TERMINAL.search(sentence)]
    return " ".join(kept).replace("\n ", "\n").strip() or "That cannot be done. Ask whoever set up the console."


def in_words(error: BaseException) -> str:
    if message := explained(error):
        return for_operator(message)
    logging.getLogger(__name__).error("The console met a fault of its own.", exc_info=error)
    return f"minimarket has a fault of its own ({readable(repr(error))}). Tell whoever set up the console."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _page_for(advice: re.Match[str]) -> str:
    words = _PAGES[advice[2]]
    return words[0].upper() + words[1:] if advice[1] == "R" else words
