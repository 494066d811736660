"""Samples: a chunk of the target among chunks of aliens, each turned at random and placed clear of the others."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import checksum
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.groups import BY_GEOMETRY, held_out
from minimarket.pipeline.hdf5 import MAX_SAMPLE_POINTS
from minimarket.pipeline.sources import EMPTY, Source

GAP = 0.005
"""The least distance between two objects' bounding boxes."""

_ROOM = 0.25
"""Centres lie this far to each side of the origin, and this far above it."""

_Box = tuple[float, float, float, float, float, float]
"""A centre and three half sides."""


@dataclass(frozen=True, slots=True)
class Placed:
    """One object of a sample."""

    slot: int
    item: int
    """Its place in `Composer.sources`."""
    row: int
    points: np.ndarray
    colors: np.ndarray


class Composer:
    """Sample `index` depends on the seed and on nothing that was drawn before it."""

    def __init__(
        self,
        sources: Sequence[Source],
        target: str,
        aliens: int,
        negatives: float,
        seed: int,
        where: object,
        progress: Progress = silent,
    ) -> None:
        self.sources, self.aliens, self.negatives, self.seed = sources, aliens, negatives, seed
        self.names = {source.key: source.name for source in sources}
        self.target = list(self.names).index(choose_item(target, self.names, where))
        self.size = sources[0].size
        if not 0 <= aliens < MAX_SAMPLE_POINTS // self.size:
            raise MinimarketError(f"--aliens is {aliens:,}. Give from 0 to {MAX_SAMPLE_POINTS // self.size - 1:,}.")
        if not 0 <= negatives <= 100:
            raise MinimarketError(f"--negatives is {negatives:g}. Give a percentage from 0 to 100.")
        if negatives and not aliens:
            raise MinimarketError("With --aliens 0, a sample without the target is empty. Give --negatives 0 too.")
        if aliens and len(sources) < 2:
            raise MinimarketError(f"{where}: holds only the target. Add other items, to serve as aliens.")

        # Both are indexed by whether the sample is for validation, and the first then by item.
        self._rows: tuple[list[np.ndarray], list[np.ndarray]] = [], []
        for done, source in enumerate(sources, 1):
            if not len(real := np.flatnonzero(source.groups != EMPTY)):
                raise MinimarketError(f"{where}: item {source.key} has no points. Capture it again, or move it away.")
            held = held_out(source.groups[real], seed)
            self._rows[False].append(real[~held])
            self._rows[True].append(real[held])
            if source.grouping == BY_GEOMETRY:
                progress("Grouping views", done, len(sources))
        self._others = [
            [item for item, rows in enumerate(side) if len(rows) and item != self.target] for side in self._rows
        ]

    @property
    def can_validate(self) -> bool:
        """Whether the target and some alien each have a group to spare."""
        return len(self._rows[True][self.target]) > 0 and (bool(self._others[True]) or not self.aliens)

    @property
    def grouping(self) -> str:
        return " or ".join(sorted({source.grouping for source in self.sources}, reverse=True))

    @property
    def simulated(self) -> bool | None:
        flags = {source.simulated for source in self.sources}
        return True if True in flags else None if None in flags else False

    def fingerprint(self) -> str:
        return checksum(repr([(source.key, source.fingerprint()) for source in self.sources]).encode())

    def sample(self, index: int, validation: bool) -> list[Placed]:
        rng = random.Random((self.seed << 65) + 2 * index + validation)
        # Negatives are spread evenly, so that any stretch of samples has the asked share.
        negative = int((index + 1) * self.negatives + 50) // 100 > int(index * self.negatives + 50) // 100
        items = [] if negative else [self.target]
        items += [rng.choice(self._others[validation]) for _ in range(rng.randint(int(negative), self.aliens))]
        boxes: list[_Box] = []
        objects = []
        for slot, item in zip(rng.sample(range(self.aliens + 1), len(items)), items, strict=True):
            rows = self._rows[validation][item]
            row = int(rows[rng.randrange(len(rows))])
            points, colors = self.sources[item].draw(row, rng.random())
            if len(points):
                objects.append((slot, item, row, _rotation(rng) @ points.T, colors))
        # If the target were always placed first, it would be the one that crowding never pushes outwards.
        objects.sort(key=lambda each: each[0])
        return [Placed(slot, item, row, _place(xyz, boxes, rng).T, colors) for slot, item, row, xyz, colors in objects]


def _rotation(rng: random.Random) -> np.ndarray:
    """A turn of 0 to 180° about some axis, every orientation being as likely as any other."""
    spin, bearing, c = math.tau * rng.random(), math.tau * rng.random(), 2 * rng.random() - 1
    s, ca, sa, cb, sb = math.sqrt(1 - c * c), math.cos(bearing), math.sin(bearing), math.cos(spin), math.sin(spin)
    rows = (
        (ca * c * cb - sa * sb, -ca * c * sb - sa * cb, ca * s),
        (sa * c * cb + ca * sb, ca * cb - sa * c * sb, sa * s),
        (-s * cb, s * sb, c),
    )
    return np.array(rows, np.float32)


def _place(xyz: np.ndarray, boxes: list[_Box], rng: random.Random) -> np.ndarray:
    """Move 3×N points to where their bounding box is clear of `boxes`, and add it to them."""
    (x0, y0, z0), (x1, y1, z1) = np.minimum.reduce(xyz, 1).tolist(), np.maximum.reduce(xyz, 1).tolist()
    hx, hy, hz = (x1 - x0 + GAP) / 2, (y1 - y0 + GAP) / 2, (z1 - z0 + GAP) / 2
    if not math.isfinite(hx + hy + hz):
        raise MinimarketError("A chunk has points that are not numbers. Make the chunks with `minimarket chunk`.")
    room = _ROOM
    while True:
        x, y, z = (2 * rng.random() - 1) * room, (2 * rng.random() - 1) * room, rng.random() * room
        if all(abs(x - a) > hx + u or abs(y - b) > hy + v or abs(z - c) > hz + w for a, b, c, u, v, w in boxes):
            break
        room *= 1.02  # The room grows until there is space, however large the objects are.
    boxes.append((x, y, z, hx, hy, hz))
    xyz += np.array((x - (x0 + x1) / 2, y - (y0 + y1) / 2, z - (z0 + z1) / 2), xyz.dtype)[:, None]
    return xyz
