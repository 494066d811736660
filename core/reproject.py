"""Turn a cloud back into the frame that its camera saw."""

from dataclasses import dataclass, field

import cv2
import numba
import numpy as np

from minimarket.core.camera import Pinhole, moved
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.estimate_camera import MIN_POINTS, Viewpoint, find_viewpoint
from minimarket.core.frame import Frame
from minimarket.core.imaging import filled

_MAX_PIXELS = 750_000
_MOST_HIDDEN = 0.04
"""One camera's cloud hides about a thousandth of its points from that camera, and a fused one 5% or more."""
_COARSER = 0.85
"""A little coarser than the camera's own pixels, so that nearly every pixel gets a point."""
_SPECKS, _GLARE = 0.02, 0.05
"""The radius of the holes that are coloured in, as a share of the picture's height: in a view, and in a scene."""


@dataclass(frozen=True)
class Framed:
    frame: Frame
    pixels: np.ndarray | None = None
    """Each point's pixel in the flattened frame, or -1. None where the points are the pixels."""
    to_cloud: np.ndarray = field(default_factory=lambda: np.eye(4))
    """4×4, from the camera's frame to the cloud's."""

    def per_point(self, labels: np.ndarray) -> np.ndarray:
        return labels.ravel() if self.pixels is None else np.append(labels.ravel(), labels.dtype.type(0))[self.pixels]


def framed(cloud: Cloud) -> Framed | None:
    """A coloured cloud as a frame, or None if it has too few points to show anything."""
    measured = cloud.measured()
    if np.count_nonzero(measured) < MIN_POINTS:
        return None
    if cloud.grid and (organised := _organised(cloud, measured, *cloud.grid)):
        return organised
    real = cloud if measured.all() else cloud.select(measured)
    viewpoint = find_viewpoint(real.points)
    frame, seen = photograph(real, viewpoint, _GLARE)
    if (hidden := float((seen < 0).mean())) > _MOST_HIDDEN:
        raise MinimarketError(
            f"it is not one camera's view: from the best viewpoint, {hidden:.0%} of its points lie behind others. "
            "Give each camera's cloud as a scene of its own."
        )
    pixels = np.full(len(cloud), -1, np.int32)
    pixels[measured] = seen
    return Framed(frame, pixels, viewpoint.pose)


