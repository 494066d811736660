"""The segmenter's training samples: making one of a scene, holding many on a device, and augmenting a batch there."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from minimarket.core.frame import Frame
from minimarket.core.imaging import nearest, resized
from minimarket.models.spotter import spec
from minimarket.models.spotter.segmenter import MAX_INSTANCES
from minimarket.pipeline.spotter.preprocess import segmenter_inputs
from minimarket.pipeline.synth.compositor import Canvas
from minimarket.pipeline.synth.sensor_noise import idealised

SCENE_SIDE = 320
"""Pixels along a training image."""
_DEPTH_STEPS = 127


class Sample(NamedTuple):
    """One scene in a byte a value, with the channels last: half a megabyte."""

    image: np.ndarray
    depth_features: np.ndarray
    targets: np.ndarray
    """Each pixel's instance, and its shares on an object and on a boundary, out of 255."""


def training_sample(frame: Frame, canvas: Canvas) -> Sample:
    side = frame.camera.width // spec.IMAGE_STRIDE
    image, features = segmenter_inputs(idealised(frame, canvas), side, side)
    owner = np.where(canvas.owner <= MAX_INSTANCES, canvas.owner, 0).astype(np.uint8)
    boundary = cv2.morphologyEx(owner, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    shares = [resized((mask > 0) * np.uint8(255), side, side) for mask in (canvas.owner, boundary)]
    targets = cv2.merge([nearest(owner, side, side), *shares])
    return Sample(image, np.rint(features * _DEPTH_STEPS).astype(np.int8), targets)


class ReplayPool:
    """The latest `capacity` samples. Drawing a batch never waits for the device."""

    def __init__(self, capacity: int, first: Sequence[Sample], device: torch.device) -> None:
        self.capacity, self.device, self.added = capacity, device, 0
        self._parts = [
            torch.empty((capacity, *part.shape), dtype=torch.from_numpy(part).dtype, device=device) for part in first[0]
        ]
        self._held = torch.zeros((), device=device)
        self.add(first)

    def add(self, samples: Sequence[Sample]) -> None:
        slots = torch.arange(self.added, self.added + len(samples), device=self.device) % self.capacity
        for part, arrays in zip(self._parts, zip(*samples, strict=True), strict=True):
            part[slots] = torch.from_numpy(np.stack(arrays)).to(part.device)
        self.added += len(samples)
        self._held.fill_(min(self.added, self.capacity))

    def batch(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Augmented images, depth features and targets."""
        chosen = (torch.rand(size, device=self.device) * (self._held - 0.01)).long()
        image, features, targets = (part[chosen] for part in self._parts)
        for axis, slope, chance in ((2, 0, 0.5), (1, 1, 0.1)):
            flip = _sometimes(image, chance)
            image, features, targets = (torch.where(flip, a.flip(axis), a) for a in (image, features, targets))
            features[..., slope] *= 1 - 2 * flip[..., 0].to(torch.int8)
        # Now and then there is no depth, so that the network can do without it.
        return _recolored(image.float()), features * ~_sometimes(image, 0.06) / _DEPTH_STEPS, targets


def _uniform(batch: Tensor) -> Tensor:
    return torch.rand(len(batch), 1, 1, 1, device=batch.device)


def _sometimes(batch: Tensor, chance: float) -> Tensor:
    return _uniform(batch) < chance


def _recolored(image: Tensor) -> Tensor:
    """Another order of channels, hue, saturation, sharpness, contrast and noise."""
    image = torch.where(_sometimes(image, 0.2), image.flip(3), image)
    image = image.lerp(image.roll(1, 3), _uniform(image) * _sometimes(image, 0.3))
    saturation = (0.7 + 0.7 * _uniform(image)) * ~_sometimes(image, 0.04)
    image = image.mean(3, keepdim=True).lerp(image, saturation)
    blurred = image
    for axis in (1, 2):
        blurred = (blurred + blurred.roll(1, axis) + blurred.roll(-1, axis)) / 3
    image = image.lerp(blurred, (1.6 * _uniform(image) - 0.6) * _sometimes(image, 0.4))
    image = image * (0.7 + 0.55 * _uniform(image)) + 30 * (_uniform(image) - 0.5)
    return (image + torch.randn_like(image) * 5 * _uniform(image) ** 2).clamp(0, 255)
