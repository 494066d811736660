"""Products that are not in the catalogue: made-up ones, and those that borrow an item's shape or colours."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from minimarket.core.camera import Pinhole, look_at, moved
from minimarket.core.imaging import resized
from minimarket.core.reproject import seen_through
from minimarket.pipeline.synth.cutouts import Sprite, cut_out
from minimarket.pipeline.synth.draws import blotches, log_uniform
from minimarket.pipeline.synth.textures import bold_color, packaging, photo_part

Photos = Sequence[np.ndarray]
_Surface = tuple[np.ndarray, np.ndarray]
_PIXELS = 120


def made_up(rng: np.random.Generator, photos: Photos) -> Sprite:
    """A box, or something turned: a can, jar, bottle, cup, bowl, pouch or fruit."""
    while True:
        surfaces = _box(rng, photos) if rng.random() < 0.38 else _turned(rng, photos)
        points = np.concatenate([grid.reshape(-1, 3) for grid, _ in surfaces]).astype(np.float32)
        colors = np.concatenate([paint.reshape(-1, 3) for _, paint in surfaces])
        low, high = points[::7].min(axis=0), points[::7].max(axis=0)
        elevation, turn = np.radians(rng.uniform(3, 80)), rng.uniform(0, 2 * np.pi)
        toward = np.array([np.cos(elevation) * np.cos(turn), np.cos(elevation) * np.sin(turn), np.sin(elevation)])
        pose = look_at((low + high) / 2 + 0.8 * toward, (low + high) / 2)
        focal, side = 0.8 * _PIXELS / float((high - low).max()), 2 * _PIXELS
        lens = Pinhole(side, side, focal, focal, side / 2, side / 2)
        frame = seen_through(moved(points, np.linalg.inv(pose)), colors, lens)[0]
        if sprite := cut_out(frame, frame.depth > 0, pose):
            return _rounded(rng, sprite)


def repainted(rng: np.random.Generator, sprite: Sprite, photos: Photos) -> Sprite:
    """The same shape with another product's print."""
    height, width = sprite.relief.shape
    own = sprite.rgba[sprite.rgba[..., 3] > 0][::5, :3]
    plain = _share_like(own, np.median(own, axis=0)) > 0.7
    paint = packaging(rng, photos, width, height)
    # A plain item in its own colour, whatever is stuck on it, is still that item.
    while plain and _share_like(paint[::4, ::4].reshape(-1, 3), np.median(own, axis=0)) > 0.35:
        paint = packaging(rng, photos, width, height)
    if not plain and rng.random() < 0.4 and paint.std(axis=(0, 1)).max() > 35:  # A rival in similar colours.
        paint[np.abs(paint - np.median(paint[::4, ::4], axis=(0, 1))).sum(axis=2) < 50] = own[rng.integers(len(own))]
    return _rounded(rng, replace(sprite, rgba=np.dstack([paint, sprite.rgba[..., 3]])))


def _share_like(colors: np.ndarray, color: np.ndarray) -> float:
    """The share of `colors` that could be `color` in another light."""
    ratios = np.log((colors + 40.0) / (color + 40.0))
    return float(((np.ptp(ratios, axis=1) < 0.45) & (np.abs(ratios.mean(axis=1)) < 0.6)).mean())


def stickered(rng: np.random.Generator, sprite: Sprite, photos: Photos) -> Sprite:
    """Still the same item, as shops have it: with a price label, an offer, or a new lid or band."""
    height, width = sprite.relief.shape
    band = rng.random() < 0.3
    wide = width if band else max(4, int(width * rng.uniform(0.2, 0.55)))
    tall = max(4, int(height * rng.uniform(0.12, 0.28 if band else 0.4)))
    label = packaging(rng, photos, wide, tall)
    if not band and rng.random() < 0.6:
        ground = np.abs(label - np.median(label, axis=(0, 1))).sum(axis=2) < 50
        label = np.maximum(label, ground[..., None] * np.uint8(225))
    left, top = (int(max(room, 0) * rng.beta(2, 2)) for room in (width - wide, height - tall))
    rgba = sprite.rgba.copy()
    top = 0 if band and rng.random() < 0.6 else top
    rgba[top : top + tall, left : left + wide, :3] = label[:height, :width]
    return replace(sprite, rgba=rgba)


