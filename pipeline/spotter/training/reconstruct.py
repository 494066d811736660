"""Reconstruct an item's surface: TSDF fusion of its depth, carved by its masks, and coloured from its images.

The masks give the shape where a black or clear pack gives no depth, and they close the underside.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numba
import numpy as np
from pykdtree.kdtree import KDTree
from scipy import ndimage

from minimarket.core.camera import look_at, moved
from minimarket.core.imaging import disc, filled
from minimarket.dataset.view_frames import ViewFrame
from minimarket.pipeline.spotter.surface import Surface, lens_of, render, unit

_VOXELS = 250_000
_FINEST_VOXEL = 0.0012
"""Metres."""
_TRUNCATION = 0.005
"""Metres: a few times a depth camera's noise at the rig's distance."""
_SURFELS = 36_000
_VIEW_SURFELS = 6000
_FINEST_SPACING = 0.0009
"""Metres: about a pixel of a camera at arm's length."""
_FAULTY_MASKS = 0.09
"""The share of the views that may wrongly leave a point outside their mask."""
_MIRROR_TOLERANCE = 0.005
"""Metres."""
_MIRRORED_SHARE = 0.92
"""An item is taken to be the same underneath as on top if mirroring it keeps this much of what the cameras saw."""


def fuse(views: Sequence[ViewFrame], floors: Sequence[np.ndarray]) -> Surface | None:
    """`to_table` of each view is to the item's frame. Each floor is a plane (a, b, c, d) that the item rested on."""
    views = [_densified(view) for view in views]
    if (bounds := _bounds(views)) is None:
        return None
    low, high = bounds
    voxel = max(float(np.prod(high - low) / _VOXELS) ** (1 / 3), _FINEST_VOXEL)
    low, high = low - 2 * voxel, high + 2 * voxel
    field, measured = _distance_field(views, low, np.ceil((high - low) / voxel).astype(int) + 1, voxel)
    points = np.concatenate([moved(_points(view, 2), view.to_table) for view in views if view.to_table is not None])
    field, measured = _with_thin_walls(ndimage.gaussian_filter(field, 0.6), measured, (points - low) / voxel, voxel)
    x, y, z = np.ogrid[tuple(map(slice, field.shape))]
    for a, b, c, d in floors:
        field = np.maximum(field, -(voxel * (a * x + b * y + c * z) + low @ (a, b, c) + d)).astype(np.float32)
    if field.min() >= 0:
        return None

    top = np.flatnonzero((field < 0).any(axis=(0, 1)))[-1] + 0.5
    flip = top - low[2] / voxel  # In voxels, z becomes flip - z when the item is turned over.
    mirror = ndimage.shift(field[..., ::-1], (0, 0, flip - field.shape[2] + 1), order=1, cval=_TRUNCATION)
    shell = measured & (np.abs(field) < voxel)
    mirrored = len(floors) == 1 and shell.any() and (mirror[shell] < 0.9 * _MIRROR_TOLERANCE).mean() > _MIRRORED_SHARE
    if mirrored:
        field = np.where(measured | (z > flip / 2), field, np.maximum(field, mirror))

    surface = _surfels(field, low, voxel)
    return _colored(surface, views, 2 * low[2] + flip * voxel if mirrored else None)


def from_one_view(view: ViewFrame) -> Surface | None:
    """The part of the surface that a view with no pose shows, centred and facing -z."""
    frame, measured = view.frame, view.mask & (view.frame.depth > 0)
    if np.count_nonzero(measured) < 50:
        return None
    pixel = float(np.median(frame.depth[measured])) / frame.camera.fx
    spacing = max(float(pixel * (np.count_nonzero(view.mask) / _VIEW_SURFELS) ** 0.5), _FINEST_SPACING)
    depth = cv2.bilateralFilter(cv2.medianBlur(filled(frame.depth, measured), 3), -1, _TRUNCATION, 0.002 / pixel)
    color = filled(frame.color, view.mask)
    size = tuple(max(2, round(side * pixel / spacing)) for side in view.mask.shape[::-1])
    how = cv2.INTER_AREA if spacing > pixel else cv2.INTER_LINEAR
    depth, color, share = (cv2.resize(a, size, interpolation=how) for a in (depth, color, view.mask.astype("f4")))
    points, inside = frame.camera.resized(*size).rays() * depth[..., None], share > 0.5
    normals = np.cross(*np.gradient(cv2.GaussianBlur(points, (0, 0), 1.2), axis=(0, 1)))
    colors = np.dstack([color, np.full_like(color[..., 0], 255)])
    if not inside.any():
        return None
    centre = points[inside].mean(axis=0)
    ahead = look_at(np.zeros(3), centre, (0, -1, 0))[:3, :3].astype(np.float32)
    return Surface((points[inside] - centre) @ ahead, unit(normals[inside]) @ ahead, colors[inside], spacing)


