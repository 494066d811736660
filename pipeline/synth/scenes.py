"""Scenes as a camera sees them, composed from sprites: tables, piles, stacks, shelves and close-ups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.frame import Frame
from minimarket.pipeline.synth import distractors, textures
from minimarket.pipeline.synth.compositor import Canvas
from minimarket.pipeline.synth.cutouts import Sprite
from minimarket.pipeline.synth.draws import blotches, log_uniform, pick
from minimarket.pipeline.synth.seeded import make
from minimarket.pipeline.synth.sensor_noise import film

_ENDLESS = (-99.0, 99.0, -99.0, 99.0)


@dataclass(frozen=True)
class Props:
    """What scenes are made of, besides the items."""

    photos: Sequence[np.ndarray]
    surfaces: Sequence[np.ndarray]
    workplace: Sequence[np.ndarray]
    strangers: Sequence[Sprite]

    def surface(self, rng: np.random.Generator) -> np.ndarray:
        if self.workplace and rng.random() < 0.4:
            return textures.photo_part(rng, self.workplace, 256, 256)
        return pick(rng, self.surfaces)

    def stranger(self, rng: np.random.Generator) -> Sprite:
        return pick(rng, self.strangers)


def make_props(
    count: int, seed: tuple[int, ...], workplace: Sequence[np.ndarray] = (), deadline: float = np.inf
) -> Props:
    """`count` surfaces, and as many made-up products as there is time for."""
    photos = textures.stock_photos()
    surfaces = make(lambda rng, _: textures.surface(rng, photos), count, (*seed, 0))
    products = make(lambda rng, _: distractors.made_up(rng, photos), count, (*seed, 1), deadline, at_least=8)
    return Props(photos, surfaces, workplace, products)


class Stage:
    """A camera that looks down at a surface's origin from `distance`, and the canvas it draws on."""

    def __init__(self, rng: np.random.Generator, side: int, scale: float, distance: float, elevation: float) -> None:
        self.rng, self.side, self.distance, self.elevation = rng, side, distance, elevation
        self.reach = side / scale / 2
        """Metres from the middle of the picture to its edge."""
        focal = scale * distance
        self.canvas = Canvas(rng, Pinhole(side, side, focal, focal, side / 2, side / 2))
        self.roll = rng.normal(0, 5) if rng.random() < 0.85 else rng.uniform(0, 360)
        sin, cos, turn = np.sin(elevation), np.cos(elevation), np.radians(self.roll)
        rolled = np.array([[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]])
        self.right, self.away, self.up = np.array([[1, 0, 0], [0, -sin, cos], [0, -cos, -sin]]) @ rolled
        self.origin = np.array([0, 0, distance]) - self.up * 0.04

    def flat(self, texture: np.ndarray, origin: np.ndarray, bounds: tuple[float, ...], upright: bool) -> None:
        turn = self.rng.uniform(-0.8, 0.8) if upright else self.rng.uniform(0, 2 * np.pi)
        along = np.cos(turn) * self.right + np.sin(turn) * self.away
        self.canvas.plane(texture, origin, np.array([along, self.up if upright else np.cross(self.up, along)]), bounds)

    def backdrop(self, props: Props) -> None:
        """Far clutter."""
        rng, canvas = self.rng, self.canvas
        canvas.color[:] = textures.photo_part(rng, props.workplace or props.photos, self.side, self.side)
        lumps = blotches(rng, self.side, self.side, log_uniform(rng, 15, 90))
        canvas.depth[:] = (self.distance + 0.5) * rng.uniform(1.1, 2.2) * (1 + 0.08 * np.round(lumps) + 0.02 * lumps)

    def room(self, props: Props) -> None:
        """A backdrop, a table that may end, and perhaps a wall and other furniture."""
        rng = self.rng
        self.backdrop(props)
        if rng.random() < 0.5:
            self.flat(props.surface(rng), self.origin - self.up * rng.uniform(0.4, 0.9), _ENDLESS, False)
        edges = self.reach * rng.uniform(0.7, 3.5, 4) * (-1, 1, -1, 1)
        self.flat(props.surface(rng), self.origin, tuple(edges), False)
        if rng.random() < 0.2:  # A mat or a sheet of paper.
            edges = self.reach * rng.uniform(0.3, 1.2, 4) * (-1, 1, -1, 1)
            self.flat(props.surface(rng), self.origin + self.up * 0.002, tuple(edges), False)
        for _ in range(rng.choice(3, p=(0.5, 0.35, 0.15))):
            foot = self.origin + self.away * self.reach * rng.uniform(0.7, 2)
            sides = (-rng.uniform(0.15, 1.5), rng.uniform(0.15, 1.5), -1, rng.uniform(0.05, 1))
            self.flat(props.surface(rng), foot, sides, True)

    def pixel(self, point: np.ndarray) -> np.ndarray:
        return self.canvas.lens.project(point)

    def stand(self, sprite: Sprite, foot: np.ndarray, lying: bool, rise: float = 0.35) -> None:
        """Unless it lies, its middle is above `foot` by `rise` of its height."""
        rng = self.rng
        roll = rng.uniform(0, 360) if lying else self.roll + rng.normal(0, 3)
        distance = max(float(foot[2]) - 0.03, 0.25)
        patch = self.canvas.patch(sprite, distance, roll)
        height, width = patch.alpha.shape
        lift = np.array([np.sin(np.radians(self.roll)), np.cos(np.radians(self.roll))]) * rise * height
        x, y = self.pixel(foot) - (0 if lying else lift) - (width / 2, height / 2)
        # The top of a thing seen from above is higher than any part of it that shows.
        hidden = rng.uniform(0, 0.07) * np.sin(self.elevation) ** 4 * (rng.random() < 0.6)
        self.canvas.stamp(patch, x, y, float(foot[2]) + 0.02 - 2 * hidden)

    def stack(self, sprite: Sprite, lying: bool) -> None:
        """Put it on the last thing that was drawn, or now and then in it or against it."""
        rng, canvas = self.rng, self.canvas
        below = canvas.owner == canvas.things
        if not canvas.things or np.count_nonzero(below) < 60:
            return
        points = canvas.lens.rays()[below] * canvas.depth[below, None]
        heights = points @ self.up
        top = points[heights > np.percentile(heights, 95) - 0.01].mean(axis=0)
        foot = top + (pick(rng, points) - top) * (rng.uniform(0, 0.25) if rng.random() < 0.7 else rng.random())
        self.stand(sprite, foot + lying * rng.uniform(0, 0.03) * self.up, lying, rng.uniform(0.3, 0.48))


