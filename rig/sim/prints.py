"""The artwork on a made-up grocery. Everything is placed in shares of its panel, so pack sizes have one print."""

import math
import random
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from minimarket.rig.sim.products import Product
from minimarket.rig.sim.things import Color

PANEL = 512
"""Pixels along a panel's longer side."""

_Area = tuple[float, float, float, float]
_PAPER, _INK, _LEAF = (246, 244, 238), (24, 22, 26), (52, 138, 58)
_CLAIMS = ("NEW", "100%", "BIO", "No.1", "FRESH", "LIGHT", "EXTRA")
_NUTRIENTS = ("Energy", "Fat", "Sugars", "Fibre", "Protein", "Salt")


class _Panel:
    def __init__(self, product: Product, aspect: float, margin: float = 0.0) -> None:
        """`margin` keeps the design off the left and right, where a round label curves out of sight."""
        self.product, self._margin = product, margin
        self.ground, self.mark, self.accent, _ = product.palette
        size = (PANEL, PANEL / aspect) if aspect > 1 else (PANEL * aspect, PANEL)
        self.image = Image.new("RGB", (max(8, round(size[0])), max(8, round(size[1]))), self.ground)
        self.pen = ImageDraw.Draw(self.image)
        self.family = random.Random(f"layout {product.layout}")
        self._slant, self._weight = self.family.choice((0, 0, 0.25)), self.family.choice((1, 2, 3))
        self._capitals, self._badge = self.family.random() < 0.5, self.family.randrange(4)
        self._pattern()

    def pixels(self, area: _Area) -> tuple[int, int, int, int]:
        left, right = (self.image.width * (self._margin + (1 - 2 * self._margin) * x) for x in area[::2])
        return round(left), round(area[1] * self.image.height), round(right), round(area[3] * self.image.height)

    def write(self, text: str, area: _Area, color: Color, bold: bool = True) -> None:
        left, top, right, bottom = self.pixels(area)
        letters = _lettering(text, self._weight if bold else 0, self._slant if bold else 0)
        height = max(1, min(bottom - top, round(1.8 * (right - left) * letters.height / letters.width)))
        width = max(1, min(right - left, round(1.2 * height * letters.width / letters.height)))
        corner = (left + right - width) // 2, (top + bottom - height) // 2
        self.image.paste(color, corner, letters.resize((width, height), Image.Resampling.BILINEAR))

    def logo(self, area: _Area) -> None:
        left, top, right, bottom = box = self.pixels(area)
        if self._badge == 0:
            self.pen.ellipse(box, self.mark, _PAPER, 4)
        elif self._badge == 1:
            self.pen.rounded_rectangle(box, (bottom - top) // 4, self.mark, _PAPER, 3)
        elif self._badge == 2:
            notch, middle = (right - left) // 12, (top + bottom) // 2
            ribbon = [(left, top), (right, top), (right - notch, middle), (right, bottom), (left, bottom)]
            self.pen.polygon([*ribbon, (left + notch, middle)], self.mark)
        else:
            self.pen.rectangle(box, _PAPER, self.mark, 5)
        x, y = 0.13 * (area[2] - area[0]), 0.22 * (area[3] - area[1])
        brand = self.product.brand.upper() if self._capitals else self.product.brand
        ink = self.mark if self._badge == 3 else _readable_on(self.mark)
        self.write(brand, (area[0] + x, area[1] + y, area[2] - x, area[3] - y), ink)

    def picture(self, area: _Area) -> None:
        """A heap of the flavour: fruit, slices, biscuits or flowers."""
        own = random.Random(f"artwork {self.product.artwork}")
        left, top, right, bottom = self.pixels(area)
        reach, kind, petals = min(right - left, bottom - top) / 2, self.product.artwork % 4, own.randint(5, 9)
        self.pen.ellipse((left, top, right, bottom), _mixed(self.accent, own.choice((_PAPER, _PAPER, _INK)), 0.75))
        for _ in range(own.randint(3, 7)):
            r = reach * own.uniform(0.3, 0.55)
            x, y = own.uniform(left + r, right - r), own.uniform(top + r, bottom - r)
            body = _mixed(self.accent, own.choice((_PAPER, _INK)), own.uniform(0, 0.3))
            dark, light = _mixed(body, _INK, 0.45), _mixed(body, _PAPER, 0.6)
            around = [(math.cos(2 * math.pi * k / petals), math.sin(2 * math.pi * k / petals)) for k in range(petals)]
            if kind == 0:
                for dx, dy in around:
                    self.pen.circle((x + 0.65 * r * dx, y + 0.65 * r * dy), 0.35 * r, body, dark)
                self.pen.circle((x, y), 0.35 * r, light)
            elif kind == 1:
                self.pen.regular_polygon((x, y, max(r, 1)), 4, own.uniform(0, 90), body, dark, 3)
                for dx, dy in around:
                    self.pen.circle((x + 0.42 * r * dx, y + 0.42 * r * dy), 0.06 * r, dark)
            elif kind == 2:
                self.pen.ellipse((x, y - 1.3 * r, x + r, y - 0.7 * r), _LEAF)
                for share in np.linspace(0, 0.85, 8):
                    self.pen.circle(
                        (x - 0.35 * r * share, y - 0.35 * r * share), r * (1 - share), _mixed(dark, light, share)
                    )
            else:
                self.pen.circle((x, y), r, light, body, max(2, round(r / 6)))
                for dx, dy in around:
                    self.pen.line((x, y, x + 0.9 * r * dx, y + 0.9 * r * dy), body, 3)

    def table(self, area: _Area) -> None:
        self.pen.rectangle(self.pixels(area), _PAPER, _INK, 2)
        rows = np.linspace(area[1], area[3], len(_NUTRIENTS) + 1)
        for nutrient, top, bottom in zip(_NUTRIENTS, rows, rows[1:], strict=False):
            inset = 0.2 * (bottom - top)
            line = f"{nutrient}   {self.family.randint(1, 60)} g"
            self.write(line, (area[0] + 0.03, top + inset, area[2] - 0.03, bottom - inset), _INK, bold=False)
            self.pen.line(self.pixels((area[0], bottom, area[2], bottom)), _INK)

    def barcode(self) -> None:
        import zxingcpp

        kinds = {8: zxingcpp.BarcodeFormat.EAN8, 13: zxingcpp.BarcodeFormat.EAN13, 14: zxingcpp.BarcodeFormat.ITF}
        code = zxingcpp.create_barcode(self.product.code, kinds[len(self.product.code)])
        bars = Image.fromarray(np.array(zxingcpp.write_barcode_to_image(code, scale=2, add_hrt=True)))
        bars = bars.crop((0, max(0, bars.height - 80), bars.width, bars.height))
        if bars.width > self.image.width:
            bars = bars.transpose(Image.Transpose.ROTATE_90)
        self.image.paste(bars, ((self.image.width - bars.width) // 2, self.image.height - bars.height - 10))

    def _pattern(self) -> None:
        width, height = self.image.size
        style, count, phase = self.family.randrange(7), self.family.randint(4, 9), self.family.uniform(0, 6)
        tone = _mixed(self.ground, self.family.choice((_PAPER, _INK, self.mark, self.accent)), 0.4)
        if sum(self.ground) < 70:
            return
        if style == 0:
            for row in range(height):
                self.pen.line((0, row, width, row), _mixed(self.ground, tone, 1.6 * row / height))
        elif style == 1:
            for k in range(-count, count):
                x = k * width / count
                self.pen.line((x, height * 1.1, x + width, -height * 0.1), tone, max(2, width // (3 * count)))
        elif style == 2:
            for k in range(2 * count):
                self.pen.pieslice(
                    (-width, -height, 2 * width, 2 * height), 180 * k / count, 180 * (k + 0.5) / count, tone
                )
        elif style == 3:
            for row, column in np.ndindex(count + 1, count + 1):
                self.pen.circle(((column + row % 2 / 2) * width / count, row * height / count), width / count / 5, tone)
        elif style == 4:
            wave = [
                (width * t, height * (0.6 + 0.08 * math.sin(phase + 2 * math.pi * t))) for t in np.linspace(0, 1, 24)
            ]
            self.pen.polygon([*wave, (width, height), (0, height)], _mixed(self.ground, self.accent, 0.8))
        elif style == 5:
            self.pen.rectangle((0, 0, width, height * 0.1), self.mark)
            self.pen.rectangle((0, height * 0.82, width, height), self.accent)


def front(product: Product, aspect: float, margin: float) -> Image.Image:
    panel = _Panel(product, aspect, margin)
    shift, low = panel.family.uniform(-0.12, 0.12), panel.family.random() < 0.35
    panel.picture((0.16 + shift, 0.29, 0.84 + shift, 0.7) if low else (0.16 + shift, 0.54, 0.84 + shift, 0.92))
    panel.logo((0.06, 0.04, 0.94, 0.27))
    top = 0.7 if low else 0.29
    panel.write(product.goods.title(), (0.08, top, 0.92, top + 0.12), _readable_on(panel.ground))
    panel.pen.rounded_rectangle(panel.pixels((0.14, top + 0.125, 0.86, top + 0.225)), 8, panel.accent)
    panel.write(product.flavour.upper(), (0.2, top + 0.14, 0.8, top + 0.21), _readable_on(panel.accent))
    panel.write(product.amount, (0.66, 0.93, 0.98, 0.985), _readable_on(panel.ground), bold=False)
    if panel.family.random() < 0.6:
        panel.pen.ellipse(panel.pixels((0.0, 0.53, 0.26, 0.66)), (250, 214, 40))
        panel.write(panel.family.choice(_CLAIMS), (0.03, 0.565, 0.23, 0.625), _INK)
    return panel.image


def back(product: Product, aspect: float, margin: float) -> Image.Image:
    panel = _Panel(product, aspect, margin)
    panel.logo((0.2, 0.03, 0.8, 0.17))
    panel.table((0.05, 0.21, 0.55, 0.58))
    panel.picture((0.58, 0.24, 0.98, 0.55))
    panel.barcode()
    return panel.image


def edge(product: Product, aspect: float) -> Image.Image:
    """A side or a top, lettered along its length."""
    panel = _Panel(product, max(aspect, 1 / aspect))
    if 0.7 < aspect < 1.4:
        panel.logo((0.14, 0.28, 0.86, 0.56))
        panel.write(product.flavour.upper(), (0.25, 0.6, 0.75, 0.72), _readable_on(panel.ground))
    else:
        panel.logo((0.04, 0.15, 0.44, 0.85))
        panel.write(product.flavour.title(), (0.47, 0.28, 0.76, 0.72), _readable_on(panel.ground))
        panel.picture((0.78, 0.15, 0.98, 0.85))
    return panel.image if aspect >= 1 else panel.image.transpose(Image.Transpose.ROTATE_90)


@lru_cache(maxsize=512)
def _lettering(text: str, weight: int, slant: float) -> Image.Image:
    font = _font()
    letters = Image.new("L", (round(font.getlength(text)) + 60, 90))
    ImageDraw.Draw(letters).text((30, 8), text, 255, font, stroke_width=weight)
    if slant:
        letters = letters.transform(
            letters.size, Image.Transform.AFFINE, (1, slant, 0, 0, 1, 0), Image.Resampling.BILINEAR
        )
    return letters.crop(letters.getbbox())


@lru_cache(maxsize=1)
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(56)


def _readable_on(ground: Color) -> Color:
    return _INK if np.dot(ground, (0.3, 0.59, 0.11)) > 140 else _PAPER


def _mixed(first: Color, second: Color, share: float) -> Color:
    red, green, blue = (min(255, max(0, round(a + (b - a) * share))) for a, b in zip(first, second, strict=True))
    return red, green, blue