def _densified(view: ViewFrame) -> ViewFrame:
    """A depth camera may have fewer pixels than its colour camera, which leaves gaps between its points."""
    known = view.frame.depth > 0
    near = cv2.morphologyEx(known.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) * view.mask
    return replace(view, frame=replace(view.frame, depth=cv2.medianBlur(filled(view.frame.depth, known), 3) * near))


def _bounds(views: Sequence[ViewFrame]) -> tuple[np.ndarray, np.ndarray] | None:
    """Of the visual hull, which is carved coarsely about the point where the views' lines of sight meet."""
    across, eyes, reaches = [], [], []
    for view in views:
        assert view.to_table is not None
        rays = unit(view.frame.camera.rays()[view.mask][::7])
        sight = unit(rays.mean(axis=0))
        across.append(np.eye(3) - np.outer(*[view.to_table[:3, :3] @ sight] * 2))
        eyes.append(view.to_table[:3, 3])
        reaches.append(np.linalg.norm(rays - sight, axis=1).max())
    points = np.concatenate([moved(_points(view, 5), view.to_table) for view in views if view.to_table is not None])
    if len(points) > 30:
        middle = np.median(points, axis=0)
    else:
        middle = np.linalg.lstsq(np.sum(across, axis=0), np.einsum("vij,vj->i", across, eyes))[0]
    reach = 1.5 * float(np.percentile(np.linalg.norm(eyes - middle, axis=1) * reaches, 90))
    voxel = reach / 20
    inside = np.argwhere(_distance_field(views, middle - reach, np.full(3, 41), voxel, 2 * voxel)[0] < 0.7 * voxel)
    if not len(inside):
        return None
    return middle - reach + voxel * (inside.min(axis=0) - 0.5), middle - reach + voxel * (inside.max(axis=0) + 0.5)


def _points(view: ViewFrame, every: int) -> np.ndarray:
    depth, rays = view.frame.depth[::every, ::every], view.frame.camera.rays()[::every, ::every]
    return rays[depth > 0] * depth[depth > 0, None]


def _with_thin_walls(
    field: np.ndarray, measured: np.ndarray, places: np.ndarray, voxel: float
) -> tuple[np.ndarray, np.ndarray]:
    """The two sides of a bowl's wall cancel in a TSDF. So put a wall wherever points crowd far from any solid."""
    cells = np.ravel_multi_index(tuple(np.rint(places).astype(int).T), field.shape, mode="clip")
    density = ndimage.gaussian_filter(np.bincount(cells, minlength=field.size).reshape(field.shape).astype("f4"), 1)
    around = ndimage.maximum_filter(density, 5)
    if len(cells) < _SURFELS // 10:
        return field, measured
    peak = np.maximum(around, 0.25 * np.median(around.flat[cells[::16]]))
    wall = 4 * voxel * (0.75 - density / peak)
    thin = ndimage.minimum_filter(field, 5) > -voxel
    return np.where(thin, np.minimum(field, wall), field), measured | (thin & (wall < voxel))


