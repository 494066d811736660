"""The built-in items: a product's shape, dressed in its print."""

import random
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from minimarket.rig.sim import prints
from minimarket.rig.sim.products import Product, product
from minimarket.rig.sim.things import Color, Finish, Thing, box_sides, joined, sheet

_Area = tuple[float, float, float, float]
_Profile = Sequence[tuple[float, float]]
"""Radius and height, in shares of the item's, from the top down."""

_GUTTER = 16
_METAL = (188, 190, 194)
_ROUND_MARGIN = 0.14


def built_in(code: str) -> Thing:
    """The grocery that a code stands for."""
    return build(product(code))


@lru_cache(maxsize=16)
def build(item: Product) -> Thing:
    atlas = _Atlas()
    makers = {"box": _box, "pouch": _pouch, "can": _can, "jar": _jar, "bottle": _bottle}
    return joined(makers[item.shape](item, atlas), atlas.texture, item.name)


class _Atlas:
    """One texture with room for four panels, and white for the unprinted parts."""

    def __init__(self) -> None:
        self._cell, self._used = prints.PANEL + 2 * _GUTTER, 0
        self.texture = np.full((2 * self._cell + 2 * _GUTTER, 2 * self._cell, 3), 255, np.uint8)
        self.blank: _Area = (0.5, 0.995, 0.5, 0.995)

    def add(self, panel: Image.Image) -> _Area:
        top, left = (self._cell * place for place in divmod(self._used, 2))
        self._used += 1
        # The gutter repeats the panel's edge, so that no neighbour bleeds in when the texture shrinks.
        padded = np.pad(np.asarray(panel), ((_GUTTER,) * 2, (_GUTTER,) * 2, (0, 0)), mode="edge")
        self.texture[top : top + padded.shape[0], left : left + padded.shape[1]] = padded
        (height, width), left, top = self.texture.shape[:2], left + _GUTTER, top + _GUTTER
        return left / width, top / height, (left + panel.width) / width, (top + panel.height) / height

    def faces(self, item: Product, aspect: float, margin: float = 0.0) -> list[_Area]:
        return [self.add(side(item, aspect, margin)) for side in (prints.front, prints.back)]


def _box(item: Product, atlas: _Atlas) -> list[Thing]:
    width, depth, height = item.size
    side, top = atlas.add(prints.edge(item, depth / height)), atlas.add(prints.edge(item, width / depth))
    areas = [*atlas.faces(item, width / height), side, side, top, top]
    return [sheet(grid, area, finish=item.finish) for grid, area in zip(box_sides(*item.size), areas, strict=True)]


def _pouch(item: Product, atlas: _Atlas) -> list[Thing]:
    width, depth, height = item.size
    across, up = np.meshgrid(np.linspace(-1, 1, 25), np.linspace(1, 0, 29))
    fullness = np.sqrt(1 - across**2) * np.clip((0.93 - up) / 0.6, 0, 1) ** 0.7 * np.minimum(1, 0.75 + 2 * up)
    phase = random.Random(item.layout).uniform(0, 6)
    creases = 1 + 0.07 * np.sin(7 * across + 9 * up + phase) * np.sin(11 * up - 3 * across)
    half = np.stack([across * width / 2 * (0.9 + 0.1 * up), -depth / 2 * fullness * creases - 3e-4, up * height], -1)
    halves = half, half * (-1, -1, 1)
    areas = atlas.faces(item, width / height, 0.04)
    base = sheet(np.stack([halves[0][-1], halves[1][-1, ::-1]]), atlas.blank, item.palette[0], item.finish)
    return [*(sheet(grid, area, finish=item.finish) for grid, area in zip(halves, areas, strict=True)), base]