def scene(
    rng: np.random.Generator, items: Sequence[Sequence[Sprite]], props: Props, side: int
) -> tuple[Frame, np.ndarray]:
    """A square frame, and the thing that each pixel belongs to, numbered from 1."""
    frame, canvas = staged(rng, items, props, side)
    return frame, canvas.owner


def staged(
    rng: np.random.Generator,
    items: Sequence[Sequence[Sprite]],
    props: Props,
    side: int,
    zoom: float = 1,
    faithful: bool = False,
) -> tuple[Frame, Canvas]:
    """A `scene` with its canvas, which says what each thing is. `zoom` multiplies the camera's resolution."""
    scale, distance = zoom * float(np.clip(500 * np.exp(rng.normal(0, 0.27)), 240, 950)), log_uniform(rng, 0.4, 1.4)
    distance = max(distance, 0.9 * side / scale)
    if rng.random() < 0.24:
        stage = Stage(rng, side, scale, distance, np.radians(rng.uniform(0, 25)))
        arrange = _shelf
    else:
        stage = Stage(rng, side, scale, distance, np.radians(min(rng.triangular(8, 35, 100), 89)))
        arrange = _table
    stage.canvas.faithful = faithful
    arrange(stage, items, props)
    return film(stage.canvas, distance), stage.canvas


