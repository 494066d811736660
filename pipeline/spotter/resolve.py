"""From verified candidates to one label image: each pixel goes to one copy, and each copy is reported once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from minimarket.core.camera import moved
from minimarket.core.imaging import disc
from minimarket.pipeline.detection import Box, Placement, Symmetry, as_vector
from minimarket.pipeline.spotter.candidate import Candidate
from minimarket.pipeline.spotter.catalogue import Match
from minimarket.pipeline.spotter.config import SpotterConfig
from minimarket.pipeline.spotter.recognise import Recognition
from minimarket.pipeline.spotter.region import Region

_TAKEN_SHARE = 0.4
"""A candidate with more of its mask than this under a surer one is the same copy, or lost to it."""
_CUT_SHARE = 0.02
"""The share of a silhouette outside the image from which it counts as truncated."""
_AS_GOOD = 0.9
"""A symmetric pose that fits this share as well as the estimate is as likely."""
LEFT_OVER = 0.25
"""A proposal with this much outside the posed item may be several copies."""


@dataclass(frozen=True)
class Instance:
    key: str
    score: float
    placement: Placement | None
    visible: float | None
    truncated: bool


def resolve(
    found: Sequence[Recognition], shape: tuple[int, ...], least: float, min_visible: float
) -> tuple[np.ndarray, list[Instance]]:
    """H×W labels from 1, and each label's instance, the surest first. So a lower `least` changes no surer one."""
    labels = np.zeros(shape, np.int16)
    instances: list[Instance] = []
    for own in sorted((own for own in found if own.candidates and own.score >= least), key=lambda own: -own.score):
        best, candidates = own.candidates[0], own.candidates
        box, mask = mended_mask(best)
        free = mask & (labels[box] == 0)
        if np.count_nonzero(free) <= (1 - _TAKEN_SHARE) * np.count_nonzero(mask):
            continue
        # A view from a corrected scene may fit best, but only the whole surface gives the item's pose.
        posed = next((one for one in candidates if one.key == best.key and one.is_whole), None)
        visible, truncated = _visibility(posed or best)
        if visible is None or visible >= min_visible:
            labels[box][free] = len(instances) + 1
            placement = _placement(posed) if posed else None
            instances.append(Instance(best.key, best.score, placement, visible, truncated))
    return labels, instances


def mended_mask(candidate: Candidate) -> tuple[tuple[slice, slice], np.ndarray]:
    """The part of the posed surface that shows: all its pieces, and nothing that leaked into the proposal."""
    if not candidate.comparison:
        return candidate.region.box, candidate.region.inside > 0
    posed = candidate.comparison.posed
    mask = posed.mended
    if not candidate.is_whole and candidate.measures["unexplained"] < LEFT_OVER:
        mask = mask | posed.window.own  # One view does not cover all that another shows.
    rows, columns = posed.window.box
    size = columns.stop - columns.start, rows.stop - rows.start
    return posed.window.box, cv2.resize(mask * np.uint8(255), size) > 127


def parted(whole: Recognition, config: SpotterConfig) -> list[Region]:
    """The parts of a proposal that may be several objects, to be recognised afresh."""
    region = whole.region
    part, rest = np.zeros((2, *region.frame.depth.shape), np.uint8)
    rest[region.box] = region.inside
    fitting = [one for one in whole.candidates if one.is_whole and one.measures["print"] > 0]
    if fitting and fitting[0].measures["unexplained"] > LEFT_OVER:  # An item's print fits a part of it.
        box, mask = mended_mask(fitting[0])
        part[box], rest[box] = mask, cv2.morphologyEx(rest[box] & ~mask, cv2.MORPH_OPEN, disc(3))
    elif not fitting and not region.is_part and whole.matches and _is_too_large(region, whole.matches[0], config):
        places = np.argwhere(region.inside)
        centred = places - places.mean(axis=0)
        beyond = places[centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0]
        part[region.box][tuple(beyond.T)] = 1
        rest -= part
    else:
        return []
    regions = (Region.of(region.frame, one) for one in (part, rest) if cv2.countNonZero(one) >= config.min_pixels)
    return [replace(one, is_part=True) for one in regions]


def _is_too_large(region: Region, match: Match, config: SpotterConfig) -> bool:
    """Than the item that it resembles, but not than two or three of them."""
    ratio = region.size / match.gallery.templates.sizes[match.similarities.argmax()]
    return match.measures["lead"] > config.min_lead / 1.5 and 1.15 < ratio < config.max_size_ratio


def _visibility(candidate: Candidate) -> tuple[float | None, bool]:
    region = candidate.region
    if not candidate.comparison:
        return None, any(side.any() for side in (*region.inside[[0, -1]], *region.inside.T[[0, -1]]))
    posed, camera = candidate.comparison.posed, region.frame.camera
    coarse = candidate.match.gallery.surfaces[candidate.surface].coarse
    points = moved(coarse.points, posed.pose)
    areas = (-np.einsum("ni,ni->n", coarse.normals @ posed.pose[:3, :3].T, points)).clip(0)
    pixels = camera.project(points) + 0.5
    within = float(areas @ ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1) / areas.sum())
    shown = np.count_nonzero(posed.mended) / np.count_nonzero(posed.silhouette)
    return round(float(shown * within), 3), within < 1 - _CUT_SHARE


def _placement(candidate: Candidate) -> Placement:
    shape, surface = candidate.match.gallery.shape, candidate.match.gallery.surfaces[0]
    assert shape and candidate.comparison
    pose = candidate.comparison.posed.pose
    placed = pose @ shape.frame
    x, y, z = map(as_vector, placed[:3, :3].T)
    fits = candidate.comparison.seen.fits(surface, pose @ shape.symmetries)
    turns = (np.linalg.inv(shape.frame) @ shape.symmetries @ shape.frame)[fits >= _AS_GOOD * fits[0]]
    symmetries = []
    for index, axis in enumerate((x, y, z)):
        about = turns[turns[:, index, index] > 0.99]
        far = np.count_nonzero(np.trace(about[:, :3, :3], axis1=1, axis2=2) < 1.1)  # A quarter turn or more.
        if far:
            symmetries.append(Symmetry(axis, 2 if far < 3 else 4 if far == 3 else 0))
    box = Box(as_vector(placed[:3, 3]), as_vector(shape.size), (x, y, z))
    return Placement(pose, box, tuple(symmetries), surface.coarse.points)
