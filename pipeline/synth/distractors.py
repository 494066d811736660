"""Products that are not in the catalogue: made-up ones, and those that borrow an item's shape or colours."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from minimarket.core.camera import Pinhole, look_at
from minimarket.core.frame import Frame
from minimarket.pipeline.synth.cutouts import Sprite, cut_out
from minimarket.pipeline.synth.draws import log_uniform
from minimarket.pipeline.synth.meshes import Mesh
from minimarket.pipeline.synth.raster import SurfaceBuffer
from minimarket.pipeline.synth.shapes import made_up_mesh
from minimarket.pipeline.synth.textures import packaging, photo_part

Photos = Sequence[np.ndarray]
_PIXELS = 120


def made_up(rng: np.random.Generator, photos: Photos) -> Sprite:
    """A pack, cup, bowl, fruit, tool or toy, from any side."""
    return photographed(rng, made_up_mesh(rng, packaging(rng, photos, 160, 160)))


def photographed(rng: np.random.Generator, mesh: Mesh) -> Sprite:
    while True:
        low, high = mesh.bounds()
        elevation, turn = np.radians(rng.uniform(3, 80)), rng.uniform(0, 2 * np.pi)
        toward = np.array([np.cos(elevation) * np.cos(turn), np.cos(elevation) * np.sin(turn), np.sin(elevation)])
        pose = look_at((low + high) / 2 + 0.8 * toward, (low + high) / 2)
        focal, side = 0.8 * _PIXELS / float((high - low).max()), 2 * _PIXELS
        lens, to_camera = Pinhole(side, side, focal, focal, side / 2, side / 2), np.linalg.inv(pose)
        seen = SurfaceBuffer(lens, np.full((side, side), 9.0))
        seen.draw(mesh.placed(to_camera[:3, :3], to_camera[:3, 3]), 1)
        frame = Frame(seen.albedo.astype(np.uint8), (seen.index > 0) / seen.nearness, lens)
        if sprite := cut_out(frame, seen.index > 0, pose):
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
