"""Render an item's surfaces from all round, and keep each rendering's embedding and patch descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from minimarket.core.camera import Pinhole, look_at, moved
from minimarket.core.frame import Frame
from minimarket.pipeline.spotter.embed import PATCH, Features, extract
from minimarket.pipeline.spotter.gallery import Gallery, Patches, Shape, Templates, quantised
from minimarket.pipeline.spotter.pose import roll
from minimarket.pipeline.spotter.projection import Projection
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.spotter.surface import Surface, image_bounds, render
from minimarket.pipeline.synth.seeded import make

_DISTANCE = 0.8
"""Metres, for an item of a usual size."""
_MOST_SCALE = 1100
"""Pixels to a metre: about what a camera gives at that distance."""
_TILT = 0.15
"""Radians by which a single view's surface is turned, at which few of its hidden parts would show."""
_OCCLUDED_EVERY = 3
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass(frozen=True)
class Shot:
    """A rendering as a frame."""

    region: Region
    pose: np.ndarray


def build_gallery(
    surfaces: Sequence[Surface],
    shape: Shape | None,
    count: int,
    backbone: Network,
    projection: Projection,
    patches: tuple[int, int],
    seed: tuple[int, ...],
) -> Gallery:
    """Every third template is partly hidden, which helps to retrieve a hidden copy. Its patches are not kept."""

    def one(rng: np.random.Generator, index: int) -> tuple[int, bool, Shot, Features] | None:
        whole = shape is not None and (len(surfaces) == 1 or index < count // 2)
        number = 0 if whole else int(shape is not None) + index % (len(surfaces) - int(shape is not None))
        rotation = from_all_round(rng, index, count if len(surfaces) == 1 else count // 2) if whole else from_ahead(rng)
        occluded = (index if whole else index // len(surfaces)) % _OCCLUDED_EVERY == _OCCLUDED_EVERY - 1
        shot = shoot(surfaces[number], rotation, patches, rng if occluded else None)
        return (number, occluded, shot, extract(shot.region, backbone, patches)) if shot else None

    made = list(filter(None, make(one, count, seed)))
    points = [moved(features.points, np.linalg.inv(shot.pose)) for *_, shot, features in made]
    templates = Templates(
        projection.embedding(np.array([features.summary for *_, features in made])),
        np.array([number for number, *_ in made], np.int32),
        np.array([roll(-features.crop.radians) @ shot.pose[:3, :3] for *_, shot, features in made], np.float32),
        np.array([own.mean(axis=0) for own in points]),
        np.array([shot.region.size for *_, shot, _ in made], np.float32),
    )
    kept = [index for index, (_, occluded, *_) in enumerate(made) if not occluded]
    descriptors = quantised(projection.descriptors(np.concatenate([made[index][3].tokens for index in kept])))
    starts = np.cumsum([0, *(0 if occluded else len(own) for (_, occluded, *_), own in zip(made, points, strict=True))])
    return Gallery(
        templates, Patches(descriptors, np.concatenate([points[i] for i in kept]), starts), [*surfaces], shape
    )


def from_all_round(rng: np.random.Generator, index: int, count: int) -> np.ndarray:
    """The rotation into one of `count` cameras that are spread over a sphere, each with a random roll."""
    height = 1 - (2 * index + 1) / count
    ring, turn = (1 - height**2) ** 0.5, index * _GOLDEN_ANGLE
    eye = np.array([ring * np.cos(turn), ring * np.sin(turn), height])
    return roll(rng.uniform(0, 2 * np.pi)) @ look_at(eye, np.zeros(3))[:3, :3].T


def from_ahead(rng: np.random.Generator) -> np.ndarray:
    """For a surface that is centred and faces -z."""
    return roll(rng.uniform(0, 2 * np.pi)) @ Rotation.from_rotvec([*rng.normal(0, _TILT, 2), 0]).as_matrix()


def shoot(
    surface: Surface, rotation: np.ndarray, patches: tuple[int, int], occlusion: np.random.Generator | None = None
) -> Shot | None:
    """None if next to nothing shows."""
    distance, pose = max(_DISTANCE, 2.5 * surface.diameter), np.eye(4)
    middle = (surface.coarse.points.min(axis=0) + surface.coarse.points.max(axis=0)) / 2
    pose[:3] = np.column_stack([rotation, (0, 0, distance) - rotation @ middle])
    bounds = image_bounds(surface, pose, Pinhole(1, 1, distance, distance, 0, 0))
    scale = min(_MOST_SCALE, 1.2 * PATCH * patches[0] / float((bounds[2:] - bounds[:2]).max()))
    width, height = (int(side) + 8 for side in scale * (bounds[2:] - bounds[:2]))
    camera = Pinhole(width, height, scale * distance, scale * distance, *(4 - scale * bounds[:2]).tolist())
    image = render(surface, pose, camera)
    mask = image.depth > 0
    if occlusion and mask.any():
        mask &= ~_occluder(occlusion, mask)
    if np.count_nonzero(mask) < 60:
        return None
    return Shot(Region.of(Frame(cv2.convertScaleAbs(image.color), image.depth, camera), mask), pose)


def _occluder(rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
    """A half-plane or a corner that covers from a fifth to two thirds of the mask."""
    turn, (columns, rows) = rng.uniform(0, 2 * np.pi), np.meshgrid(np.arange(mask.shape[1]), np.arange(len(mask)))
    x, y = columns - columns[mask].mean(), rows - rows[mask].mean()
    along = x * np.cos(turn) + y * np.sin(turn) - rng.integers(2) * np.abs(y * np.cos(turn) - x * np.sin(turn))
    return along > np.quantile(along[mask], rng.uniform(0.35, 0.8))