def recolored(rng: np.random.Generator, sprite: Sprite) -> Sprite | None:
    """The same print in other colours, or None if the item is too grey for that to show."""
    hsv = cv2.cvtColor(np.ascontiguousarray(sprite.rgba[..., :3]), cv2.COLOR_RGB2HSV_FULL)
    if (hsv[..., 1] / 255 * hsv[..., 2])[sprite.rgba[..., 3] > 127].mean() < 45:
        return None
    hsv[..., 0] += np.uint8(rng.integers(36, 220))
    return replace(sprite, rgba=np.dstack([cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL), sprite.rgba[..., 3]]))


def imitating(rng: np.random.Generator, sprite: Sprite, model: Sprite) -> Sprite:
    """Its own shape and print, in the main colours of `model` and at about its size."""
    own, wanted = _main_colors(rng, sprite), _main_colors(rng, model)
    paint = sprite.rgba[..., :3].astype(np.float32)
    nearness = (np.square(paint[:, :, None] - own).sum(axis=3) + 200) ** -2
    paint += nearness @ (wanted - own) / nearness.sum(axis=2, keepdims=True)
    scale = sprite.scale * sprite.breadth / model.breadth * log_uniform(rng, 0.75, 1.4)
    return replace(sprite, rgba=np.dstack([paint.clip(0, 255).astype(np.uint8), sprite.rgba[..., 3]]), scale=scale)


def _main_colors(rng: np.random.Generator, sprite: Sprite) -> np.ndarray:
    """3×3, the commonest first."""
    colors = rng.choice(sprite.rgba[sprite.rgba[..., 3] > 0][:, :3], 400).astype(np.float32)
    cv2.setRNGSeed(int(rng.integers(2**31)))  # Each thread has its own.
    _, which, middles = cv2.kmeans(colors, 3, np.empty(0), (cv2.TERM_CRITERIA_MAX_ITER, 5, 0), 1, cv2.KMEANS_PP_CENTERS)
    return middles[np.argsort(-np.bincount(which.ravel(), minlength=3), kind="stable")]


def scenery(rng: np.random.Generator, sprite: Sprite, surface: np.ndarray, photos: Photos) -> Sprite:
    """The same shape, cut out of a surface or a photograph."""
    paint = photo_part(rng, photos if rng.random() < 0.6 else [surface], *sprite.relief.shape[::-1])
    return replace(sprite, rgba=np.dstack([paint, sprite.rgba[..., 3]]), scale=sprite.scale * log_uniform(rng, 0.6, 2))


def _rounded(rng: np.random.Generator, sprite: Sprite) -> Sprite:
    """Shade flat paint by the relief, as the rig's light shades a real item."""
    relief = cv2.GaussianBlur(sprite.relief, (0, 0), 1.2) * (sprite.scale / 8)
    across, down = cv2.Sobel(relief, -1, 1, 0), cv2.Sobel(relief, -1, 0, 1)
    facing = (1 + rng.normal(0, 0.4) * across - rng.uniform(0, 0.7) * down) / np.sqrt(1 + across**2 + down**2)
    shade = 0.95 + rng.uniform(0.15, 0.45) * (facing.clip(0, 1.2) - 1)
    rgba = sprite.rgba.copy()
    rgba[..., :3] = (rgba[..., :3] * shade[..., None]).clip(0, 255)
    return replace(sprite, rgba=rgba)


