"""Noticing that a camera has moved since the empty table was recorded."""

import cv2
import numpy as np

from minimarket.core.camera import moved
from minimarket.rig.calibrated import Volume
from minimarket.rig.capture.cutting import Cutter
from minimarket.rig.capture.outline import brightness
from minimarket.rig.devices import Snapshot
from minimarket.rig.geometry import rim

KNOCK = 0.0025
"""The shift at the table, in metres, from which a camera counts as knocked."""

_WIDTH = 320
_FEWEST = 12


def displacement(cutter: Cutter, volume: Volume, snapshot: Snapshot) -> float:
    """How far the surroundings seem to have shifted, in metres at the table's distance.

    A turn of the camera slides the colour picture, and a push changes the table's depth. Both measures are taken
    over many places, so that neither the item nor a passer-by moves them.
    """
    return max(_slide(cutter, volume, snapshot), _lift(cutter, snapshot))


def _slide(cutter: Cutter, volume: Volume, snapshot: Snapshot) -> float:
    lens, empty = snapshot.optics.color, cutter.camera.empty.color
    shrink = max(1, lens.width // _WIDTH)
    small = lens.resized(lens.width // shrink, lens.height // shrink)
    then, now = (
        cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (small.width, small.height), interpolation=cv2.INTER_AREA)
        for picture in (empty, snapshot.color)
    )
    now = cv2.convertScaleAbs(now, alpha=1 / max(brightness(snapshot.color, empty), 0.05))

    pose = snapshot.optics.color_pose(cutter.camera.pose)
    edge = moved(rim(volume.radius, 10), np.linalg.inv(pose))
    still = np.full(then.shape, 255, np.uint8)
    if edge[:, 2].min() > 0.01:  # Scuffs on the platter turn with it.
        cv2.fillConvexPoly(still, small.project(edge).astype(np.int32), [0])
    marks = cv2.goodFeaturesToTrack(then, 100, 0.03, 8, mask=still)
    if marks is None:
        return 0.0
    there, found, error = cv2.calcOpticalFlowPyrLK(
        then, now, marks, marks.copy(), winSize=(13, 13), minEigThreshold=5e-4
    )
    back = cv2.calcOpticalFlowPyrLK(now, then, there, there.copy(), winSize=(13, 13))[0]
    shifts, strays = (np.linalg.norm((places - marks).reshape(-1, 2), axis=1) for places in (there, back))
    tracked = (found.ravel() > 0) & (strays < 0.3) & (error.ravel() < 12)
    if tracked.sum() < _FEWEST:
        return 0.0
    return float(np.quantile(shifts[tracked], 0.35) / small.fx * np.linalg.norm(pose[:3, 3]))


def _lift(cutter: Cutter, snapshot: Snapshot) -> float:
    optics, pose = snapshot.optics, cutter.camera.pose
    stride = max(1, optics.depth.height // 90)
    rays, then, now = (
        picture[::stride, ::stride] for picture in (optics.depth.rays(), cutter.camera.empty.depth, snapshot.depth)
    )
    now = now * np.float32(optics.depth_scale)
    before, after = (moved(rays * depth[..., None], pose)[..., 2] for depth in (then, now))
    level = (then > 0) & (now > 0) & (np.abs(before) < 0.1) & (then < 2 * np.linalg.norm(pose[:3, 3]))
    return abs(float(np.median((after - before)[level]))) if level.sum() > 10 * _FEWEST else 0.0
