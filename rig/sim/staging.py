"""Where things stand in a simulated scene, and where the camera does."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from minimarket.core.camera import look_at, moved, spin
from minimarket.rig.sim.things import Thing, box_sides, joined, sheet

_GAP = 0.001
_BOARD = 0.025
_ON_ITS_BACK = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Placed:
    thing: Thing
    place: np.ndarray
    code: str | None = None
    """None for furniture."""


Stock = Sequence[tuple[str, Thing]]


def table_top(stock: Stock, field: float, random: np.random.Generator) -> tuple[list[Placed], np.ndarray]:
    """One copy of each entry, standing or lying, none inside another; and the pose of a camera that sees them.

    `field` is the picture's width at one metre.
    """
    placed: list[Placed] = []
    footprints: list[tuple[tuple[float, float], tuple[float, float], float]] = []
    spread = 0.05
    for code, thing in stock:
        lying = random.random() < 0.3
        rest = _ON_ITS_BACK @ spin(random.choice((0, 0, 180))) if lying else np.eye(4)
        corners = moved(thing.vertices, rest)
        low, high = corners.min(axis=0), corners.max(axis=0)
        rest[:3, 3] = -np.array([*(low + high)[:2] / 2, low[2]])
        while True:
            (x, y), yaw = random.uniform(-spread, spread, 2) * (1, 0.7), random.uniform(0, 360)
            footprint = (
                (1000 * x, 1000 * y),
                (1000 * float(high[0] - low[0]) + 4, 1000 * float(high[1] - low[1]) + 4),
                yaw,
            )
            if all(cv2.rotatedRectangleIntersection(footprint, other)[0] == cv2.INTERSECT_NONE for other in footprints):
                break
            spread *= 1.02
        footprints.append(footprint)
        placed.append(Placed(thing, _at(x, y, 0) @ spin(yaw) @ rest, code))

    distance = max(0.55, (2 * spread + 0.3) / field) * random.uniform(1, 1.3)
    around, up = np.radians([random.uniform(-120, -60), random.uniform(25, 65)])
    eye = distance * np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    width, depth = 2 * spread + random.uniform(0.5, 1.2, 2)
    placed.append(_slab((width, depth, 0.04), _at(0, 0, -0.04) @ spin(random.uniform(-20, 20)), random))
    placed.append(_slab((12, 12, 0.1), _at(0, 0, -0.85), random))
    placed.append(_slab((12, 0.1, 4), _at(0, depth / 2 + random.uniform(0.3, 0.8), -0.8), random))
    return placed, _held(eye, np.array([0, 0, 0.07]), random)


def shelf(stock: Stock, field: float, random: np.random.Generator) -> tuple[list[Placed], np.ndarray]:
    """Shelves filled, in the order of `stock` from the middle one, with rows of touching copies."""
    distance = random.uniform(0.9, 1.2)
    width = max(min(0.85 * distance * field, 1.2), 1.05 * max(thing.size[0] for _, thing in stock))
    clearance = max(thing.size[2] for _, thing in stock) + random.uniform(0.03, 0.08)
    depth, pitch = max(thing.size[1] for _, thing in stock) + 0.1, clearance + _BOARD
    tiers = 3 if pitch > 0.25 else 5
    placed, turn = [], 0
    for tier in sorted(range(-(tiers // 2), tiers // 2 + 1), key=abs):
        x, floor = -width / 2, tier * pitch
        while x + stock[turn % len(stock)][1].size[0] <= width / 2:
            (code, thing), turn = stock[turn % len(stock)], turn + 1
            across, deep, _ = thing.size
            for _ in range(random.integers(2, 5)):
                if x + across > width / 2:
                    break
                yaw, front = random.normal(0, 2.5), random.uniform(0.005, 0.02)
                room = across + deep * abs(np.sin(np.radians(yaw))) + _GAP
                placed.append(Placed(thing, _at(x + room / 2, front + deep / 2, floor) @ spin(yaw), code))
                x += room
    board = _slab((width + 0.06, depth, _BOARD), np.eye(4), random).thing
    placed += [Placed(board, _at(0, depth / 2, tier * pitch - _BOARD)) for tier in range(-(tiers // 2), tiers // 2 + 2)]
    placed.append(_slab((12, 0.1, 8), _at(0, depth + 0.05, -4), random))
    eye = np.array([random.uniform(-0.25, 0.25), -distance, clearance / 2 + random.uniform(-0.05, 0.25)])
    return placed, _held(eye, np.array([0, 0, clearance / 2]), random)


def _at(x: float, y: float, z: float) -> np.ndarray:
    place = np.eye(4)
    place[:3, 3] = x, y, z
    return place


def _held(eye: np.ndarray, target: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return look_at(eye, target + random.normal(0, 0.012, 3)) @ spin(random.normal(0, 3))


def _slab(size: tuple[float, float, float], place: np.ndarray, random: np.random.Generator) -> Placed:
    """A piece of furniture in wood, checked cloth, stone or paint."""
    kind, color = random.integers(4), random.uniform(70, 220) * random.uniform(0.8, 1.1, 3)
    if kind == 0:
        pattern, color = random.normal(0, 0.07, (96, 3)), np.array([190, 140, 90]) * random.uniform(0.5, 1.2)
    elif kind == 1:
        stripes = np.arange(128) // random.choice((4, 8, 16)) % 2
        pattern, color = 0.16 * (stripes[:, None] + stripes) - 0.2, random.uniform(60, 220, 3)
    else:
        pattern = random.normal(0, 0.07, (128, 128)) if kind == 2 else random.normal(0, 0.01, (8, 8))
    texture = ((1 + cv2.resize(pattern, (256, 256)))[..., None] * color).clip(0, 255).astype(np.uint8)
    sides = []
    for grid in box_sides(*size):
        across, down = np.linalg.norm(grid[0, 1] - grid[0, 0]), np.linalg.norm(grid[1, 0] - grid[0, 0])
        sides.append(sheet(grid, (0, 0, float(across) / 0.6, float(down) / 0.6)))
    return Placed(joined(sides, texture), place)