def _distance_field(
    views: Sequence[ViewFrame], low: np.ndarray, shape: np.ndarray, voxel: float, truncation: float = _TRUNCATION
) -> tuple[np.ndarray, np.ndarray]:
    """The truncated signed distance at each voxel, negative inside, and whether any depth says so."""
    sums = np.zeros((*shape, 2), np.float32)
    outside = np.full((*shape, 1 + int(_FAULTY_MASKS * len(views))), -truncation, np.float32)
    from_grid = np.diag([voxel, voxel, voxel, 1.0])
    from_grid[:3, 3] = low
    for view in views:
        assert view.to_table is not None
        mask = np.pad(view.mask, 1).view(np.uint8)
        border = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3) - cv2.distanceTransform(mask, cv2.DIST_L2, 3)
        to_camera = (np.linalg.inv(view.to_table) @ from_grid).astype(np.float32)
        depth = np.pad(view.frame.depth, 1)
        lens = lens_of(view.frame.camera) + np.array([0, 0, 1, 1], np.float32)
        _integrate(sums, outside, to_camera, lens, depth, border - 0.5 * np.sign(border), truncation)
    measured = sums[..., 1] > max(0.2, 0.012 * len(views))
    fused = np.where(measured, sums[..., 0] / np.maximum(sums[..., 1], 1e-6), -truncation)
    return np.maximum(fused, outside[..., -1].clip(max=truncation)), measured & (fused < 0.9 * truncation)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _integrate(
    sums: np.ndarray,
    outside: np.ndarray,
    to_camera: np.ndarray,
    lens: np.ndarray,
    depth: np.ndarray,
    border: np.ndarray,
    truncation: float,
) -> None:
    """`outside` keeps each voxel's few largest distances beyond a mask, the largest first."""
    height, width = depth.shape
    (a, b, c, tx), (d, e, f, ty), (g, h, m, tz) = to_camera[0], to_camera[1], to_camera[2]
    for i in range(sums.shape[0]):
        for j in range(sums.shape[1]):
            for k in range(sums.shape[2]):
                if outside[i, j, k, -1] >= truncation:
                    continue
                z = max(g * i + h * j + m * k + tz, 0.01)
                u = (a * i + b * j + c * k + tx) / z * lens[0] + lens[2]
                v = (d * i + e * j + f * k + ty) / z * lens[1] + lens[3]
                column, row = int(min(max(u + 0.5, 0), width - 1)), int(min(max(v + 0.5, 0), height - 1))
                beyond = (border[row, column] + max(abs(u - column) + abs(v - row) - 1, 0)) * z / lens[0]
                for rank in range(outside.shape[3]):
                    if beyond > outside[i, j, k, rank]:
                        beyond, outside[i, j, k, rank] = outside[i, j, k, rank], beyond
                gap = depth[row, column] - z
                if depth[row, column] > 0 and gap > -truncation:
                    weight = 1 + min(gap, 0) / truncation / 2
                    sums[i, j, k, 0] += weight * min(gap, truncation)
                    sums[i, j, k, 1] += weight


def _surfels(field: np.ndarray, low: np.ndarray, voxel: float) -> Surface:
    """A surfel wherever the surface crosses a line of a finer grid that is nearly normal to it."""
    faces = sum(np.count_nonzero(np.diff(field < 0, axis=axis)) for axis in range(3))
    spacing = max(float(voxel * (faces / _SURFELS) ** 0.5 * 0.85), _FINEST_SPACING)
    step, slopes, places, normals = spacing / voxel, np.gradient(field), [], []
    for axis in range(3):
        layers = np.moveaxis(field, axis, 0)
        size = tuple(int((side - 1) / step) + 1 for side in layers.shape[:0:-1])
        shrink = np.array([[step, 0, 0], [0, step, 0]])
        fine = np.stack([cv2.warpAffine(layer, shrink, size, flags=1 | cv2.WARP_INVERSE_MAP) for layer in layers])
        along, down, across = np.nonzero(np.diff(fine < 0, axis=0))
        before, after = fine[along, down, across], fine[along + 1, down, across]
        place: list[np.ndarray] = [down * step, across * step]
        place.insert(axis, along + before / (before - after))
        normal = unit(np.column_stack([ndimage.map_coordinates(slope, place, order=1) for slope in slopes]))
        own = np.abs(normal[:, axis]) > 0.93 * np.abs(normal).max(axis=1)
        places.append(np.column_stack(place)[own])
        normals.append(normal[own])
    points = (low + voxel * np.concatenate(places)).astype(np.float32)
    return Surface(points, np.concatenate(normals), np.zeros((len(points), 4), np.uint8), spacing)


