"""Described close-ups of an item, and of things that it must not be mistaken for."""

from collections.abc import Sequence

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.pipeline.spotter.describe import Descriptions, Region, describe, joined, marks_on
from minimarket.pipeline.spotter.marks import Marks, from_views
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.spotter.store import Study
from minimarket.pipeline.synth import distractors
from minimarket.pipeline.synth.cutouts import Sprite
from minimarket.pipeline.synth.draws import blotches, pick
from minimarket.pipeline.synth.scenes import Props, close_up

FOLDS = 5
IMPOSTOR_EVERY = 3
"""The last of every so many of an item's examples is its shape in other clothes, or another shape in its colours."""
_TRIED_AMONG = 450

Example = tuple[Descriptions, Marks]


def is_impostor(index: np.ndarray | int) -> np.ndarray:
    return np.asarray(index) % IMPOSTOR_EVERY == IMPOSTOR_EVERY - 1


def fold_of(index: np.ndarray | int) -> np.ndarray:
    """Examples of different folds come from different views, so that one fold can test the others."""
    return np.asarray(index) // IMPOSTOR_EVERY % FOLDS


def is_trial(index: np.ndarray | int, stranger: bool) -> np.ndarray:
    """Whether an example keeps its marks, for trying the whole naming on. An item has up to 60 of these."""
    return (fold_of(index) == 0) & (stranger | (~is_impostor(index) & (np.asarray(index) < _TRIED_AMONG)))


def studied(examples: Sequence[Example]) -> Study:
    return Study(joined([description for description, _ in examples]), from_views([marks for _, marks in examples]))


def item_example(
    rng: np.random.Generator, index: int, sprites: Sequence[Sprite], props: Props, backbone: Network
) -> Example:
    own = sprites[int(fold_of(index)) :: FOLDS] or sprites
    sprite = pick(rng, own)
    # The rig never sees the side that an item lies on, which is often the other's mirror.
    if rng.random() < 0.15 and not is_trial(index, False):
        sprite = sprite.mirrored()
    if is_impostor(index) and rng.random() < 0.5:
        sprite = distractors.imitating(rng, props.stranger(rng), sprite)
    elif is_impostor(index):
        other = distractors.recolored(rng, sprite) if rng.random() < 0.3 else None
        sprite = other or distractors.repainted(rng, sprite, props.photos)
    if rng.random() < 0.22:
        sprite = distractors.stickered(rng, sprite, props.photos)
    frame, mask = close_up(rng, sprite, props)
    return _example(frame, _loosened(rng, mask), backbone, bool(is_trial(index, False)))


def stranger_example(rng: np.random.Generator, index: int, props: Props, backbone: Network) -> Example:
    """A made-up product, a scrap of one, or a piece of background that was taken for a thing."""
    sprite, kind = props.stranger(rng), rng.random()
    if kind < 0.5:
        sprite = distractors.repainted(rng, sprite, props.photos) if kind < 0.25 else sprite
    elif kind < 0.7:
        sprite = distractors.scenery(rng, sprite, props.surface(rng), props.photos)
    frame, mask = close_up(rng, sprite, props)
    if rng.random() < 0.3:
        scrap = mask & (blotches(rng, mask.shape[1], len(mask), len(mask) / 2.5) > rng.uniform(-0.3, 0.8))
        mask = scrap if np.count_nonzero(scrap) > 60 else mask
    return _example(frame, _loosened(rng, mask), backbone, bool(is_trial(index, True)))


def _example(frame: Frame, mask: np.ndarray, backbone: Network, with_marks: bool) -> Example:
    region = Region.of(mask)
    description = describe(frame, region, backbone)
    return description, marks_on(frame, region, description) if with_marks else from_views([])


def _loosened(rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
    """The mask as the outliner might draw it: rounded, a little too large or small, and wavering."""
    size = np.count_nonzero(mask) ** 0.5
    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.6 + size * rng.uniform(0.005, 0.03))
    loose = soft > (rng.normal(0.5, 0.1) + 0.13 * blotches(rng, mask.shape[1], len(mask), size / 2.5)).clip(0.08, 0.92)
    if rng.random() < 0.2:  # Hollows are bridged, or a shadow is taken in.
        spill = cv2.GaussianBlur(soft, (0, 0), 0.6 + 0.1 * size) * (
            1 + 0.5 * blotches(rng, mask.shape[1], len(mask), size)
        )
        loose |= spill > 0.38
    return loose if np.count_nonzero(loose) > 0.5 * size**2 else mask