def _can(item: Product, atlas: _Atlas) -> list[Thing]:
    lid = [(0, 0.98), (0.5, 0.98), (0.55, 0.972), (0.6, 0.98), (0.92, 0.98), (0.95, 1), (1, 1), (1, 0.96)]
    return [
        _turned(item, lid, atlas.blank, _METAL, item.finish),
        *_label(item, atlas, 0.96, 0.03, item.finish),
        _turned(item, [(1, 0.03), (1, 0.005), (0.96, 0), (0, 0)], atlas.blank, _METAL, item.finish),
    ]


def _jar(item: Product, atlas: _Atlas) -> list[Thing]:
    lid = random.Random(item.layout).uniform(0.8, 0.95)
    across, up = np.meshgrid(np.linspace(-1, 1, 25), np.linspace(1, -1, 25))
    disc = np.stack([across * np.sqrt(1 - up**2 / 2), up * np.sqrt(1 - across**2 / 2), np.ones_like(up)], axis=-1)
    left, top, right, bottom = atlas.add(prints.edge(item, 1))
    contents, label_top = item.palette[2], 0.5 if item.finish == Finish.CLEAR else 0.72
    return [
        sheet(disc * item.size * (0.4 * lid, 0.4 * lid, 1), (left, top, right, bottom)),
        _turned(
            item,
            [(0.79 * lid, 1), (0.97 * lid, 1), (lid, 0.985), (lid, 0.87), (0.7, 0.87)],
            atlas.blank,
            item.palette[3],
        ),
        _turned(
            item,
            [(0.75, 0.87), (0.78, 0.84), (0.95, 0.8), (1, 0.75), (1, label_top)],
            atlas.blank,
            contents,
            item.finish,
        ),
        *_label(item, atlas, label_top, 0.1, Finish.MATTE),
        _turned(item, [(1, 0.1), (1, 0.04), (0.9, 0), (0, 0)], atlas.blank, contents, item.finish),
    ]


def _bottle(item: Product, atlas: _Atlas) -> list[Thing]:
    family = random.Random(item.layout)
    neck, shoulder = family.uniform(0.3, 0.5), family.uniform(0.58, 0.74)
    slope = [(neck + (1 - neck) * np.sin(t * np.pi / 2) ** 2, 0.9 - (0.9 - shoulder) * t) for t in np.linspace(0, 1, 9)]
    clear = item.finish == Finish.CLEAR
    body = (205, 228, 236) if clear else family.choice((item.palette[0], item.palette[2], (236, 236, 230)))
    top, bottom = (0.5, 0.24) if clear else (shoulder - 0.03, 0.08)
    cap = [(0, 1), (neck, 1), (neck + 0.05, 0.99), (neck + 0.05, 0.9), (neck, 0.9)]
    return [
        _turned(item, cap, atlas.blank, item.palette[3]),
        _turned(item, [*slope, (1, top)], atlas.blank, body, item.finish),
        *_label(item, atlas, top, bottom, Finish.MATTE),
        _turned(item, [(1, bottom), (1, 0.025), (0.88, 0), (0, 0)], atlas.blank, body, item.finish),
    ]


def _label(item: Product, atlas: _Atlas, top: float, bottom: float, finish: Finish) -> list[Thing]:
    width, depth, height = item.size
    areas = atlas.faces(item, min(np.pi * (width + depth) / 4 / (height * (top - bottom)), 3), _ROUND_MARGIN)
    return [
        _turned(item, [(1, top), (1, bottom)], area, finish=finish, arc=arc)
        for area, arc in zip(areas, ((180, 360), (0, 180)), strict=True)
    ]


def _turned(
    item: Product,
    profile: _Profile,
    area: _Area,
    color: Color = (255, 255, 255),
    finish: Finish = Finish.MATTE,
    arc: tuple[int, int] = (0, 360),
) -> Thing:
    angles = np.radians(np.arange(arc[0], arc[1] + 1, 7.5))
    radii, heights = np.array(profile).T[:, :, None]
    radii = np.maximum(radii, 1e-3) / 2
    grid = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    return sheet(grid * item.size, area, color, finish)