def _colored(surface: Surface, views: Sequence[ViewFrame], height: float | None) -> Surface:
    """Each surfel takes its colour mostly from the views that face it. `height` says to mirror the top underneath."""
    samples = []
    for view in views:
        assert view.to_table is not None
        camera, to_camera = view.frame.camera, np.linalg.inv(view.to_table)
        small = camera.resized(max(camera.width // 6, 1), max(camera.height // 6, 1))
        front = render(surface.coarse, to_camera, small).depth
        points = moved(surface.points, to_camera)
        facing = -np.einsum("ni,ni->n", surface.normals @ to_camera[:3, :3].T.astype("f4"), points) / points[:, 2]
        which = np.flatnonzero(facing > 0.15)
        inner = cv2.erode(view.mask.view(np.uint8), disc(1))
        pixels, slack = camera.project(points[which]), 2 * surface.coarse.spacing
        colors, shown = _sampled(pixels, points[which, 2] - slack, view.frame.color, inner, front)
        samples.append((which[shown], facing[which[shown]].clip(max=1), colors[shown]))
    which, facing, colors = map(np.concatenate, zip(*samples, strict=True))
    sums = _blended(which, facing, colors, len(surface.points))
    seen = sums[:, 3] > 0
    colors = np.column_stack([sums[:, :3] / np.maximum(sums[:, 3:], 1e-30) + 0.5, 255 * seen]).astype(np.uint8)
    if seen.any() and not seen.all():
        sources = surface.points[~seen]
        if height is not None:
            sources[:, 2] = np.where(surface.normals[~seen, 2] < 0, height - sources[:, 2], sources[:, 2])
        colors[~seen, :3] = colors[seen, :3][KDTree(surface.points[seen]).query(sources, eps=1)[1]]
    return Surface(surface.points, surface.normals, colors, surface.spacing)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _sampled(
    pixels: np.ndarray, depths: np.ndarray, color: np.ndarray, mask: np.ndarray, front: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bilinear colour at each pixel, and whether it is on the item with nothing in front."""
    (height, width), colors, shown = mask.shape, np.zeros((len(pixels), 3), np.float32), np.zeros(len(pixels), np.bool_)
    for index in range(len(pixels)):
        u, v = pixels[index, 0], pixels[index, 1]
        if not (0 <= u < width - 1 and 0 <= v < height - 1 and mask[int(v + 0.5), int(u + 0.5)]):
            continue
        shown[index] = not 0 < front[int(v * front.shape[0] / height), int(u * front.shape[1] / width)] < depths[index]
        column, row = int(u), int(v)
        across, down = u - column, v - row
        for channel in range(3):
            upper = color[row, column, channel] * (1 - across) + color[row, column + 1, channel] * across
            lower = color[row + 1, column, channel] * (1 - across) + color[row + 1, column + 1, channel] * across
            colors[index, channel] = upper * (1 - down) + lower * down
    return colors, shown


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _blended(which: np.ndarray, facing: np.ndarray, colors: np.ndarray, count: int) -> np.ndarray:
    """Weighted sums of each surfel's colours, and of the weights. A view that is whiter than most saw a highlight."""
    whiteness, sums = np.zeros((count, 2)), np.zeros((count, 4))
    for index, surfel in enumerate(which):
        whiteness[surfel, 0] += facing[index] * min(colors[index, 0], colors[index, 1], colors[index, 2])
        whiteness[surfel, 1] += facing[index]
    for index, surfel in enumerate(which):
        excess = min(colors[index, 0], colors[index, 1], colors[index, 2]) / (
            whiteness[surfel, 0] / whiteness[surfel, 1] + 20
        )
        weight = facing[index] ** 6 / (1 + excess**16)
        for channel in range(3):
            sums[surfel, channel] += weight * colors[index, channel]
        sums[surfel, 3] += weight
    return sums
