"""Scenes composed from a dataset's views, with what is known of each item in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from minimarket.core.errors import Progress
from minimarket.core.frame import Frame
from minimarket.core.machine import cores
from minimarket.core.parallel import in_order
from minimarket.dataset.item import Item
from minimarket.pipeline.groups import held_out
from minimarket.pipeline.sources import EMPTY, Views
from minimarket.pipeline.synth.compositor import Canvas, Patch
from minimarket.pipeline.synth.cutouts import item_sprites
from minimarket.pipeline.synth.scenes import make_props, staged

_SIDE_AT_ZOOM_ONE = 320
_MOST_SPRITES = 4000
_LEAST_CHOICES = 5
"""The composer fills the room of a dataset with fewer items with strangers."""


@dataclass(frozen=True)
class Instance:
    number: int
    """The item's, counted from 1."""
    visible: np.ndarray
    """H×W."""
    silhouette: np.ndarray
    """With what is hidden or outside the picture. It has its own size, and its corner at `left` and `top`."""
    left: int
    top: int
    projection: np.ndarray | None
    """3×4, from the item's frame to the picture, if its view had a pose."""

    def unhidden(self) -> np.ndarray:
        """H×W: as much of the silhouette as is in the picture."""
        shift = np.array([[1.0, 0, self.left], [0, 1, self.top]])
        return cv2.warpAffine(self.silhouette.view(np.uint8), shift, self.visible.shape[::-1]) > 0


@dataclass(frozen=True)
class Labelled:
    frame: Frame
    instances: list[Instance]


def split_views(items: Sequence[Item], seed: int, first_pose_only: bool) -> tuple[list[Item], list[Item]]:
    """Each item for training and for validation, which share no turntable step."""
    halves: tuple[list[Item], list[Item]] = [], []
    for item in items:
        if first_pose_only:
            item = Item(item.folder, replace(item.record, views=[view for view in item.views if view.stance == 1]))
        groups = Views(item, 1, None).groups
        held = np.zeros(len(groups), bool)
        held[groups != EMPTY] = held_out(groups[groups != EMPTY], seed)
        for half, chosen in zip(halves, (~held, held), strict=True):
            if chosen.any():
                half.append(
                    Item(item.folder, replace(item.record, views=[item.views[at] for at in chosen.nonzero()[0]]))
                )
    return halves


def compose_scenes(
    items: Sequence[Item], numbers: dict[str, int], count: int, side: int, seed: tuple[int, ...], progress: Progress
) -> Iterator[Labelled]:
    """`count` square scenes, each with one item at least."""
    most, sprites = min(160, _MOST_SPRITES // len(items) + 1, 8 + 10 * count // len(items)), []
    for item in items:
        sprites.append(item_sprites(item, most, (*seed, 0, numbers[item.key])))
        progress("Cutting out", len(sprites), len(items))
    choices, props = sprites * -(-_LEAST_CHOICES // len(sprites)), make_props(min(count + 8, 400), (*seed, 1))

    def one(index: int) -> Labelled:
        rng = np.random.default_rng([*seed, 2, index])
        while True:
            frame, canvas = staged(rng, choices, props, side, side / _SIDE_AT_ZOOM_ONE, faithful=True)
            if instances := _instances(canvas, numbers):
                return Labelled(frame, instances)

    # One scene may take ten times as long as the next, and the other threads must not wait for it.
    return in_order(one, range(count), cores(), ahead=min(6 * cores(), 32))


def box(mask: np.ndarray) -> list[int]:
    """Left, top, width and height, counting both edges' pixels."""
    return list(cv2.boundingRect(mask.view(np.uint8)))


def _instances(canvas: Canvas, numbers: dict[str, int]) -> list[Instance]:
    shown = np.bincount(canvas.owner.ravel(), minlength=256)
    return [
        Instance(numbers[key], canvas.owner == thing, patch.alpha > 0.5, left, top, _projection(patch, left, top))
        for thing, (patch, left, top) in enumerate(canvas.stamped, 1)
        if shown[thing] and (key := patch.sprite.item)
    ]


def _projection(patch: Patch, left: int, top: int) -> np.ndarray | None:
    if patch.sprite.projection is None:
        return None
    height, width = patch.sprite.relief.shape
    to_pixels = np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])
    to_picture = np.vstack([patch.from_sprite + ((0, 0, left), (0, 0, top)), (0, 0, 1)])
    return to_picture @ to_pixels @ patch.sprite.projection
