"""Finding the board in one colour picture, to a small part of a pixel and from a low angle too."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from minimarket.calibration.board import COLUMNS, DICTIONARY, Board
from minimarket.core.camera import Pinhole, moved

MIN_CORNERS = 10
"""More than a row holds, so they never lie on one line."""

_REACH = 0.22
"""How far from a corner, in squares, the print is still the same when turned half round."""
_OFFSETS = np.array([(x, y, 0) for x in np.linspace(-1, 1, 16) for y in np.linspace(-1, 1, 16)[8:]]) * _REACH


@dataclass(frozen=True)
class Sighting:
    points: np.ndarray
    """N×3 corners in the board's frame."""
    pixels: np.ndarray
    """N×2: where the picture has them."""
    pose: np.ndarray
    """From the board's frame to the camera's, going by this picture alone."""


def find_board(color: np.ndarray, camera: Pinhole, board: Board) -> Sighting | None:
    """The markers say roughly where the board is; its corners are then sought where that puts them."""
    grey = cv2.cvtColor(color, cv2.COLOR_RGB2GRAY)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
    # Seen from low down the markers are too flat to read, until the picture is stretched.
    for stretch in ((1, 1), (1, 3), (3, 1)):
        pose = _pose_by_markers(grey, camera, board, stretch)
        if pose is not None and (sighting := _refine(smooth, camera, board, pose)):
            return sighting
    return None


def depth_ratio(sighting: Sighting, depth: np.ndarray, camera: Pinhole, from_color: np.ndarray) -> float:
    """How far the depth picture, in metres, puts the board, over how far its printed size puts it. NaN if unseen."""
    low, high = sighting.points.min(axis=0), sighting.points.max(axis=0)
    grid = np.stack(np.meshgrid(*np.linspace(low[:2], high[:2], 30).T, 0.0), axis=-1).reshape(-1, 3)
    pose = from_color @ sighting.pose
    pixels = np.rint(camera.project(moved(grid, pose))).astype(int)
    columns, rows = pixels[((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)].T
    normal = pose[:3, 2]
    ratios = depth[rows, columns] * (camera.rays()[rows, columns] @ normal) / (pose[:3, 3] @ normal)
    return float(np.median(ratios[ratios > 0])) if np.count_nonzero(ratios) > 100 else np.nan


def _pose_by_markers(grey: np.ndarray, camera: Pinhole, board: Board, stretch: tuple[int, int]) -> np.ndarray | None:
    stretched = cv2.resize(grey, None, fx=stretch[0], fy=stretch[1], interpolation=cv2.INTER_CUBIC)
    quads, numbers, _ = cv2.aruco.ArucoDetector(DICTIONARY).detectMarkers(stretched)
    if numbers is None:
        return None
    ids = numbers.ravel().astype(int)
    ours = ids < len(board.markers)
    if ours.sum() < 3:
        return None
    pixels = (np.array(quads, np.float64)[ours].reshape(-1, 2) + 0.5) / stretch - 0.5
    points = board.markers[ids[ours]].reshape(-1, 3)
    homography, fitting = cv2.findHomography(points[:, :2], pixels, cv2.RANSAC, 4)  # A misread marker is far off.
    if homography is None or fitting.sum() < 8:
        return None
    return _pose(points[fitting.ravel() > 0], pixels[fitting.ravel() > 0], camera)


def _refine(grey: np.ndarray, camera: Pinhole, board: Board, pose: np.ndarray) -> Sighting | None:
    for least in (COLUMNS, MIN_CORNERS):
        pixels, found = _corners(grey, camera, board, pose)
        if found.sum() < least:
            return None
        pose = _pose(board.corners[found], pixels[found], camera)
    sighting = Sighting(board.corners[found], pixels[found], pose)
    misses = np.linalg.norm(camera.project(moved(sighting.points, pose)) - sighting.pixels, axis=1)
    return sighting if np.median(misses) < 2 else None


def _corners(grey: np.ndarray, camera: Pinhole, board: Board, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner as the centre of the symmetry around it, which neither blur nor slant moves; and which are sure."""
    corners, offsets = board.corners[:, None], _OFFSETS * board.square
    guess = camera.project(moved(corners, pose))
    around = camera.project(moved(np.stack([corners + offsets, corners - offsets]), pose))
    shift = np.zeros_like(guess)

    def read(nudge: tuple[float, float] = (0, 0)) -> np.ndarray:
        return map_coordinates(grey, np.moveaxis(around + shift + nudge, -1, 0)[::-1], order=1, mode="nearest")

    for _ in range(6):
        values = read()
        slopes = np.stack([read((0.5, 0)) - read((-0.5, 0)), read((0, 0.5)) - read((0, -0.5))], axis=-1)
        slope, difference = slopes[0] - slopes[1], values[0] - values[1]
        across = slope.transpose(0, 2, 1)
        shift -= np.linalg.solve(across @ slope + np.eye(2), across @ difference[..., None]).transpose(0, 2, 1)

    values = read()
    spread = values.std(axis=(0, 2))
    symmetric = (values[0] - values[1]).std(axis=1) < 0.6 * spread
    near = np.abs(_OFFSETS).max(axis=1) < _REACH / 2
    checker = np.sign(_OFFSETS[:, 0]) * near / near.sum()
    contrast = np.abs(values.mean(axis=0) @ checker)
    placed = around + shift
    inside = ((placed >= 0) & (placed <= (camera.width - 1, camera.height - 1))).all(axis=(0, 2, 3))
    return (guess + shift)[:, 0], symmetric & inside & (contrast > np.maximum(3, 0.3 * spread))


def _pose(points: np.ndarray, pixels: np.ndarray, camera: Pinhole) -> np.ndarray:
    lens = camera.matrix, np.array(camera.distortion)
    _, turn, shift = cv2.solvePnP(points, pixels, *lens, flags=cv2.SOLVEPNP_SQPNP)
    turn, shift = cv2.solvePnPRefineLM(points, pixels, *lens, turn, shift)
    pose = np.eye(4)
    pose[:3] = np.column_stack([cv2.Rodrigues(turn)[0], shift])
    return pose
