"""Every camera's pose, the table's axis and its angle at each stop, fitted together to sightings of the board.

Poses come out in a frame with z up the axis. Sightings cannot tell how high the table top is, nor where x points.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

from minimarket.calibration.sighting import Sighting
from minimarket.core.camera import Pinhole, moved
from minimarket.core.errors import MinimarketError

MIN_STOPS = 4
_NOISE = 0.5
"""Pixels. A corner that misses by much more pulls no harder for it."""

Sightings = Mapping[str, Mapping[int, Sighting]]
"""By camera, then by the number of the stop."""


class PoorCalibration(MinimarketError):
    """The measurements do not give a calibration that can be trusted."""


@dataclass(frozen=True)
class Geometry:
    poses: dict[str, np.ndarray]
    """From each colour camera's frame to the rig's."""
    board: np.ndarray
    """From the board's frame to the table's."""
    angles: dict[int, float]
    """In radians, anticlockwise, at each stop where the board was seen. Whole turns are not told apart."""


def solve(sightings: Sightings, lenses: Mapping[str, Pinhole]) -> Geometry:
    """No first guess is needed: each sighting gives a pose of its own."""
    if blind := [f'"{name}" ({len(seen)})' for name, seen in sightings.items() if len(seen) < MIN_STOPS]:
        raise PoorCalibration(
            f"each camera must find the board at {MIN_STOPS} stops or more, unlike {', '.join(blind)}. "
            "Check with `minimarket doctor --pictures DIR` that the board is in view and free of glare. "
            "For a camera less than 15° above the table, prop one edge of the board up by about 5 cm."
        )
    return _adjust(_chain(sightings, _board_on_table(sightings)), sightings, lenses)


def unseen_errors(geometry: Geometry, sightings: Sightings, lenses: Mapping[str, Pinhole]) -> dict[str, float]:
    """Each camera's RMS error at the board, in metres, on stops that its pose was not fitted to."""
    misses: dict[str, list[np.ndarray]] = {name: [] for name in sightings}
    halves = [{name: dict(list(seen.items())[half::2]) for name, seen in sightings.items()} for half in (0, 1)]
    for fitted, unseen in (halves, halves[::-1]):
        fit = _adjust(geometry, fitted, lenses, angles=False)
        for name, seen in unseen.items():
            points, pixels, stops = _stacked(seen)
            ahead = _in_camera(points, fit.board, np.array([fit.angles[stop] for stop in stops]), fit.poses[name])
            misses[name].append((lenses[name].project(ahead) - pixels) * ahead[:, 2:] / lenses[name].fx)
    return {name: float(np.sqrt(np.mean(np.concatenate(parts) ** 2) * 2)) for name, parts in misses.items()}


