"""Surfaces of made-up products."""

from collections.abc import Callable

import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.frame import Frame
from minimarket.dataset.view_frames import ViewFrame
from minimarket.pipeline.spotter.surface import Surface
from minimarket.pipeline.spotter.training.projection import Source
from minimarket.pipeline.spotter.training.reconstruct import from_one_view
from minimarket.pipeline.spotter.training.templates import from_ahead
from minimarket.pipeline.synth import distractors, textures
from minimarket.pipeline.synth.cutouts import Sprite

_DISTANCE = 0.8
"""Metres."""


def made_up_source(others: Callable[[np.random.Generator], Sprite] | None = None) -> Source:
    """A third of the products come from `others`, if given."""
    photos = textures.stock_photos()

    def draw(rng: np.random.Generator) -> tuple[Surface, np.ndarray]:
        while True:
            sprite = others(rng) if others and rng.random() < 1 / 3 else distractors.made_up(rng, photos)
            (height, width), focal, mask = sprite.relief.shape, sprite.scale * _DISTANCE, sprite.rgba[..., 3] > 127
            camera = Pinhole(width, height, focal, focal, width / 2, height / 2)
            frame = Frame(sprite.rgba[..., :3].copy(), (sprite.relief + _DISTANCE) * mask, camera)
            if surface := from_one_view(ViewFrame(frame, mask, None)):
                return surface, from_ahead(rng)

    return draw