def photograph(cloud: Cloud, viewpoint: Viewpoint, holes: float = _SPECKS) -> tuple[Frame, np.ndarray]:
    """The picture of a cloud without holes, and the pixel that shows each point, or -1."""
    points = moved(cloud.points, np.linalg.inv(viewpoint.pose)).astype(np.float32, copy=False)
    few = points[:: max(1, len(points) // 20_000)]
    slopes = (few[:, :2] / np.maximum(few[:, 2:], 0.05)).clip(-2, 2)
    low, high = slopes.min(axis=0) - 0.01, slopes.max(axis=0) + 0.01
    focal = float(min(_COARSER * viewpoint.focal, (_MAX_PIXELS / np.prod(high - low)) ** 0.5))
    width, height = (int(side) + 2 for side in (high - low) * focal)
    return seen_through(points, cloud.colors, Pinhole(width, height, focal, focal, *(-low * focal).tolist()), holes)


def seen_through(
    points: np.ndarray, colors: np.ndarray | None, lens: Pinhole, holes: float = _SPECKS
) -> tuple[Frame, np.ndarray]:
    """The same, for points that are in the frame of a known camera."""
    if not lens.ideal:  # To where a lens without any would show them at the same pixels.
        slopes = (lens.project(points) - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
        points = np.column_stack([slopes * points[:, 2:], points[:, 2]]).astype(np.float32)
    depth, pixels = _nearest_depths(points, lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy)
    # A lone pixel that its neighbours hide is a far surface showing between the points of a near one.
    nearness = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    closed = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    np.divide(1, closed, out=depth, where=closed > 1.03 * nearness)
    color, known = _gather(points, np.zeros((len(points), 3), np.uint8) if colors is None else colors, depth, pixels)
    return Frame(colored_holes(color, known, holes), depth, lens), pixels


def colored_holes(color: np.ndarray, known: np.ndarray, holes: float = _SPECKS) -> np.ndarray:
    """A cloud has no colour where it has no depth. Small holes take their surroundings' colour, large ones grey."""
    color = filled(color, known).copy()
    side = 2 * max(2, int(len(color) * holes)) + 1
    color[cv2.morphologyEx(known.view(np.uint8), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)) == 0] = 110
    return color


def _organised(cloud: Cloud, measured: np.ndarray, height: int, width: int) -> Framed | None:
    """Fit the 3×4 projection that takes each point to its own pixel, wherever the cloud has been moved."""
    index = np.flatnonzero(measured)
    index = index[np.linspace(0, len(index) - 1, 1500).astype(int)]
    places = np.column_stack([index % width, index // width]) / width
    middle = cloud.points[index].mean(axis=0, dtype=np.float64)
    points = np.column_stack([cloud.points[index] - middle, np.ones(len(index))])
    blank = np.zeros_like(points)
    system = np.vstack(
        [np.hstack([points, blank, -places[:, :1] * points]), np.hstack([blank, points, -places[:, 1:] * points])]
    )
    _, spreads, basis = np.linalg.svd(system, full_matrices=False)
    projection = basis[-1].reshape(3, 4)
    projection /= np.linalg.norm(projection[2, :3]) * np.sign(projection[2, 3]) + 1e-30
    images = points @ projection.T
    if spreads[-2] < 3 * spreads[-1] + 1e-6 or not (images[:, 2] > 0).all():
        return None
    if np.median(np.abs(images[:, :2] / images[:, 2:] - places)) > 0.01 or cloud.colors is None:
        return None
    across, down, axis = projection[0, :3] * width, projection[1, :3] * width, projection[2, :3]
    fx, fy = (float(np.linalg.norm(np.cross(row, axis))) for row in (across, down))
    depth = (cloud.points - middle.astype(cloud.points.dtype)) @ axis.astype(cloud.points.dtype) + projection[2, 3]
    depth = np.where(measured, depth, 0).astype(np.float32).reshape(height, width)
    color = cloud.colors.reshape(height, width, 3)
    if not measured.all() and cloud.colors[~measured][::16].std(axis=0).max() < 1:
        color = colored_holes(color, depth > 0, _GLARE)
    lens, pose = Pinhole(width, height, fx, fy, float(across @ axis), float(down @ axis)), np.eye(4)
    to_camera = np.linalg.solve(lens.matrix, projection * np.array([[width], [width], [1]]))
    left, _, right = np.linalg.svd(to_camera[:, :3])
    pose[:3, :3] = (left @ right).T
    pose[:3, 3] = middle - pose[:3, :3] @ to_camera[:, 3]
    return Framed(Frame(color, depth, lens), None, pose)


@numba.njit(cache=True, nogil=True)
def _nearest_depths(
    points: np.ndarray, width: int, height: int, fx: float, fy: float, cx: float, cy: float
) -> tuple[np.ndarray, np.ndarray]:
    depth, pixels = np.zeros(height * width, np.float32), np.full(len(points), -1, np.int32)
    for index in range(len(points)):
        z = points[index, 2]
        if z > 0.05:
            column, row = points[index, 0] / z * fx + cx + 0.5, points[index, 1] / z * fy + cy + 0.5
            if 0 <= column < width and 0 <= row < height:
                pixel = pixels[index] = int(row) * width + int(column)
                if depth[pixel] == 0 or z < depth[pixel]:
                    depth[pixel] = z
    return depth.reshape(height, width), pixels


@numba.njit(cache=True, nogil=True)
def _gather(
    points: np.ndarray, colors: np.ndarray, depth: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Average the colours of each pixel's visible points. A hidden point moves to a nearby pixel of its own depth."""
    height, width = depth.shape
    # Points come in any order, so the fewer bytes a pixel takes, the fewer wait on memory.
    sums, flat = np.zeros((height * width, 4), np.uint16), depth.ravel()
    for index in range(len(points)):
        pixel, z = pixels[index], points[index, 2]
        if pixel < 0:
            continue
        if z < flat[pixel] * 1.02:
            if sums[pixel, 3] < 256:
                for channel in range(3):
                    sums[pixel, channel] += colors[index, channel]
                sums[pixel, 3] += 1
            continue
        row, column = divmod(pixel, width)
        pixels[index], closest = -1, 0.03 * z
        for y in range(max(row - 3, 0), min(row + 4, height)):
            for x in range(max(column - 3, 0), min(column + 4, width)):
                if abs(depth[y, x] - z) < closest:
                    pixels[index], closest = y * width + x, abs(depth[y, x] - z)
    color = np.zeros((height * width, 3), np.uint8)
    for pixel in range(len(color)):
        share = np.float32(1) / np.float32(max(sums[pixel, 3], 1))
        for channel in range(3):
            color[pixel, channel] = sums[pixel, channel] * share + np.float32(0.5)
    return color.reshape(height, width, 3), (sums[:, 3] > 0).reshape(height, width)
