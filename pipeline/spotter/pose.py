"""Estimate an item's 6D pose in a proposal: hypotheses from templates and patch matches, ICP, then a choice by fit."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

from minimarket.pipeline.spotter.embed import Features
from minimarket.pipeline.spotter.gallery import Gallery, quantised
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.registration import icp, match_support, ransac
from minimarket.pipeline.spotter.surface import Surface, lens_of

PEDESTAL = 25
"""Added to a colour before its logarithm is taken, which keeps the noise of dark pixels down."""
_TEMPLATES = 3
"""How many of the nearest templates each give a hypothesis."""
_TEMPLATES_WITHOUT_DEPTH = 12
_MATCHED_TEMPLATES = 64
"""How many of the nearest templates give patches to match."""
_SURFACES = 3
"""How many of an item's surfaces are tried, where it has one for each view."""
_MATCHES = 16
"""Nearest neighbours of each patch."""
_DRAWN = 8
"""How many of those RANSAC draws from."""
_FROM_MATCHES = 3
_HOPELESS = 0.035
"""A fit that no symmetry would mend."""
_ICP_POINTS = 120
_BLUR = 0.003
"""Metres: how much the image is smoothed, to match the coarse surfels."""
_CELL = 0.0025
"""Metres across a pixel of that image."""


@dataclass(frozen=True)
class Estimate:
    number: int
    """Which of the item's surfaces."""
    pose: np.ndarray
    fit: float
    """From 0 to 1."""


@dataclass(frozen=True)
class _Matches:
    points: np.ndarray
    """N×K×3: for each of the proposal's patches, where the most similar ones are on the surface."""
    cosines: np.ndarray
    reach: float
    """Metres: about a patch."""


class Observation:
    """A proposal, as pose estimation reads it."""

    def __init__(self, region: Region, features: Features, descriptors: np.ndarray, tolerance: float) -> None:
        self.region, self.features, self.descriptors = region, features, quantised(descriptors)
        self.tolerance = tolerance * max(region.distance, 0.6)
        self.has_depth = bool(region.measured.any())
        self.points = region.lifted(region.sample(_ICP_POINTS, region.measured))
        frame, (rows, columns) = region.frame, region.inside.shape
        zoom = min(1.0, region.distance / frame.camera.fx / _CELL)
        size = max(2, round(columns * zoom)), max(2, round(rows * zoom))
        weight = region.inside.astype(np.float32)
        small = cv2.resize(np.dstack([frame.color[region.box] * weight[..., None], weight]), size, interpolation=3)
        self.inside = small[..., 3].copy()
        small = cv2.GaussianBlur(small, (0, 0), _BLUR / _CELL * 0.7)
        self.color = tone(small[..., :3] / (small[..., 3:] + 1e-4))
        self.lens = lens_of(region.camera.resized(*size))

    def registered(self, surface: Surface, poses: np.ndarray) -> np.ndarray:
        if not self.has_depth:
            return poses
        coarse = surface.coarse
        return np.array([icp(coarse.points, coarse.normals, self.points, pose, self.tolerance) for pose in poses])

    def fits(self, surface: Surface, poses: np.ndarray) -> np.ndarray:
        """For each pose, how well the coarse surfels explain the proposal's shape and colours, from 0 to 1."""
        coarse, frame = surface.coarse, self.region.frame
        model = (
            coarse.points,
            coarse.normals,
            tone(coarse.colors[:, :3].astype(np.float32)),
            surface.area / len(coarse.points),
        )
        seen = frame.depth, lens_of(frame.camera), self.color, self.inside, self.lens
        return _fits(*model, poses.astype(np.float32), *seen, 1.5 * self.tolerance)


def tone(color: np.ndarray) -> np.ndarray:
    """In the logarithm, a change of light is an offset."""
    return np.log(color + np.float32(PEDESTAL))


