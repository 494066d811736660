"""Views as cut-outs with colour and relief, ready to be placed in a scene."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.core.imaging import filled, resized
from minimarket.dataset.item import Item
from minimarket.dataset.schema import View
from minimarket.dataset.view_frames import best_lit, view_frame
from minimarket.pipeline.synth.seeded import make

_LONGEST = 240


@dataclass(frozen=True)
class Sprite:
    """Both pictures are filled in beyond the outline, so that resampling brings in no backdrop."""

    rgba: np.ndarray
    relief: np.ndarray
    """Metres behind the median depth."""
    scale: float
    """Pixels to a metre."""
    elevation: float | None = None
    """How far above the table the camera was, in radians. If known, the sprite is upright."""
    depth_share: float = 1.0
    """How much of it gave depth."""
    item: str | None = None
    """The key of the item that it shows; None for a stranger."""
    projection: np.ndarray | None = None
    """3×4, from the table's frame to the sprite as captured, whose edges are at 0 and 1."""

    @property
    def breadth(self) -> float:
        """The root of its picture's area, in metres."""
        return float(self.relief.size**0.5 / self.scale)

    def mirrored(self) -> "Sprite":
        return replace(self, rgba=cv2.flip(self.rgba, 1), relief=cv2.flip(self.relief, 1))

    def shrunk(self, scale: float) -> "Sprite":
        if scale >= self.scale:
            return self
        height, width = (max(2, round(side * scale / self.scale)) for side in self.relief.shape)
        rgba, relief = resized(self.rgba, width, height), resized(self.relief, width, height)
        return replace(self, rgba=rgba, relief=relief, scale=scale)


def item_sprites(item: Item, most: int, seed: tuple[int, ...], deadline: float = np.inf) -> list[Sprite]:
    """Up to `most` sprites, each from another pose as far as that is known."""
    views = best_lit(item)
    order = np.random.default_rng(seed).permutation(len(views))[:most]
    made = make(lambda _, index: view_sprite(item, views[order[index]]), len(order), seed, deadline, at_least=24)
    if not any(made):
        raise MinimarketError(f"{item.folder}: no view shows enough of the item. Capture it again, or move it away.")
    sprites = [sprite for sprite in made if sprite]
    return _equally_lit(sprites) if views[0].level is None else sprites


def _equally_lit(sprites: list[Sprite]) -> list[Sprite]:
    """Where light levels are not recorded, bring the dim views up to the bright ones."""
    lights = [np.percentile(sprite.rgba[sprite.rgba[..., 3] > 0][::3, :3].max(axis=1), 95) + 1 for sprite in sprites]
    gains = (np.percentile(lights, 85) / np.array(lights)).clip(1, 2).tolist()
    return [replace(one, rgba=cv2.multiply(one.rgba, (g, g, g, 1))) for one, g in zip(sprites, gains, strict=True)]


def view_sprite(item: Item, view: View) -> Sprite | None:
    seen = view_frame(item, view)
    sprite = cut_out(seen.frame, seen.mask, seen.to_table) if seen else None
    return sprite and replace(sprite, item=item.key)


def cut_out(frame: Frame, mask: np.ndarray, to_table: np.ndarray | None) -> Sprite | None:
    """The sprite of what `mask` covers. `to_table` is the camera's pose, if it is known."""
    measured, lens = mask & (frame.depth > 0), frame.camera
    if np.count_nonzero(mask) < 40 or (to_table is None and not measured.any()):
        return None
    if measured.any():
        distance = float(np.median(frame.depth[measured]))
    elif to_table is not None:  # With no depth at all, the item is still known to stand on the table's axis.
        distance = float(np.linalg.norm(to_table[:3, 3]))
    core = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    rgba = np.dstack([filled(frame.color, core if core.sum() > 0.6 * mask.sum() else mask), mask * np.uint8(255)])
    relief = cv2.medianBlur(filled(np.where(measured, frame.depth - distance, 0).astype(np.float32), measured), 5)

    outline = cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 2).astype(np.float32)
    column, row = outline.mean(axis=0)
    ray = np.array([(column - lens.cx) / lens.fx, (row - lens.cy) / lens.fy, 1])
    relief -= ((np.arange(lens.width) - column) * (-ray[0] * distance / lens.fx)).astype(np.float32)
    relief -= ((np.arange(lens.height) - row) * (-ray[1] * distance / lens.fy)).astype(np.float32)[:, None]
    roll, elevation = 0.0, None
    if to_table is not None:
        up = to_table[2, :3]
        roll = float(np.degrees(np.arctan2(up[0] - ray[0] * up[2], ray[1] * up[2] - up[1])))
        elevation = float(np.arcsin(-up @ ray / np.linalg.norm(ray)))
    turn = cv2.getRotationMatrix2D((0, 0), roll, 1)
    turned = outline @ turn[:, :2].T
    turn[:, 2] = 2 - turned.min(axis=0)
    width, height = (int(side) + 5 for side in np.ptp(turned, axis=0))
    rgba, relief = (cv2.warpAffine(a, turn, (width, height), borderMode=cv2.BORDER_REPLICATE) for a in (rgba, relief))
    rgba[..., 3] = cv2.warpAffine(mask * np.uint8(255), turn, (width, height))
    sprite = Sprite(rgba, relief, lens.fx / distance, elevation, float(measured.sum() / mask.sum()))
    if to_table is not None:
        onto = np.diag([1 / width, 1 / height, 1]) @ np.vstack([turn + (0, 0, 0.5), (0, 0, 1)])
        sprite = replace(sprite, projection=onto @ lens.matrix @ np.linalg.inv(to_table)[:3])
    return sprite.shrunk(sprite.scale * _LONGEST / max(width, height))
