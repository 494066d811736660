"""What a real camera makes of a clean scene."""

import cv2
import numpy as np

from minimarket.core.camera import unseen_from_beside
from minimarket.core.frame import Frame
from minimarket.core.imaging import disc
from minimarket.core.reproject import colored_holes
from minimarket.pipeline.synth.compositor import Canvas
from minimarket.pipeline.synth.draws import blotches, log_uniform


def film(canvas: Canvas, distance: float) -> Frame:
    """`distance` is that of the things, which sets the size of the flaws."""
    rng = canvas.rng
    color, depth = _color(canvas), _depth(canvas, distance)
    # The scene came as a cloud, perhaps with everything but the things cut away.
    if rng.random() < 0.18 and not canvas.faithful:
        if rng.random() < 0.15:
            depth[cv2.dilate(canvas.owner, disc(1)) == 0] = 0
        color = colored_holes(color, depth > 0, rng.uniform(0.02, 0.12))
    return Frame(color, depth, canvas.lens)


def idealised(frame: Frame, canvas: Canvas) -> Frame:
    """`frame`, but now and then with depth as a renderer gives it: noiseless, or only on the objects, or both."""
    kind = canvas.rng.random()
    depth = canvas.depth if kind < 0.09 else frame.depth
    return Frame(frame.color, depth * (canvas.owner > 0) if 0.03 < kind < 0.11 else depth, frame.camera)


def _color(canvas: Canvas) -> np.ndarray:
    rng, (height, width) = canvas.rng, canvas.depth.shape
    uneven = blotches(rng, width, height, max(width, height) * rng.uniform(0.4, 1))
    if rng.random() < 0.15:  # The edge of a hard shadow.
        uneven = np.tanh(uneven * 8) * 1.6
    color = canvas.color * cv2.cvtColor(np.exp(rng.uniform(0.02, 0.14) * uneven), cv2.COLOR_GRAY2RGB)
    warmth, green = rng.normal(0.01, 0.11), rng.normal(0, 0.04)
    gains = np.exp(np.array([warmth, green, -warmth]) + np.clip(rng.normal(0, 0.3), -0.85, 0.5))
    grey = np.tile([0.3, 0.55, 0.15], (3, 1))
    mixing = grey + (np.eye(3) - grey) * np.clip(rng.normal(1, 0.2), 0.55, 1.55) + rng.normal(0, 0.02, (3, 3))
    color = cv2.transform(color, mixing * gains[:, None])
    color = cv2.GaussianBlur(color, (0, 0), log_uniform(rng, 0.3, 1.0))
    if rng.random() < 0.35:
        sharpening = rng.uniform(0.4, 1.6)
        color = cv2.addWeighted(color, 1 + sharpening, cv2.GaussianBlur(color, (0, 0), 1.3), -sharpening, 0)
    color += log_uniform(rng, 0.5, 10) * blotches(rng, width, height, rng.uniform(1, 2.5), 3)
    haze = rng.uniform(-20, 28)
    curve = (haze + (255 - haze) * np.linspace(0, 1, 256) ** log_uniform(rng, 0.72, 1.45)).clip(0, 255)
    picture = cv2.LUT(color.clip(0, 255).astype(np.uint8), curve.astype(np.uint8))
    if rng.random() < 0.4:
        packed = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        picture = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return picture


def _depth(canvas: Canvas, distance: float) -> np.ndarray:
    rng, (height, width) = canvas.rng, canvas.depth.shape
    depth = np.maximum(canvas.depth, 0.15)
    grain = canvas.lens.fx / 600  # One of the depth sensor's own pixels, in ours.
    rough = rng.uniform(0.1, 1) if rng.random() < 0.85 else 0.0

    # Stereo matching fattens near things, rounds their corners, and is not quite aligned with the colour.
    if radius := round(rough * rng.uniform(0, 3.5) * grain):
        depth = cv2.erode(depth, disc(radius))
    wobble = blotches(rng, width, height, 12 * grain, 2) * (1.6 * rough * grain)
    wobble += np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2)
    wobble += rng.normal(0, 2.2 * rough * grain, 2)
    depth = cv2.remap(depth, wobble, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    if rough:
        smooth = cv2.GaussianBlur(depth, (0, 0), max(0.4, 4 * rough * grain))
        depth = np.where(np.abs(smooth - depth) < rng.uniform(0.003, 0.025) * distance, smooth, depth)

    holes = canvas.no_depth | (depth > rng.uniform(2.5, 8))
    if rng.random() < 0.75:  # The second lens cannot see beside a near thing.
        side = np.s_[:, :: 1 if rng.random() < 0.7 else -1]
        holes[side] |= unseen_from_beside(depth[side], canvas.lens.fx * rng.uniform(0.015, 0.075))
    steps = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, disc(max(1, round(rng.uniform(0, 4) * grain))))
    patchy = blotches(rng, width, height, 10 * grain)
    holes |= (steps > 0.025 * depth) & (patchy > rng.uniform(-1, 2.5))
    holes |= blotches(rng, width, height, 25 * grain) + 0.4 * patchy > rng.uniform(1.8, 4.5)

    waves = blotches(rng, width, height, log_uniform(rng, 5, 25) * grain) + 0.3 * blotches(rng, width, height, grain)
    depth = depth + depth * depth * waves * log_uniform(rng, 0.0004, 0.004)
    step = 0.001 if rng.random() < 0.7 else 0.003 * distance**2
    return np.where(holes, 0, np.rint(depth / step) * step).astype(np.float32)