def roll(radians: float) -> np.ndarray:
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def estimate_pose(seen: Observation, gallery: Gallery, similarities: np.ndarray) -> Estimate:
    """`similarities` are the proposal's to the gallery's templates."""
    order = np.argsort(-similarities, kind="stable")
    numbers = list(dict.fromkeys(gallery.templates.surfaces[order].tolist()))[:_SURFACES]
    estimates, count = [], max(1, (_TEMPLATES if seen.has_depth else _TEMPLATES_WITHOUT_DEPTH) // len(numbers))
    for number in numbers:
        own = order[gallery.templates.surfaces[order] == number]
        poses = [_from_template(seen, gallery, template) for template in own[:count]]
        matches = _match(seen, gallery, own[:_MATCHED_TEMPLATES])
        if seen.has_depth and len(matches.cosines) > 3:
            likeliest = matches.points[:, :_DRAWN].copy(), seen.features.points, matches.cosines[:, :_DRAWN].copy()
            poses += list(ransac(*likeliest, matches.reach, max(2, _FROM_MATCHES // len(numbers))))
        estimates.append(_best(seen, gallery, number, matches, np.array(poses)))
    return max(estimates, key=lambda estimate: estimate.fit)


def _best(seen: Observation, gallery: Gallery, number: int, matches: _Matches, poses: np.ndarray) -> Estimate:
    surface = gallery.surfaces[number]

    def fits(poses: np.ndarray) -> np.ndarray:
        if not seen.has_depth:  # The patches have no true places.
            return seen.fits(surface, poses) / 2
        support = match_support(matches.points, seen.features.points, matches.cosines, matches.reach, poses)
        return seen.fits(surface, poses) * (0.1 + support)

    poses = seen.registered(surface, poses)
    scores = fits(poses)
    if gallery.shape is not None and number == 0 and len(gallery.shape.symmetries) > 1 and scores.max() > _HOPELESS:
        # The shape cannot choose among its symmetries, and the patches choose only roughly. The print does.
        turned = poses[scores.argmax()] @ gallery.shape.symmetries
        poses = np.concatenate([poses, seen.registered(surface, turned[np.argsort(-fits(turned))[:3]])])
        scores = np.append(scores, fits(poses[len(scores) :]))
    return Estimate(number, poses[scores.argmax()], float(scores.max()))


def _from_template(seen: Observation, gallery: Gallery, template: int) -> np.ndarray:
    templates, centre, pose = gallery.templates, seen.features.points.mean(axis=0), np.eye(4)
    if not seen.has_depth:
        centre = centre * templates.sizes[template] / seen.region.size
    sideways = np.array([-centre[1], centre[0], 0]) / np.linalg.norm(centre)  # From the optical axis to its ray.
    pose[:3, :3] = cv2.Rodrigues(sideways)[0] @ roll(seen.features.crop.radians) @ templates.rotations[template]
    pose[:3, 3] = centre - pose[:3, :3] @ templates.centres[template]
    return pose


def _match(seen: Observation, gallery: Gallery, templates: np.ndarray) -> _Matches:
    assert gallery.patches is not None
    starts = gallery.patches.starts
    counts = starts[templates + 1] - starts[templates]
    rows = np.arange(counts.sum()) + np.repeat(starts[templates + 1] - counts.cumsum(), counts)
    rows = rows if len(rows) else np.zeros(1, np.intp)
    nearest, cosines = _nearest(seen.descriptors, gallery.patches.descriptors[rows])
    reach = max(seen.tolerance, 1.1 * seen.region.size / len(nearest) ** 0.5)
    return _Matches(gallery.patches.points[rows[nearest]], cosines.clip(0), reach)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _nearest(queries: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each int8 query, the rows of `known` with the largest cosines, and those cosines."""
    nearest, best = np.zeros((len(queries), _MATCHES), np.int64), np.full((len(queries), _MATCHES), np.float32(-1e9))
    across, totals = queries.T.astype(np.float32).copy(), np.empty(len(queries), np.float32)
    for row in range(len(known)):
        totals[:] = 0
        for entry in range(0, known.shape[1], 4):
            p, q = np.float32(known[row, entry]), np.float32(known[row, entry + 1])
            r, s = np.float32(known[row, entry + 2]), np.float32(known[row, entry + 3])
            a, b, c, d = across[entry], across[entry + 1], across[entry + 2], across[entry + 3]
            for query in range(len(totals)):
                totals[query] += p * a[query] + q * b[query] + r * c[query] + s * d[query]
        for query, total in enumerate(totals):
            rank = _MATCHES - 1
            if total > best[query, rank]:
                while rank and total > best[query, rank - 1]:
                    best[query, rank], nearest[query, rank] = best[query, rank - 1], nearest[query, rank - 1]
                    rank -= 1
                best[query, rank], nearest[query, rank] = total, row
    return nearest, best / np.float32(127 * 127)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fits(
    points: np.ndarray,
    normals: np.ndarray,
    tones: np.ndarray,
    patch: float,
    poses: np.ndarray,
    depth: np.ndarray,
    lens: np.ndarray,
    color: np.ndarray,
    inside: np.ndarray,
    small_lens: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """The product of three shares: of the mask that is explained, of the surfels that lie in no free space, and of
    the colours' variance that agrees."""
    fits, area = np.empty(len(poses)), inside.sum() / (small_lens[0] * small_lens[1])
    for index, pose in enumerate(poses):
        (a, b, c, tx), (d, e, f, ty), (g, h, i, tz) = pose[0], pose[1], pose[2]
        agreeing = covered = floating = astray = shown = squares = errors = 0.0
        sums = np.zeros((2, 3))
        for surfel in range(len(points)):
            p, q, r = points[surfel, 0], points[surfel, 1], points[surfel, 2]
            x, y, z = a * p + b * q + c * r + tx, d * p + e * q + f * r + ty, g * p + h * q + i * r + tz
            p, q, r = normals[surfel, 0], normals[surfel, 1], normals[surfel, 2]
            facing = -((a * p + b * q + c * r) * x + (d * p + e * q + f * r) * y + (g * p + h * q + i * r) * z) / z
            if facing < 0.1 or z < 0.03:
                continue
            u, v = x / z * lens[0] + lens[2] + 0.5, y / z * lens[1] + lens[3] + 0.5
            if not (0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]):
                continue
            measured = depth[int(v), int(u)]
            gap = (measured - z) * min(facing + 0.2, 1) / tolerance if measured > 0 else 0.0
            u, v = x / z * small_lens[0] + small_lens[2] + 0.5, y / z * small_lens[1] + small_lens[3] + 0.5
            own = inside[int(v), int(u)] if 0 <= u < inside.shape[1] and 0 <= v < inside.shape[0] else 0.0
            near = facing * max(1 - gap * gap, 0)
            floating += facing * min(max(gap - 0.5, 0), 1)
            astray += near * (1 - own)
            agreeing += near * own
            covered += near * own * patch / (z * z)
            if own > 0.5 and gap > -1.5:
                shown += facing
                for channel in range(3):
                    here, there = color[int(v), int(u), channel], tones[surfel, channel]
                    sums[0, channel] += facing * here
                    sums[1, channel] += facing * there
                    squares += facing * (here * here + there * there)
                    errors += facing * (here - there) ** 2
        shown = max(shown, 1e-6)
        squares -= np.square(sums).sum() / shown
        errors -= np.square(sums[0] - sums[1]).sum() / shown
        alike = 1 - errors / (squares + 0.03 * shown)
        explained = min(covered / area, 1)
        fits[index] = (
            explained * agreeing / (agreeing + 2 * floating + 0.3 * astray + 1e-6) * (1 + max(alike, -0.5) * 2) / 3
        )
    return fits
