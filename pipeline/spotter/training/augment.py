"""A clean rendering as a real camera might give it: lit, blurred, noisy, and with a loose mask."""

import cv2
import numpy as np

from minimarket.core.frame import Frame
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.synth.compositor import Canvas
from minimarket.pipeline.synth.draws import blotches
from minimarket.pipeline.synth.sensor_noise import film

_GROUND = 0.06
"""Metres from the instance to the ground behind it."""


def augmented(rng: np.random.Generator, region: Region) -> Region:
    clean, mask = region.frame, np.zeros(region.frame.depth.shape, bool)
    mask[region.box] = region.inside
    canvas, shown = Canvas(rng, clean.camera), clean.depth > 0
    canvas.faithful, canvas.owner[:] = True, mask
    canvas.depth[:] = np.where(shown, clean.depth, clean.depth.max() + _GROUND)
    lit = canvas.lit(np.dstack([clean.color, canvas.owner]), canvas.depth, clean.camera.fx / region.distance)
    canvas.color = np.where(shown[..., None], lit, rng.uniform(30, 220) + rng.normal(0, 15, 3)).astype(np.float32)
    frame, size = film(canvas, region.distance), region.area**0.5
    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.6 + size * rng.uniform(0.005, 0.03))
    loose = soft > (
        rng.normal(0.5, 0.1) + 0.13 * blotches(rng, clean.camera.width, clean.camera.height, size / 2.5)
    ).clip(0.08, 0.92)
    return Region.of(Frame(frame.color, frame.depth, clean.camera), loose if 2 * loose.sum() > region.area else mask)