def motion(turn: np.ndarray | tuple[float, ...], shift: np.ndarray | tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """4×4, from a rotation vector and a translation."""
    pose = np.eye(4)
    pose[:3] = np.column_stack([Rotation.from_rotvec(turn).as_matrix(), shift])
    return pose


def _board_on_table(sightings: Sightings) -> np.ndarray:
    """Between two stops the board turns about the same line of its own frame, whichever camera looks."""
    pairs = (pair for seen in sightings.values() for pair in itertools.combinations(seen.values(), 2))
    motions = np.array([np.linalg.inv(one.pose) @ other.pose for one, other in pairs])
    if np.degrees(np.median(Rotation.from_matrix(motions[:, :3, :3]).magnitude())) < 2:
        raise PoorCalibration(
            "the board does not turn. Check that it lies on the table, then the motor's supply, wiring and coupling."
        )
    change = (np.eye(3) - motions[:, :3, :3]).reshape(-1, 3)
    directions = np.linalg.svd(change, full_matrices=False)[2]
    up = directions[2] * np.sign(directions[2, 2])  # The print faces upwards.
    across = directions[:2].T
    on_axis = across @ np.linalg.lstsq(change @ across, motions[:, :3, 3].ravel())[0]
    return motion(Rotation.align_vectors([0, 0, 1], up)[0].as_rotvec()) @ motion((0, 0, 0), -on_axis)


def _chain(sightings: Sightings, board: np.ndarray) -> Geometry:
    """A camera of known pose gives a stop's angle, and a stop of known angle gives a camera's pose."""
    links = [(name, stop, sighting) for name, seen in sightings.items() for stop, sighting in seen.items()]
    links.sort(key=lambda link: -len(link[2].points))
    poses: dict[str, np.ndarray] = {}
    angles = {links[0][1]: 0.0}
    while link := next((link for link in links if (link[0] in poses) != (link[1] in angles)), None):
        name, stop, sighting = link
        table_from_camera = board @ np.linalg.inv(sighting.pose)
        if name in poses:
            turn = poses[name] @ np.linalg.inv(table_from_camera)
            angles[stop] = float(np.arctan2(turn[1, 0], turn[0, 0]))
        else:
            poses[name] = motion((0, 0, angles[stop])) @ table_from_camera
    if apart := [f'"{name}"' for name in sightings if name not in poses]:
        raise PoorCalibration(f"{', '.join(apart)} never saw the board when the others did. Lay the board flatter.")
    return Geometry({name: poses[name] for name in sightings}, board, dict(sorted(angles.items())))


def _adjust(start: Geometry, sightings: Sightings, lenses: Mapping[str, Pinhole], angles: bool = True) -> Geometry:
    """Minimise a robust sum of the corners' errors in pixels."""
    seen = {name: _stacked(by_stop) for name, by_stop in sightings.items()}
    # The first angle and the board's height and heading stay as they are: changing them would only move the frame.
    free = list(start.angles)[1:] if angles else []

    def changed(change: np.ndarray) -> Geometry:
        board, turns, cameras = np.split(change, [4, 4 + len(free)])
        poses = {
            name: start.poses[name] @ motion(move[:3], move[3:])
            for name, move in zip(seen, cameras.reshape(-1, 6), strict=True)
        }
        turned = {stop: start.angles[stop] + turn for stop, turn in zip(free, turns, strict=True)}
        tilted = motion((*board[:2], 0), (*board[2:], 0)) @ start.board
        return replace(start, poses=poses, board=tilted, angles=start.angles | turned)

    def misses(change: np.ndarray) -> np.ndarray:
        fit = changed(change)
        by_stop = np.zeros(max(fit.angles) + 1)
        by_stop[list(fit.angles)] = list(fit.angles.values())
        parts = [
            lenses[name].project(_in_camera(points, fit.board, by_stop[stops], fit.poses[name])) - pixels
            for name, (points, pixels, stops) in seen.items()
        ]
        return np.concatenate(parts).ravel()

    change = np.zeros(4 + len(free) + 6 * len(seen))
    for _ in range(3):  # Gauss-Newton. The slopes cost most and change least, so each set serves several steps.
        slopes = approx_fprime(change, misses, 1e-6)
        for _ in range(4):
            missed = misses(change)
            weighted = slopes.T / np.hypot(_NOISE, missed)
            step = np.linalg.solve(weighted @ slopes + 1e-3 * np.eye(len(change)), weighted @ missed)
            change -= step
        if np.abs(step).max() < 1e-6:
            break
    return changed(change)


def _stacked(seen: Mapping[int, Sighting]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points, pixels = zip(*((sighting.points, sighting.pixels) for sighting in seen.values()), strict=True)
    return np.concatenate(points), np.concatenate(pixels), np.repeat(list(seen), list(map(len, points)))


def _in_camera(points: np.ndarray, board: np.ndarray, angles: np.ndarray, pose: np.ndarray) -> np.ndarray:
    x, y, z = moved(points, board).T
    cos, sin = np.cos(angles), np.sin(angles)
    return (np.column_stack([cos * x - sin * y, sin * x + cos * y, z]) - pose[:3, 3]) @ pose[:3, :3]
