"""What the pages send, and are sent."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from fastapi import Body
from starlette.responses import Response

from minimarket.console.wording import readable
from minimarket.core.errors import MinimarketError
from minimarket.core.pictures import encode_picture

Text = Annotated[str, Body(embed=True, max_length=4096)]
Number = Annotated[int, Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]


class Question(MinimarketError):
    """The request would displace something. The page asks, and sends it again with the fields of the answer chosen."""

    def __init__(self, text: str, answers: dict[str, dict[str, Any]]) -> None:
        super().__init__(text)
        self.answers = answers
        """By the words on the button."""


def as_json(document: object) -> bytes:
    return msgspec.json.encode(document, enc_hook=_plain)


def reply(document: object = None, status: int = 200) -> Response:
    return Response(as_json(document), status, media_type="application/json")


def jpeg(image: np.ndarray, quality: int = 85) -> Response:
    return Response(encode_picture(image, ".jpg", quality), media_type="image/jpeg")


def chosen(name: str, listed: dict[str, Path]) -> Path:
    """A request names a file only by what a list called it."""
    if name not in listed:
        raise MinimarketError(f"{name}: is not in the list any more. Choose again.")
    return listed[name]


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else readable(value)