def close_up(rng: np.random.Generator, sprite: Sprite, props: Props) -> tuple[Frame, np.ndarray]:
    """One thing at a camera's own resolution, perhaps partly hidden, and its visible pixels."""
    size = float(np.hypot(*sprite.relief.shape)) / sprite.scale
    scale = float(np.clip(log_uniform(rng, 380, 1500), 32 / size, 190 / size))
    side, distance = int(size * scale) + 12, max(log_uniform(rng, 600, 1100) / scale, 0.3 + size)
    while True:
        stage = Stage(rng, side, scale, distance, rng.uniform(0.3, 1.4))
        canvas = stage.canvas
        stage.flat(props.surface(rng), stage.origin, _ENDLESS, False)
        patch = canvas.patch(sprite, distance, rng.uniform(0, 360) if rng.random() < 0.6 else rng.normal(0, 10))
        height, width = patch.alpha.shape
        away, axis = np.zeros(2), rng.integers(2)
        if rng.random() < 0.2:  # Partly out of the picture.
            away[axis] = rng.choice((-1, 1)) * (side / 2 + rng.uniform(-0.4, 0.25) * (width, height)[axis])
        nearer = canvas.stamp(patch, (side - width) / 2 + away[0], (side - height) / 2 + away[1], distance)
        canvas.depth += distance - max(nearer, 0.22)  # Its size is only true at the distance that it was drawn for.
        for _ in range(rng.choice(3, p=(0.4, 0.42, 0.18))):
            other = props.stranger(rng)
            other = replace(other, scale=max(other.relief.shape) / (size * rng.uniform(0.5, 1.3)))
            cover = canvas.patch(other, distance, rng.uniform(0, 360))
            turn = rng.uniform(0, 2 * np.pi)
            x, y = side / 2 + rng.uniform(0.2, 0.7) * np.array([np.cos(turn) * width, np.sin(turn) * height])
            canvas.stamp(cover, x - cover.alpha.shape[1] / 2, y - cover.alpha.shape[0] / 2, distance - 0.07)
        mask = canvas.owner == 1
        if np.count_nonzero(mask) >= 0.22 * np.count_nonzero(patch.alpha > 0.5):
            return film(canvas, distance), mask


def _drawn(stage: Stage, items: Sequence[Sequence[Sprite]], props: Props, elevation: float | None) -> Sprite:
    """An item or a stranger, seen from about `elevation`."""
    rng = stage.rng
    known = rng.random() < min(0.65, 0.15 * len(items))
    views = pick(rng, items) if known else props.strangers
    choices = [views[index] for index in rng.integers(len(views), size=1 if elevation is None else 6)]
    sprite = min(choices, key=lambda view: abs((view.elevation or 0) - (elevation or 0)))
    if known and stage.canvas.faithful:
        return sprite
    sprite = sprite.mirrored() if rng.random() < 0.3 else sprite
    sprite = distractors.stickered(rng, sprite, props.photos) if rng.random() < 0.1 else sprite
    if known and (change := rng.random()) < 0.35:
        other = distractors.repainted(rng, sprite, props.photos) if change < 0.2 else distractors.recolored(rng, sprite)
        sprite = replace(other or sprite, scale=sprite.scale * log_uniform(rng, 0.75, 1.3))
    return sprite