def _box(rng: np.random.Generator, photos: Photos) -> list[_Surface]:
    size = np.array([log_uniform(rng, 0.04, 0.22), log_uniform(rng, 0.02, 0.1), log_uniform(rng, 0.04, 0.26)])
    size = rng.permutation(size) if rng.random() < 0.3 else size
    counts = (size / size.max() * 1.5 * _PIXELS).astype(int) + 2
    sheet, faces = packaging(rng, photos, 256, 192), []
    for across, down, normal, side in ((0, 2, 1, 0), (0, 2, 1, 1), (1, 2, 0, 0), (1, 2, 0, 1), (0, 1, 2, 1)):
        grid = np.full((counts[down], counts[across], 3), side * size[normal])
        grid[..., across] = np.linspace(0, size[across], counts[across])
        grid[..., down] = np.linspace(size[down], 0, counts[down])[:, None]
        left = rng.integers(0, 128)
        part = sheet[:, 48:208] if normal == 1 else sheet[: 192 if normal == 0 else 70, left : left + 100]
        faces.append((grid, resized(part, counts[across], counts[down])))
    return faces


def _turned(rng: np.random.Generator, photos: Photos) -> list[_Surface]:
    radius, height = log_uniform(rng, 0.018, 0.06), log_uniform(rng, 0.035, 0.26)
    kind, flat, lid = rng.random(), 1.0, 0.0
    # An outline is radius and height, as shares, from the middle of the top outwards and then down.
    outline: list[tuple[float, float]] | np.ndarray
    if kind < 0.3:
        neck, lid = (1.0, 1.0) if rng.random() < 0.55 else (rng.uniform(0.7, 1.03), rng.uniform(0.78, 0.92))
        height = min(height, 5 * radius)
        outline = [(0, 0.98), (0.92 * neck, 0.98), (neck, 1), (neck, lid), (1, lid - 0.05), (1, 0)]
    elif kind < 0.58:
        neck, lid, shoulder = rng.uniform(0.25, 0.6), rng.uniform(0.82, 0.92), rng.uniform(0.5, 0.78)
        height, flat = float(np.clip(height, 3 * radius, 7 * radius)), min(1, rng.uniform(0.5, 1.5))
        waist = rng.uniform(0.8, 1.05)
        outline = [(0, 1), (neck, 1), (neck, lid - 0.03), (0.85, shoulder + 0.03), (1, shoulder - 0.06)]
        outline += [(waist, shoulder / 2), (1, 0.1), (0.95, 0)]
    elif kind < 0.78:
        cup = rng.random() < 0.55
        radius, foot = (rng.uniform(0.03, 0.05), rng.uniform(0.65, 1)) if cup else (rng.uniform(0.05, 0.11), 0.45)
        height, belly = radius * (rng.uniform(1.7, 3) if cup else rng.uniform(0.2, 1)), (1 + foot) / 2 + 0.1 * (not cup)
        outline = [(0, 0.08), (foot - 0.06, 0.08), (belly - 0.06, 0.5), (0.94, 1), (1, 1), (belly, 0.5), (foot, 0)]
    else:
        angles, power = np.linspace(0, np.pi, 24), rng.uniform(0.3, 1.1)
        outline = np.column_stack([np.abs(np.sin(angles)) ** power, (1 + np.cos(angles)) / 2])
        flat = 1.0 if rng.random() < 0.5 else rng.uniform(0.25, 0.7)
        radius, height = (radius, radius * rng.uniform(1.6, 3)) if flat == 1 else (1.5 * radius, height)
    path = np.array(outline) * (radius, height)
    lengths = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    density = 1.5 * _PIXELS / max(2 * radius, height)
    along = np.linspace(0, lengths[-1], int(lengths[-1] * density) + 2)
    turns = np.linspace(0, 2 * np.pi, int(2 * np.pi * radius * density) + 2)
    radii, heights = (np.interp(along, lengths, column)[:, None] for column in path.T)
    lumps = 1 + (kind >= 0.78) * rng.uniform(0, 0.05) * blotches(rng, len(turns), len(along), 50)
    grid = np.stack(
        np.broadcast_arrays(radii * np.cos(turns) * lumps, radii * np.sin(turns) * lumps * flat, heights), 2
    )
    half = packaging(rng, photos, 160, 160)
    if 0.58 <= kind < 0.9 and rng.random() < 0.7:
        half[:] = bold_color(rng)
    paint = resized(np.hstack([half, half]), len(turns), len(along))
    if lid:
        paint[heights[:, 0] >= min(lid, 0.975) * height] = (175, 172, 165) if lid == 1 else bold_color(rng)
    return [(grid, paint)]
