"""Picture files. Colour is red first, in memory as everywhere else in minimarket."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from minimarket.core.errors import MinimarketError
from minimarket.core.files import write_bytes

MAX_PIXELS = 64_000_000


def read_color(path: Path) -> np.ndarray:
    """H×W×3 uint8."""
    image = _open(path)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_values(path: Path) -> np.ndarray:
    """H×W: the numbers of a depth, label or mask picture. A palette gives its indices."""
    values = np.asarray(_open(path))
    if values.ndim == 3:
        if (values[..., :3] != values[..., :1]).any():
            raise MinimarketError(f"{path}: is a colour picture. Save the numbers themselves, as a one-channel PNG.")
        return values[..., 0]
    return values


def encode_picture(picture: np.ndarray, suffix: str, quality: int = 92, compress: bool = True) -> bytes:
    """A PNG of a photograph that is not compressed is up to twice as large, and is made in a tenth of the time."""
    if picture.ndim == 3:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    png = [] if compress else [cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(suffix, picture, [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else png)[1].tobytes()


def write_picture(path: Path, picture: np.ndarray, compress: bool = True) -> None:
    write_bytes(path, encode_picture(picture, path.suffix, compress=compress))


def _open(path: Path) -> Image.Image:
    too_large = MinimarketError(f"{path}: is larger than the limit of {MAX_PIXELS:,} pixels. Scale it down.")
    with path.open("rb") as file:
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(file)
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            image.load()
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, SyntaxError, ValueError):
            raise MinimarketError(f"{path}: is cut off, or is not a picture. Copy or export it again.") from None
    return image
