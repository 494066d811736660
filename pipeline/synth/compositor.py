"""A scene being composed: colour, depth and the owner of each pixel, drawn from far to near."""

from dataclasses import dataclass

import cv2
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.pipeline.synth.cutouts import Sprite
from minimarket.pipeline.synth.draws import blotches, log_uniform


@dataclass(frozen=True)
class Patch:
    """A sprite turned, scaled and lit for one place in a scene."""

    color: np.ndarray
    alpha: np.ndarray
    relief: np.ndarray
    depth_share: float
    sprite: Sprite
    from_sprite: np.ndarray
    """2×3, from the sprite's pixels to the patch's."""


class Canvas:
    def __init__(self, rng: np.random.Generator, lens: Pinhole) -> None:
        self.rng, self.lens = rng, lens
        shape = (lens.height, lens.width)
        self.color: np.ndarray = np.zeros((*shape, 3), np.float32)
        self.depth = np.full(shape, 9.0, np.float32)
        self.owner = np.zeros(shape, np.uint8)
        self.no_depth = np.zeros(shape, bool)
        self.things = 0
        self.stamped: list[tuple[Patch, int, int]] = []
        """Each thing's patch, left and top, in the order of their numbers."""
        self.faithful = False
        """Whether items must look as they are: not stretched, mirrored or repainted."""
        self.light = np.array([rng.normal(0, 0.6), rng.normal(-0.6, 0.5), -1.0])
        """Towards the lamp, in the camera's frame."""
        self.light /= np.linalg.norm(self.light)
        self.hardness = rng.uniform(0.1, 0.65)

    def plane(self, texture: np.ndarray, origin: np.ndarray, axes: np.ndarray, bounds: tuple[float, ...]) -> None:
        """A flat surface through `origin`, spanned by the two rows of `axes`. `bounds` is from, to, from, to."""
        metres = log_uniform(self.rng, 0.25, 1.2)
        lens = self.lens
        from_pixels = np.linalg.inv(lens.matrix @ np.column_stack([*axes, origin])).astype(np.float32)
        columns, rows = np.arange(lens.width, dtype=np.float32), np.arange(lens.height, dtype=np.float32)[:, None]
        across, down, nearness = (a * columns + (b * rows + c) for a, b, c in from_pixels)
        depth = 1 / np.maximum(nearness, 1e-3)
        across, down = across * depth, down * depth
        shown = (depth < self.depth) & (across > bounds[0]) & (across < bounds[1])
        shown &= (down > bounds[2]) & (down < bounds[3])
        if not shown.any():
            return
        shift, zoom = self.rng.uniform(0, 256, 2).tolist(), len(texture) / metres
        maps = [(place * zoom + start).clip(-2000, 2000) for place, start in zip((across, down), shift, strict=True)]
        paint = cv2.remap(texture, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        alpha = cv2.GaussianBlur(shown.astype(np.float32), (3, 3), 0.5)
        self.color = cv2.blendLinear(paint.astype(np.float32), self.color, alpha, 1 - alpha)
        self.depth[shown], self.owner[shown], self.no_depth[shown] = depth[shown], 0, False

    def patch(
        self, sprite: Sprite, distance: float, roll: float, stretch: float = 0.05, ray: np.ndarray | None = None
    ) -> Patch:
        """`sprite` as it looks from `distance`, turned by `roll` degrees and stretched, as by another angle.

        Given its `ray`, it is also drawn out as things are towards a picture's edge.
        """
        rng, scale, stretch = self.rng, self.lens.fx / distance, 0 if self.faithful else stretch
        if scale < 0.7 * sprite.scale:
            sprite = sprite.shrunk(scale * 1.1)
        linear = cv2.getRotationMatrix2D((0, 0), roll, scale / sprite.scale)[:, :2]
        linear = linear @ (np.eye(2) + rng.normal(0, stretch, (2, 2)) * [[0.7, 0.6], [0.6, 0.7]])
        if ray is not None:
            length = np.linalg.norm(ray)
            linear = length * (np.eye(2) + np.outer(ray[:2], ray[:2]) / (1 + length)) @ linear
        solid = cv2.findNonZero(sprite.rgba[..., 3] // 64)
        hull = cv2.convexHull(solid).reshape(-1, 2) if solid is not None else np.zeros((1, 2))
        corners = hull @ linear.T
        size = tuple(int(side) + 5 for side in np.ptp(corners, axis=0))
        matrix = np.column_stack([linear, 2 - corners.min(axis=0)])
        rgba = cv2.warpAffine(sprite.rgba, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.warpAffine(sprite.rgba[..., 3], matrix, size) * np.float32(1 / 255)
        relief = cv2.warpAffine(sprite.relief, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        return Patch(self.lit(rgba, relief, scale), alpha, relief, sprite.depth_share, sprite, matrix)

    def stamp(self, patch: Patch, left: float, top: float, distance: float, rest: bool = False) -> float:
        """Draw a thing in front of what is there, and return its distance.

        It is brought nearer as needed or, if `rest`, keeps its `distance` however that cuts it.
        """
        x, y = round(left), round(top)
        x0, y0 = max(x, 0), max(y, 0)
        x1, y1 = min(x + patch.alpha.shape[1], self.lens.width), min(y + patch.alpha.shape[0], self.lens.height)
        if x1 <= x0 or y1 <= y0 or self.things == 255:
            return distance
        there, own = np.s_[y0:y1, x0:x1], np.s_[y0 - y : y1 - y, x0 - x : x1 - x]
        solid = patch.alpha[own] > 0.5
        if not solid.any():
            return distance
        # Relief is along the line of sight, and depth along the camera's axis.
        rays = self.lens.rays()[there]
        middle = rays[len(rays) // 2, rays.shape[1] // 2]
        relief = patch.relief[own] - distance * ((rays[..., :2] - middle[:2]) @ middle[:2])
        if not rest:
            room = (self.depth[there] - relief)[solid]
            distance = min(distance, float(np.partition(room, len(room) // 30)[len(room) // 30]))
            if self.faithful:  # Draw it again, as large as it would be there.
                roll = float(np.degrees(np.arctan2(patch.from_sprite[0, 1], patch.from_sprite[0, 0])))
                near = self.patch(patch.sprite, distance := max(distance, 0.3), roll, ray=middle)
                down, across = np.subtract(patch.alpha.shape, near.alpha.shape) / 2
                return self.stamp(near, left + across, top + down, distance, rest=True)
        depth = np.minimum(relief + max(distance, 0.22), self.depth[there] - 0.0005)
        self._shadow(patch, x, y, distance)
        alpha = patch.alpha[own]
        self.color[there] = cv2.blendLinear(patch.color[own], self.color[there], alpha, 1 - alpha)
        self.things += 1
        self.stamped.append((patch, x, y))
        self.depth[there][solid], self.owner[there][solid] = depth[solid], self.things
        lost = 1 - patch.depth_share if patch.depth_share < 0.8 else (self.rng.random() < 0.12) * self.rng.random() ** 2
        noise = blotches(self.rng, x1 - x0, y1 - y0, 0.025 * self.lens.fx / max(distance, 0.22))
        self.no_depth[there][solid] = (noise < 4 * lost - 2)[solid] & (lost > 0)
        return distance

    def lit(self, rgba: np.ndarray, relief: np.ndarray, scale: float) -> np.ndarray:
        rng = self.rng
        smooth = cv2.GaussianBlur(relief, (0, 0), max(0.7, 0.002 * scale)) * (scale / 8)
        across, down = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
        length = np.sqrt(1 + across**2 + down**2)

        def facing(direction: np.ndarray) -> np.ndarray:
            a, b, c = (direction / np.linalg.norm(direction)).tolist()
            return np.maximum((a * across + b * down - c) / length, 0)

        shade = (1 + self.hardness * (facing(self.light) - 0.7)) * log_uniform(rng, 0.7, 1.25)
        shade *= 1 + 0.06 * blotches(rng, relief.shape[1], len(relief), 0.06 * scale)
        # Print fades, and differs from batch to batch.
        grey = np.full((3, 3), 1 / 3)
        tint = (grey + (np.eye(3) - grey) * rng.uniform(0.82, 1.15)) * rng.normal(1, 0.025, (3, 1))
        color = cv2.transform(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB).astype(np.float32), tint)
        color *= shade[..., None]
        if rng.random() < 0.6:
            halfway = self.light + rng.normal(0, 0.25, 3) + (0, 0, -1)
            sharpness = log_uniform(rng, 8, 150)
            gleam = facing(halfway) ** sharpness * (rng.uniform(0.1, 1) * min(1, sharpness / 60))
            gleam *= min(1, 0.1 / (float(gleam.mean()) + 1e-6))
            color += gleam[..., None] * (270 - color)
        if rng.random() < 0.3:  # Bare metal is dark on the rig, and elsewhere as bright as whatever it mirrors.
            grey = np.exp(-cv2.cvtColor(rgba[..., :3], cv2.COLOR_RGB2HSV)[..., 1] / np.float32(60))
            mirrored = facing(rng.normal(0, 0.5, 3) + (0, -0.8, -0.7)) ** 4 * grey * rng.uniform(0.3, 1.6)
            color *= 1 + mirrored[..., None] * (1 - color / 255).clip(0, 1)
        return color

    def _shadow(self, patch: Patch, x: int, y: int, distance: float) -> None:
        """Darken what lies just behind a thing: all round it, and further on the side away from the lamp."""
        scale = self.lens.fx / max(distance, 0.22)
        reach = 0.035 * scale * self.hardness / 0.4
        size = (self.lens.width // 2, self.lens.height // 2)
        shade = np.zeros(size[::-1], np.float32)
        for shift, blur, dark in ((0.1, 0.005, 0.45), (1, self.rng.uniform(0.001, 0.012), 0.9 * self.hardness)):
            dx, dy = -self.light[:2] * reach * shift
            placed = cv2.warpAffine(patch.alpha, np.array([[0.5, 0, (x + dx) / 2], [0, 0.5, (y + dy) / 2]]), size)
            shade += dark * cv2.GaussianBlur(placed, (0, 0), max(0.5, blur * scale / 2))
        shade = cv2.resize(np.minimum(shade, 0.75), (self.lens.width, self.lens.height))
        shade *= ((distance + 0.2 - self.depth) * 8).clip(0, 1)
        self.color *= cv2.cvtColor(1 - shade, cv2.COLOR_GRAY2RGB)
