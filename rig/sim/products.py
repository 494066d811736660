"""Which made-up grocery a code stands for. Any valid code gives one, and always the same.

A catalogue code is 29, eight digits for the family, one for the flavour, one for the pack size, and the check digit.
"""

import colorsys
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from minimarket.core.code import parse_code, with_check_digit
from minimarket.rig.sim.things import Color, Finish

PAPER_TARGET = "5410126116953"
PAPER_DISTRACTOR = "5034660021445"

_FAMILY_PREFIX = "29"
_SCALES = (1.0, 1.3, 0.76, 1.15, 0.88, 1.38, 0.7, 1.22, 0.82, 1.08)
_TALLEST, _WIDEST = 0.33, 0.24
_GOODS = {
    "box": "cereal crackers tea biscuits cake-mix porridge wafers pasta rice jelly granola toffees",
    "can": "soup beans soda milk fruit-salad tonic stew custard",
    "bottle": "juice sauce syrup shampoo dressing cordial vinegar soap",
    "jar": "jam spread honey chutney coffee relish pesto yoghurt",
    "pouch": "crisps nuts sweets muesli popcorn noodles pretzels lentils",
}
_SIZES = {  # The least and most width, depth and height, in millimetres.
    "box": ((70, 170), (30, 75), (90, 240)),
    "can": ((54, 100), (0, 0), (60, 150)),
    "bottle": ((55, 90), (38, 90), (150, 250)),
    "jar": ((60, 95), (0, 0), (80, 150)),
    "pouch": ((100, 170), (35, 65), (130, 220)),
}
_FLAVOURS = {
    "lemon": (244, 214, 48),
    "cherry": (168, 20, 48),
    "mint": (70, 184, 140),
    "ginger": (206, 150, 78),
    "tomato": (222, 52, 32),
    "vanilla": (240, 224, 170),
    "cocoa": (96, 56, 36),
    "mango": (248, 150, 30),
    "blueberry": (56, 70, 160),
    "raspberry": (220, 60, 118),
    "lime": (140, 196, 50),
    "plum": (110, 44, 120),
    "sea salt": (70, 160, 214),
    "basil": (40, 116, 52),
}
_SYLLABLES = "ba lo mi ra ven tor su ki na pel do fi gru zan el mo vi ta qui bor le san ru dex"
_FINISHES = {
    "box": Finish.BLACK,
    "can": Finish.SHINY,
    "bottle": Finish.CLEAR,
    "jar": Finish.CLEAR,
    "pouch": Finish.SHINY,
}


@dataclass(frozen=True)
class Product:
    code: str
    shape: str
    size: tuple[float, float, float]
    """Width, depth and height, in metres."""
    finish: Finish
    brand: str
    goods: str
    flavour: str
    amount: str
    palette: tuple[Color, Color, Color, Color]
    """The ground, the brand's colour, the flavour's colour, and the lid."""
    layout: int
    """Seeds all that a family shares."""
    artwork: int
    """Seeds the flavour's picture."""

    @property
    def name(self) -> str:
        return f"{self.brand} {self.flavour} {self.goods} {self.amount}"


def product(code: str) -> Product:
    code = parse_code(code)
    if code in (PAPER_TARGET, PAPER_DISTRACTOR):
        palette = (238, 226, 200), (190, 30, 36), (168, 104, 44), (190, 30, 36)
        jar = Product(
            code, "jar", (0.078, 0.078, 0.118), Finish.MATTE, "Belora", "spread", "biscuit", "400 g", palette, 5, 1
        )
        return jar if code == PAPER_TARGET else replace(jar, brand="Tormina", flavour="caramel", artwork=2)
    if len(code) == 13 and code.startswith(_FAMILY_PREFIX):
        return _member(code, int(code[2:10]), int(code[10]), int(code[11]))
    return replace(_member(code, int(code) % 2**61 + 10**8, 0, 0), finish=Finish.MATTE)


def catalogue(count: int) -> list[Product]:
    """The paper's two jars, then families of flavours and pack sizes. A longer list begins with the shorter one."""
    return [product(code) for code in itertools.islice(_codes(), count)]


def _codes() -> Iterator[str]:
    yield from (PAPER_TARGET, PAPER_DISTRACTOR)
    for family in itertools.count():
        # The first families are single items, so that a short list has every shape.
        members = ["00"] if family < 5 else (["00", "10"], ["00", "01"], ["00", "10", "20", "01"], ["00"])[family % 4]
        yield from (with_check_digit(f"{_FAMILY_PREFIX}{family:08d}{member}") for member in members)


def _member(code: str, family: int, flavour: int, pack: int) -> Product:
    shared, own = random.Random(f"family {family}"), random.Random(f"flavour {family} {flavour}")
    shape = list(_GOODS)[family % len(_GOODS)] if family < 10**8 else shared.choice(list(_GOODS))
    width, depth, height = (shared.uniform(*span) / 1000 for span in _SIZES[shape])
    depth = width if shape in ("can", "jar") else min(depth, width)
    scale = min(_SCALES[pack], _TALLEST / height, _WIDEST / width)
    finish = _FINISHES[shape] if family % 6 == 4 and family > 5 else Finish.MATTE
    brand = "".join(shared.sample(_SYLLABLES.split(), shared.choice((2, 2, 3)))).capitalize()
    goods = shared.choice(_GOODS[shape].split()).replace("-", " ")
    taste = shared.sample(list(_FLAVOURS), 10)[flavour]

    hue, pale, recoloured = family * 0.381966 % 1, shared.random() < 0.25, shared.random() < 0.5
    ground = _color(
        hue + 0.23 * flavour * recoloured,
        *((0.12, 0.95) if pale else (shared.uniform(0.6, 0.95), shared.uniform(0.5, 0.95))),
    )
    mark = _color(hue + shared.uniform(0.35, 0.65), shared.uniform(0.6, 1), shared.uniform(0.3, 0.9))
    lid = shared.choice((mark, (235, 235, 230), (200, 170, 70), ground))
    palette = (18, 18, 20) if finish == Finish.BLACK else ground, mark, _FLAVOURS[taste], lid
    amount = f"{max(1, round(width * depth * height * scale**3 * 6e4)) * 10} {'ml' if shape == 'bottle' else 'g'}"
    size = width * scale, depth * scale, height * scale
    return Product(code, shape, size, finish, brand, goods, taste, amount, palette, family, own.getrandbits(32))


def _color(hue: float, saturation: float, value: float) -> Color:
    """A colour that a press could print: mostly reds, yellows and blues, and no neon green or violet."""
    hue = float(np.interp(hue % 1, (0, 0.42, 0.58, 0.84, 0.92, 1), (0, 0.15, 0.45, 0.63, 0.9, 1)))
    value *= 1 - 0.3 * saturation * (0.2 < hue < 0.9)
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.94 * saturation, value))
    return red, green, blue
