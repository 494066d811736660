"""Made-up surfaces and packaging, and the photographs that go into them."""

import colorsys
import string
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.files import visible
from minimarket.core.imaging import nearest, resized
from minimarket.core.pictures import read_color
from minimarket.pipeline.synth.draws import blotches, log_uniform, pick

_PHOTOS = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png", "gravel.png", "ihc.png"),
    *("motorcycle_left.png", "motorcycle_right.png", "page.png", "rocket.jpg", "text.png"),
)
_SIDE = 256
Color = tuple[float, float, float]


def stock_photos() -> list[np.ndarray]:
    """The freely usable photographs that scikit-image installs."""
    spec = find_spec("skimage")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name="skimage")
    return [read_color(Path(spec.origin).parent / "data" / name) for name in _PHOTOS]


def workplace_photos(folder: Path) -> list[np.ndarray]:
    files = visible(folder, ".jpg", ".jpeg", ".png") if folder.is_dir() else []
    if not files:
        raise MinimarketError(f"{folder}: has no .jpg or .png pictures. Give --backgrounds a folder of them.")
    photos = []
    for photo in map(read_color, files[:: len(files) // 500 + 1]):
        shrink = min(1, 640 / max(photo.shape))
        photos.append(resized(photo, max(1, round(photo.shape[1] * shrink)), max(1, round(photo.shape[0] * shrink))))
    return photos


def bold_color(rng: np.random.Generator) -> Color:
    """A colour as products have them: white, black, or strong, and warm more often than not."""
    kind = rng.random()
    if kind < 0.3:
        return _rgb(rng.random(), rng.uniform(0, 0.12), rng.uniform(0.75, 1) if kind < 0.19 else rng.uniform(0.05, 0.4))
    hue = rng.uniform(-0.04, 0.17) if rng.random() < 0.45 else rng.random()
    return _rgb(hue, rng.uniform(0.35, 1), rng.uniform(0.3, 1))


def plain_color(rng: np.random.Generator) -> Color:
    """A colour as furniture has them: grey, wooden, and now and then anything."""
    kind = rng.random()
    if kind < 0.4:
        return _rgb(rng.random(), rng.uniform(0, 0.18), rng.uniform(0.08, 1))
    return (
        _rgb(rng.uniform(0.04, 0.12), rng.uniform(0.15, 0.65), rng.uniform(0.25, 0.9))
        if kind < 0.8
        else bold_color(rng)
    )


def photo_part(rng: np.random.Generator, photos: Sequence[np.ndarray], width: int, height: int) -> np.ndarray:
    photo = pick(rng, photos)
    side = max(1, int(min(photo.shape[:2]) * rng.uniform(0.25, 1)))
    top, left = (rng.integers(whole - side + 1) for whole in photo.shape[:2])
    part = np.rot90(cv2.resize(photo[top : top + side, left : left + side], (_SIDE, _SIDE)), int(rng.integers(4)))
    return resized(np.ascontiguousarray(part[..., rng.permutation(3)] if rng.random() < 0.3 else part), width, height)


def surface(rng: np.random.Generator, photos: Sequence[np.ndarray]) -> np.ndarray:
    """A table top, cloth, wall or floor."""
    kind = rng.random()
    if kind < 0.22:
        return photo_part(rng, photos, _SIDE, _SIDE)
    picture = np.full((_SIDE, _SIDE, 3), plain_color(rng), np.uint8)
    if kind < 0.36:  # Planks, tiles or checks.
        pitch, color = int(log_uniform(rng, 12, 120)), plain_color(rng)
        width = max(1, int(pitch * log_uniform(rng, 0.01, 0.5)))
        picture[np.arange(_SIDE) % pitch < width] = color
        if rng.random() < 0.5:
            picture[:, np.arange(_SIDE) % pitch < width] = color
    elif kind < 0.46:  # A printed cloth, a poster or papers.
        _scribble(rng, picture, [bold_color(rng) for _ in range(4)], photos, int(rng.integers(3, 25)), 0.4)
    elif kind < 0.53:
        _dead_leaves(rng, picture, [pick(rng, (plain_color, bold_color))(rng) for _ in range(rng.integers(2, 7))])
    elif kind < 0.6:  # Veins, as of marble or knotty wood.
        waves = blotches(rng, _SIDE, _SIDE, log_uniform(rng, 25, 120)) + 0.1 * blotches(rng, _SIDE, _SIDE, 6)
        veins = np.abs(np.sin(waves * rng.uniform(1, 6) + np.arange(_SIDE) * rng.uniform(0, 0.3)))[..., None]
        picture = picture + (plain_color(rng) - picture) * veins ** log_uniform(rng, 1, 20)
    elif kind < 0.64:  # A calibration board, or markers.
        cells = rng.random((int(log_uniform(rng, 6, 64)),) * 2) < 0.5
        picture[nearest(cells.view(np.uint8), _SIDE, _SIDE) > 0] = pick(rng, ((20, 20, 20), (235, 235, 235)))
    grain = cv2.resize(blotches(rng, _SIDE, int(log_uniform(rng, 4, _SIDE)), log_uniform(rng, 1, 8)), (_SIDE, _SIDE))
    shade = 1 + log_uniform(rng, 0.005, 0.16) * grain + log_uniform(rng, 0.005, 0.08) * blotches(rng, _SIDE, _SIDE, 40)
    return (picture * shade[..., None]).clip(0, 255).astype(np.uint8)


def packaging(rng: np.random.Generator, photos: Sequence[np.ndarray], width: int, height: int) -> np.ndarray:
    """A product's print: a plain colour, a few parts, or bands with words and pictures."""
    colors = [bold_color(rng) for _ in range(4)]
    picture = np.full((height, width, 3), colors[0], np.uint8)
    kind = rng.random()
    if rng.random() < 0.25 and kind > 0.32:
        if rng.random() < 0.5:
            picture = photo_part(rng, photos, width, height).copy()
        else:
            _dead_leaves(rng, picture, colors)
    if kind > 0.22:
        for color in colors[1 : rng.integers(1, 4)]:
            edge = int(height * rng.uniform(0.08, 0.6))
            picture[slice(None, edge) if rng.random() < 0.5 else slice(height - edge // 2, None)] = color
    if kind > 0.32:
        _scribble(rng, picture, colors, photos, int(rng.integers(2, 14)), 1)
    if kind > 0.32 and rng.random() < 0.15:  # A border, or a grid of panels.
        panels, line = int(rng.integers(1, 4)), max(1, int(min(width, height) * rng.uniform(0.01, 0.05)))
        picture[(np.arange(height) + line) % max(height // panels, 1) < 2 * line] = colors[3]
        picture[:, (np.arange(width) + line) % max(width // panels, 1) < 2 * line] = colors[3]
    mottle = 1 + log_uniform(rng, 0.005, 0.08) * blotches(rng, width, height, log_uniform(rng, 2, 30))
    return (picture * mottle[..., None]).clip(0, 255).astype(np.uint8)


def _dead_leaves(rng: np.random.Generator, picture: np.ndarray, colors: list[Color]) -> None:
    """Overlapping ellipses and polygons of all sizes, whose statistics are much like a photograph's."""
    height, width = picture.shape[:2]
    largest = max(width, height) * log_uniform(rng, 0.04, 0.35)
    for size in largest / np.sqrt(np.linspace(1, 30, int(log_uniform(rng, 10, 150)))):
        centre, color = rng.random(2) * (width, height), np.multiply(pick(rng, colors), rng.uniform(0.7, 1.1)).tolist()
        if rng.random() < 0.5:
            axes = (2 * size, 2 * size * rng.uniform(0.2, 1))
            cv2.ellipse(picture, (centre.tolist(), axes, rng.uniform(0, 180)), color, -1, cv2.LINE_AA)
        else:
            cv2.fillPoly(picture, [(centre + rng.normal(0, size, (4, 2))).astype(np.int32)], color, cv2.LINE_AA)


def _scribble(
    rng: np.random.Generator,
    picture: np.ndarray,
    colors: list[Color],
    photos: Sequence[np.ndarray],
    count: int,
    size: float,
) -> None:
    height, width = picture.shape[:2]
    for kind in np.sort(rng.random(count)):
        x, y = int(rng.uniform(0.1, 0.9) * width), int(rng.uniform(0.1, 0.9) * height)
        across, down = (max(2, int(side * size * log_uniform(rng, 0.06, 0.4))) for side in (width, height))
        color = pick(rng, colors) if rng.random() < 0.6 else [(245.0,) * 3, (20.0,) * 3][rng.integers(2)]
        box = picture[max(y - down, 0) : y + down, max(x - across, 0) : x + across]
        if kind < 0.14:
            box[:] = color
        elif kind < 0.3:
            cv2.ellipse(picture, (x, y), (across, down), rng.normal(0, 15), 0, 360, color, -1, cv2.LINE_AA)
        elif kind < 0.46:
            oval = cv2.ellipse(np.zeros(box.shape[:2], np.uint8), ((across, down), (2 * across, 2 * down), 0), 1, -1)
            shown = (oval > 0) | (rng.random() < 0.3)
            box[shown] = photo_part(rng, photos, box.shape[1], box.shape[0])[shown]
        elif kind < 0.54:  # A barcode.
            box[:] = np.where(rng.random((1, box.shape[1], 1)) < 0.45, 30, 240) if across < width / 5 else 240
        else:  # One large word, or lines of small print.
            lines = 1 if kind > 0.68 else int(rng.integers(3, 10))
            tall = (down if lines == 1 else max(4, down // lines)) * 0.8
            letters = list(string.ascii_uppercase if rng.random() < 0.5 else string.ascii_lowercase + "   ")
            for line in range(lines):
                word = "".join(rng.choice(letters, int(np.clip(3 * across / tall, 3, 30))))
                place = (int(x - 0.35 * tall * len(word)), int(y + 1.5 * tall * (line - lines / 2 + 1)))
                cv2.putText(
                    picture, word, place, int(rng.integers(8)), tall / 24, color, int(1 + tall / 9), cv2.LINE_AA
                )


def _rgb(hue: float, saturation: float, value: float) -> Color:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return 255 * red, 255 * green, 255 * blue
