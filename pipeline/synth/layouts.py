"""Where meshes lie in a scene: apart, touching, stacked, piled, in a bin or on shelves. The table is at z = 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from minimarket.pipeline.synth.draws import log_uniform, pick
from minimarket.pipeline.synth.meshes import Mesh, cuboid, joined, sheet, swept
from minimarket.pipeline.synth.raster import highest

_CELL = 0.004
"""Metres along a height map's pixel."""
_CELLS = 640
_MOST_OBJECTS = 70


@dataclass(frozen=True)
class Layout:
    objects: list[Mesh]
    furniture: list[Mesh]


class _Footprint:
    """A grounded mesh's underside and top, as height maps."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.size = mesh, 2 * mesh.bounds()[1] * (1, 1, 0.5)
        columns, rows = (2 * (self.size[:2] / _CELL / 2).astype(int) + 3).tolist()
        corners = mesh.vertices / (_CELL, _CELL, 1) + (columns // 2, rows // 2, 0)
        self.top = highest(corners, mesh.faces, (rows, columns))
        self.underside = -highest(corners * (1, 1, -1), mesh.faces, (rows, columns))


class _Heap:
    """Drops meshes straight down on to whatever is there."""

    def __init__(self) -> None:
        self.heights = np.zeros((_CELLS, _CELLS), np.float32)
        self.objects: list[Mesh] = []

    def rest(self, footprint: _Footprint, spot: np.ndarray) -> float:
        """The height at which it would come to rest."""
        return max(float((self._under(footprint, spot) - footprint.underside).max()), 0)

    def put(self, footprint: _Footprint, spot: np.ndarray, height: float) -> None:
        under = self._under(footprint, spot)
        np.maximum(under, footprint.top + height, out=under)
        self.objects.append(footprint.mesh.placed(shift=(*spot, height)))

    def _under(self, footprint: _Footprint, spot: np.ndarray) -> np.ndarray:
        rows, columns = footprint.top.shape
        left = min(max(round(spot[0] / _CELL) + (_CELLS - columns) // 2 + 1, 0), _CELLS - columns)
        top = min(max(round(spot[1] / _CELL) + (_CELLS - rows) // 2 + 1, 0), _CELLS - rows)
        return self.heights[top : top + rows, left : left + columns]


def _rotation(x: float = 0, y: float = 0, z: float = 0) -> np.ndarray:
    return cv2.Rodrigues(np.array([x, y, z], float))[0]


def _resting(rng: np.random.Generator, mesh: Mesh, lying: float) -> Mesh:
    """Upright, or with the chance `lying` on another side. What is too thin to stand always lies."""
    width, depth, height = 2 * mesh.bounds()[1] * (1, 1, 0.5)
    thin = depth < 0.035 and len(mesh.faces) > 12 and depth < 0.6 * width
    if not thin and (rng.random() > lying or (height < 0.5 * depth and rng.random() < 0.8)):
        return mesh
    quarter = pick(rng, (-1, 1)) * np.pi / 2
    turn = (
        _rotation(x=quarter)
        if thin
        else pick(rng, [_rotation(x=quarter)] * 4 + [_rotation(y=quarter), _rotation(np.pi)])
    )
    return mesh.placed(turn).grounded()


def _block(rng: np.random.Generator, draw: Callable[[], Mesh], first: Mesh) -> list[Mesh]:
    """Tight rows and layers of one shape, in one print or in several."""
    size = 2 * first.bounds()[1] * (1, 1, 0.5)
    counts = np.minimum([rng.integers(1, 5), rng.integers(1, 3), rng.integers(1, 4)], (0.32 / size).astype(int).clip(1))
    gap, untidy, mixed = rng.uniform(0, 0.004), log_uniform(rng, 0.0005, 0.005), rng.random() < 0.5
    copies = []
    for place in list(np.ndindex(*counts))[:12]:
        copy = joined([first], draw().texture) if mixed else first
        shift = (place - (counts - 1) * (0.5, 0.5, 0)) * (size + (gap, gap, 0)) + rng.normal(0, untidy, 3) * (0.4, 1, 0)
        copies.append(copy.placed(_rotation(z=rng.normal(0, 12 * untidy) + np.pi * rng.integers(2)), shift))
    return copies


def _slab(rng: np.random.Generator, size: Sequence[float], foot: Sequence[float], texture: np.ndarray) -> Mesh:
    x, y, z = np.multiply(size, log_uniform(rng, 1, 4))
    return joined(cuboid(size, [(0, 0, y, z), (0, 0, x, z), (0, 0, x, y)]), texture).placed(shift=foot)


def _bin(rng: np.random.Generator, half: np.ndarray, texture: np.ndarray) -> list[Mesh]:
    height, thick, (x, y) = rng.uniform(0.03, 0.18), rng.uniform(0.004, 0.015), half
    walls = [_slab(rng, (2 * x, 2 * y, 0.003), (0, 0, 0), texture)]
    for side in (-1, 1):
        walls.append(_slab(rng, (thick, 2 * y, height), (side * x, 0, 0), texture))
        walls.append(_slab(rng, (2 * x, thick, height), (0, side * y, 0), texture))
    return walls


def _surroundings(rng: np.random.Generator, reach: float, surface: Callable[[], np.ndarray]) -> list[Mesh]:
    """Cushions, cabinets, legs, poles and cables, around and behind the objects."""
    furniture = []
    for _ in range(rng.choice(7, p=(0.35, 0.15, 0.15, 0.1, 0.1, 0.08, 0.07))):
        angle, kind = rng.uniform(-0.3, np.pi + 0.3), rng.random()
        if kind < 0.2:
            path = np.column_stack([np.linspace(-1, 1, 9) * rng.uniform(0.25, 0.5), rng.normal(0, 0.01, 9)])
            radii = rng.uniform(0.06, 0.25) * np.sin(np.linspace(0.1, np.pi - 0.1, 9)) ** 0.25
            cushion = swept(path, radii, rng.uniform(0.4, 1), rng.uniform(2, 5))
            piece, room = joined([sheet(cushion, (0, 0, 2, 2))], surface()), 0.1
        elif kind < 0.55:
            size = rng.uniform(0.4, 0.9), log_uniform(rng, 0.02, 0.5), rng.uniform(0.7, 1.4)
            piece, room = _slab(rng, size, (0, 0, -0.6), surface()), 0.3
        elif kind < 0.8:
            path = np.column_stack([rng.normal(0, 0.05, 4).cumsum(), np.linspace(-0.7, 0.8, 4)])
            pole = swept(path, log_uniform(rng, 0.006, 0.05), 1, rng.uniform(2, 6))
            piece, room = joined([sheet(pole, (0, 0, 1, 2))], surface()), 0.1
        else:
            turns = rng.normal(0, 0.35, 24).cumsum()
            path = 0.04 * np.column_stack([np.cos(turns), np.sin(turns)]).cumsum(axis=0)
            cable = joined([sheet(swept(path, rng.uniform(0.0015, 0.004)), (0, 0, 0.1, 0.1))], surface())
            piece, room = cable.placed(_rotation(x=np.pi / 2)).grounded(), -0.5 * reach
        spot = (reach * rng.uniform(1, 2.5) + room) * np.array([np.cos(angle), np.sin(angle), 0])
        furniture.append(piece.placed(_rotation(z=angle + rng.normal(np.pi / 2, 0.4)), spot))
    return furniture


def table_layout(
    rng: np.random.Generator, draw: Callable[[], Mesh], surface: Callable[[], np.ndarray], reach: np.ndarray
) -> Layout:
    """`reach` is how far the camera sees along x and y. `draw` gives an object, and `surface` a texture."""
    heap, furniture = _Heap(), _surroundings(rng, float(reach[0]), surface)
    piled, lying = rng.random() < 0.3, rng.uniform(0.1, 0.8)
    stacking, touching = (rng.uniform(0.1, most) * (rng.random() < 0.6) for most in (0.5, 0.9))
    blocks = rng.uniform(0, 0.4) * (rng.random() < 0.4)
    spread = reach * (rng.uniform(0.3, 0.8) if piled else rng.uniform(0.5, 1.1))
    if rng.random() < (0.35 if piled else 0.06):
        furniture += _bin(rng, np.maximum(spread, 0.12) + 0.09, surface())
    count = int(np.clip(log_uniform(rng, 110, 400) * (1 + piled) * spread.prod(), 6, 30))
    spot, last = np.zeros(2), None
    for _ in range(count):
        if len(heap.objects) >= _MOST_OBJECTS - 12:
            break
        mesh, yaw = _resting(rng, draw(), 0.8 if piled else lying), rng.uniform(0, 2 * np.pi)
        if last and rng.random() < stacking:
            turn = last[1] + rng.normal(0, 0.1) if rng.random() < 0.5 else yaw
            footprint = _Footprint(mesh.placed(_rotation(z=turn)).grounded())
            above = spot + rng.normal(0, 0.12, 2) * last[0].size[:2]
            height = heap.rest(footprint, above)
            if footprint.size[:2].prod() < 2.5 * last[0].size[:2].prod() and height < 0.28:
                heap.put(footprint, above, height)
                continue
        copies = [
            copy.placed(_rotation(z=yaw)) for copy in (_block(rng, draw, mesh) if rng.random() < blocks else [mesh])
        ]
        whole = joined(copies, mesh.texture)
        footprint = _Footprint(whole.grounded())
        spots = rng.uniform(-1, 1, (4 if piled else 8, 2)) * spread
        heights = [heap.rest(footprint, each) for each in spots]
        height, free = min(heights), spots[np.argmin(heights)]
        if height > 0.002 and len(copies) == 1 and (piled or rng.random() < 0.2):
            footprint, height = _leaning(rng, heap, footprint, free)
        elif height > 0.002:
            continue
        elif last and rng.random() < touching:
            step = (spot - free) / (np.linalg.norm(spot - free) + 1e-9)
            for stride in (0.08, 0.08, 0.04, 0.04, 0.02, 0.01, 0.005, 0.003):
                free = free + stride * step * (heap.rest(footprint, free + stride * step) < 0.002)
        heap.put(footprint, free, height)
        if len(copies) > 1:
            shift = heap.objects.pop().vertices[0] - whole.vertices[0]
            heap.objects += [copy.placed(shift=shift) for copy in copies]
        spot, last = free, (footprint, yaw)
    return Layout(heap.objects, furniture)


def _leaning(rng: np.random.Generator, heap: _Heap, level: _Footprint, spot: np.ndarray) -> tuple[_Footprint, float]:
    """Of a few tilts, the one in which its centre comes lowest, and the height at which it then rests."""
    tilts = [_Footprint(level.mesh.placed(_rotation(*rng.normal(0, 0.4, 2))).grounded()) for _ in range(3)]
    rests = [(footprint, heap.rest(footprint, spot)) for footprint in (level, *tilts)]
    return min(rests, key=lambda rest: rest[1] + rest[0].size[2] / 2)


def shelf_layout(
    rng: np.random.Generator, draw: Callable[[], Mesh], surface: Callable[[], np.ndarray], reach: float
) -> Layout:
    """Boards with rows of touching copies, some stacked and some with more behind."""
    board, edge, deep = surface(), surface(), rng.uniform(0.2, 0.4)
    furniture = [_slab(rng, (3, 0.01, 3), (0, deep, -1.5), surface())] if rng.random() < 0.85 else []
    for _ in range(rng.choice(3)):
        furniture.append(_slab(rng, (0.02, deep, 3), (rng.uniform(-1.3, 1.3) * reach, deep / 2, -1.5), board))
    objects: list[Mesh] = []
    level, sparse = -reach * rng.uniform(0.7, 1.4), rng.random() < 0.3
    while level < reach:
        thick, tallest, x = rng.uniform(0.012, 0.04), 0.08, -reach * rng.uniform(1, 1.3)
        furniture.append(_slab(rng, (3, deep, thick), (0, deep / 2, level - thick), board))
        furniture.append(_slab(rng, (3, 0.004, thick), (0, -0.002, level - thick), edge))
        while x < 1.15 * reach:
            # Shelves hold packs more often than tools, and packs have the simpler meshes.
            mesh = _resting(rng, min(draw(), draw(), key=lambda each: len(each.faces) * rng.random()), 0.1)
            mesh = mesh.placed(_rotation(z=np.pi / 2)) if rng.random() < 0.2 else mesh
            width, depth, height = 2 * mesh.bounds()[1] * (1, 1, 0.5)
            gap, untidy = log_uniform(rng, 0.0005, 0.015), log_uniform(rng, 0.01, 0.25)
            layers = int(rng.integers(1, 4)) if height < 0.11 and rng.random() < 0.5 else 1
            ranks, front, spun = (
                int(rng.integers(1, 3)),
                rng.uniform(0, 0.04),
                abs(width - depth) < 0.002 < len(mesh.faces) - 12,
            )
            spun = spun and rng.random() < 0.5
            for _ in range(rng.integers(1, 3 if sparse else 6)):
                back = front + abs(rng.normal(0, 0.05 * untidy))
                for rank, layer in np.ndindex(ranks, layers):
                    foot = x + width / 2, back + (rank + 0.5) * (depth + 0.003), level + layer * height
                    if x < 1.15 * reach and len(objects) < _MOST_OBJECTS:
                        objects.append(mesh.placed(_rotation(z=rng.normal(0, 3 if spun else untidy)), foot))
                x += width + gap
            x += rng.uniform(0, 0.12 if sparse else 0.015)
            tallest = max(tallest, layers * height)
        level += tallest + thick + rng.uniform(0.02, 0.1)
    return Layout(objects, furniture)