def _table(stage: Stage, items: Sequence[Sequence[Sprite]], props: Props) -> None:
    rng = stage.rng
    stage.room(props)
    pile, stacking = rng.random() < 0.3, rng.uniform(0.2, 0.6) * (rng.random() < 0.55)
    count = int(np.clip(rng.uniform(5, 14) * (1 - stacking / 2) * (stage.reach / 0.22) ** 1.3, 1, 22))
    spread = stage.reach * rng.uniform(0.5, 1.1) * np.array([1, min(1 / np.sin(stage.elevation), 1.8)])
    spots: list[np.ndarray] = []
    for spot in rng.uniform(-1, 1, (4 * count, 2)) * spread:
        if len(spots) < count and all(np.linalg.norm(spot - other) > (0.025 if pile else 0.07) for other in spots):
            spots.append(spot)
    placed: list[tuple[float, Sprite, np.ndarray, bool]] = []
    for across, back in spots:
        lying = rng.random() < (0.7 if pile else 0.25)
        again = placed and rng.random() < 0.1
        sprite = placed[-1][1] if again else _drawn(stage, items, props, None if lying else stage.elevation)
        # In a pile, the large things tend to be underneath.
        order = -back - pile * (sprite.breadth + rng.normal(0, 0.04))
        placed.append((order, sprite, stage.origin + across * stage.right + back * stage.away, lying))
    for _, sprite, foot, lying in sorted(placed, key=lambda thing: thing[0]):
        if foot[2] > 0.25:
            stage.stand(sprite, foot, lying)
            for _ in range(min(rng.geometric(1 - stacking) - 1, 2)):
                lying = rng.random() < 0.3
                above = _drawn(stage, items, props, None if lying else stage.elevation)
                if above.breadth < 1.4 * sprite.breadth:
                    stage.stack(above, lying)


def _shelf(stage: Stage, items: Sequence[Sequence[Sprite]], props: Props) -> None:
    """Boards with rows of touching copies on them, some with more copies behind."""
    rng, canvas = stage.rng, stage.canvas
    stage.room(props)
    board, edge = props.surface(rng), props.surface(rng)
    wall = np.array([stage.right, stage.up])
    canvas.depth[:] = 9
    canvas.plane(props.surface(rng), stage.origin + 0.25 * stage.away, wall, _ENDLESS)
    height = -stage.reach * rng.uniform(0.7, 1.5)
    while height < stage.reach * 1.1:
        front = stage.origin + height * stage.up - 0.05 * stage.away
        canvas.plane(board, front, np.array([stage.right, stage.away]), (-9, 9, 0, 0.3))
        canvas.plane(edge, front, wall, (-9, 9, -rng.uniform(0.015, 0.035), 0))
        copies, across, tallest = [], -stage.reach * rng.uniform(1, 1.4), 0.08
        while across < 1.2 * stage.reach:
            sprite = _drawn(stage, items, props, max(stage.elevation - height / stage.distance, 0))
            tall, wide = (np.array(sprite.relief.shape) - 4).clip(2) / sprite.scale
            tallest, gap = (
                max(tallest, tall),
                rng.uniform(-0.003, 0.004) if rng.random() < 0.6 else rng.uniform(0, 0.02),
            )
            ranks = (0.0,) if rng.random() < 0.6 else (0.0, rng.uniform(0.05, 0.1))
            wide *= rng.uniform(0.85, 1)  # A view that shows a box's side is wider than the room the box takes.
            for _ in range(rng.integers(1, 7)):
                copies += [(back + abs(rng.normal(0, 0.006)), across + wide / 2, tall, sprite) for back in ranks]
                across += max(wide + gap, 0.02)
            across += rng.uniform(0, 0.02)
        for back, across, tall, sprite in sorted(copies, key=lambda copy: -copy[0] - 0.2 * abs(copy[1])):
            middle = front + across * stage.right + (0.02 + back) * stage.away + tall / 2 * stage.up
            if middle[2] > 0.25 and abs(across) < 1.4 * stage.reach:
                patch = canvas.patch(sprite, middle[2], stage.roll + rng.normal(0, 0.7), stretch=0.012)
                x, y = stage.pixel(middle) - np.array(patch.alpha.shape[::-1]) / 2
                canvas.stamp(patch, x, y, middle[2], rest=True)
        height += tallest + rng.uniform(0.04, 0.12)
