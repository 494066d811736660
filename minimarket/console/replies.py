"""What the pages are sent."""

import logging
import re

import msgspec
import numpy as np
from starlette.responses import Response

from minimarket.core.pictures import encode_picture
from minimarket.remedies import explained

_FOR_THE_PAGE = {
    r"un the same command again": "un the capture again",
    r"pass --overwrite to start again": "remove the item on the Dataset page",
    r"Pass --overwrite to record it again.*": "Scan it again to replace it, or to add a pose.",
    r"\bRun `minimarket calibrate`": "Calibrate on the Rig page",
    r"\bRun `minimarket doctor`": "Test the rig on the Rig page",
    r"\brun `minimarket calibrate`": "calibrate on the Rig page",
    r"\brun `minimarket doctor`": "test the rig on the Rig page",
}


def reply(document: object = None, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document, enc_hook=_plain), status, media_type="application/json")


def jpeg(picture: np.ndarray, quality: int = 85) -> Response:
    return Response(encode_picture(picture, ".jpg", quality), media_type="image/jpeg")


def readable(text: object) -> str:
    """A file's name may hold bytes that are not text, which JSON cannot carry."""
    return str(text).encode(errors="replace").decode()


def for_operator(message: object) -> str:
    """A command's message, pointing to the console's pages where it points to other commands."""
    text = readable(message)
    for pattern, words in _FOR_THE_PAGE.items():
        text = re.sub(pattern, words, text)
    return text


def in_words(error: BaseException) -> str:
    if message := explained(error):
        return for_operator(message)
    logging.getLogger(__name__).error("The console met a fault of its own.", exc_info=error)
    return f"minimarket has a fault of its own ({readable(repr(error))}). Its terminal has the details."


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else readable(value)
