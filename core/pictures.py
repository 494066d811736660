"""Picture files. Colour is red first, in memory as everywhere else in minimarket."""

import io
import threading
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from minimarket.core.errors import MinimarketError
from minimarket.core.files import write_bytes

MAX_PIXELS = 64_000_000

_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF")
_PNG_BITS = 24
"""Where a PNG file says how many bits a channel has."""
_hushing = threading.Lock()
"""Two threads inside `catch_warnings` at once can leave all of a program's warnings off."""


def read_color(path: Path, data: bytes | None = None) -> np.ndarray:
    """H×W×3 uint8, the way up that a viewer shows it. `data` is the file's content, if that is already read."""
    image = _open(path, data=data)
    return _as_color(image if _orientation(image) == 1 else ImageOps.exif_transpose(image))


def read_aligned(path: Path, depth: Path) -> np.ndarray:
    """H×W×3 uint8: the colours of a depth picture's pixels."""
    image, size = _open(path), _open(depth, load=False).size
    if (turn := _orientation(image)) != 1 and turn != _orientation(_open(depth)):
        # A camera that was held askew stores both pictures unturned. An editor turns a PNG, but only marks a JPEG.
        if turn < 5 or image.width == image.height:
            raise MinimarketError(
                f"{path}: is marked as turned or mirrored (EXIF orientation {turn}), and {depth.name} is not. "
                "Save it without the mark, the same way up as the depth."
            )
        if image.size != size:
            image = ImageOps.exif_transpose(image)
    if image.size != size:
        raise MinimarketError(
            f"{path}: is {image.width}×{image.height} and the depth is {size[0]}×{size[1]}. "
            "Align them to the same pixels."
        )
    return _as_color(image)


def read_values(path: Path, data: bytes | None = None) -> np.ndarray:
    """H×W: the whole numbers of a depth, label or mask picture. A palette of colours gives its indices."""
    image = _open(path, data=data)
    values = np.asarray(image)
    if image.mode == "1":
        return values.astype(np.uint8)
    if image.mode == "P":
        # Programs that shrink a PNG put its greys in a palette, in any order.
        palette = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)[: int(values.max()) + 1]
        is_grey = (palette == palette[:, :1]).all() and palette[:, 0].tolist() != [0, 255]
        return palette[:, 0][values] if is_grey and values.max() < len(palette) else values
    if values.ndim == 2:
        return values
    if image.format == "PNG" and (png := data or path.read_bytes())[_PNG_BITS] == 16:  # Pillow kept the high bytes.
        import cv2

        if (deep := cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise _damaged(path)
        values = deep
    if values.shape[2] > 2 and (values[..., :3] != values[..., :1]).any():
        raise MinimarketError(f"{path}: is a colour picture. Save the numbers themselves, as a one-channel PNG.")
    return np.ascontiguousarray(values[..., 0])


def encode_picture(picture: np.ndarray, suffix: str, quality: int = 92, compress: bool = True) -> bytes:
    """A PNG of a photograph that is not compressed is up to twice as large, and is made in a tenth of the time."""
    import cv2  # It takes a tenth of a second, and reading does without it.

    if picture.ndim == 3:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    png = [] if compress else [cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(suffix, picture, [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else png)[1].tobytes()


def write_picture(path: Path, picture: np.ndarray, compress: bool = True) -> None:
    write_bytes(path, encode_picture(picture, path.suffix, compress=compress))


def _as_color(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):  # Converting would clip it to white.
        return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _orientation(image: Image.Image) -> int:
    turn = image.getexif().get(ExifTags.Base.Orientation)
    return turn if isinstance(turn, int) and 1 < turn <= 8 else 1


def _damaged(path: Path) -> MinimarketError:
    return MinimarketError(f"{path}: is cut off, or is not a picture. Copy it again, or save it as PNG or JPEG.")


def _open(path: Path, load: bool = True, data: bytes | None = None) -> Image.Image:
    with path.open("rb") if data is None else io.BytesIO(data) as file:
        try:
            with _hushing, warnings.catch_warnings(action="ignore"):
                image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if load:
                image.load()
                with _hushing, warnings.catch_warnings(action="ignore"):
                    image.getexif()
        except Image.DecompressionBombError:
            raise MinimarketError(
                f"{path}: is larger than the limit of {MAX_PIXELS:,} pixels. Scale it down."
            ) from None
        except Exception as error:  # Pillow raises whatever a damaged file happens to trip.
            raise _damaged(path) from error
    return image
