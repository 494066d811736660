"""All that a run knows of one item, and the file that holds it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from minimarket.pipeline.spotter.surface import Surface, unit
from minimarket.pipeline.tensors import read_tensors, write_tensors

_STEP = 2e-5
"""Metres in one unit of a stored position, which reaches 65 cm from its origin."""


@dataclass(frozen=True)
class Templates:
    """Renderings of the item from all round, a row for each."""

    embeddings: np.ndarray
    """T×E, of unit length."""
    surfaces: np.ndarray
    """Which surface each one shows."""
    rotations: np.ndarray
    """T×3×3, from that surface's frame to a camera's in which the crop is upright."""
    centres: np.ndarray
    """T×3: the mean of the patches' points, in the surface's frame."""
    sizes: np.ndarray
    """The root of the visible area, in metres."""


@dataclass(frozen=True)
class Patches:
    """The patches of the templates, in their order."""

    descriptors: np.ndarray
    """P×D int8: unit vectors times 127."""
    points: np.ndarray
    """P×3, in their surface's frame."""
    starts: np.ndarray
    """The first row of each template's, and then P."""


@dataclass(frozen=True)
class Shape:
    """Of an item whose first surface is whole and in the item's frame."""

    frame: np.ndarray
    """4×4, from the bounding box's centre and axes to the item's frame."""
    size: np.ndarray
    symmetries: np.ndarray
    """S×4×4: the motions of the item's frame that leave its shape nearly as it was. The first is none."""


@dataclass(frozen=True, eq=False)
class Gallery:
    """An item has one surface if its views have poses, and otherwise one for each view.

    A format 1 run holds no surfaces, and only the templates' embeddings and sizes.
    """

    templates: Templates
    patches: Patches | None = None
    surfaces: list[Surface] = field(default_factory=list)
    shape: Shape | None = None


def quantised(descriptors: np.ndarray) -> np.ndarray:
    return np.rint(127 * descriptors).astype(np.int8)


def versioned(kind: str, *what: object, suffix: str = ".safetensors") -> str:
    """A file's name that changes with what the file is made from."""
    return f"{kind}-{hashlib.sha256(repr(what).encode()).hexdigest()[:16]}{suffix}"


def write_gallery(path: Path, gallery: Gallery) -> None:
    arrays = {}
    for part in ("templates", "patches", "shape"):
        for name, array in getattr(getattr(gallery, part), "__dict__", {}).items():
            arrays[f"{part}.{name}"] = array.astype(np.float16) if name in ("embeddings", "points") else array
    origins = [surface.points.mean(axis=0) for surface in gallery.surfaces]
    for number, (surface, origin) in enumerate(zip(gallery.surfaces, origins, strict=True)):
        arrays[f"surface{number}.points"] = np.rint((surface.points - origin) / _STEP).astype(np.int16)
        arrays[f"surface{number}.normals"] = quantised(surface.normals)
        arrays[f"surface{number}.colors"] = surface.colors
    spacings = [surface.spacing for surface in gallery.surfaces]
    write_tensors(path, arrays, {"origins": [origin.tolist() for origin in origins], "spacings": spacings})


def read_gallery(path: Path) -> tuple[np.ndarray, np.ndarray, Callable[[], Gallery]]:
    """What retrieval needs, the templates' embeddings and sizes, and a function that unpacks the whole."""
    arrays, notes = read_tensors(path)
    return arrays["templates.embeddings"].astype(np.float32), arrays["templates.sizes"], partial(_unpack, arrays, notes)


def _unpack(arrays: dict[str, np.ndarray], notes: dict[str, Any]) -> Gallery:
    def part(kind: type, prefix: str) -> Any:
        own = [arrays[name] for each in fields(kind) if (name := f"{prefix}.{each.name}") in arrays]
        return kind(*(each.astype(np.float32) if each.dtype == np.float16 else each for each in own)) if own else None

    surfaces = [
        Surface(
            arrays[f"surface{number}.points"] * np.float32(_STEP) + np.array(origin, np.float32),
            unit(arrays[f"surface{number}.normals"].astype(np.float32)),
            arrays[f"surface{number}.colors"],
            spacing,
        )
        for number, (origin, spacing) in enumerate(zip(notes["origins"], notes["spacings"], strict=True))
    ]
    return Gallery(part(Templates, "templates"), part(Patches, "patches"), surfaces, part(Shape, "shape"))
