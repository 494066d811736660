"""The pinhole camera and rigid motions. Axes are x right, y down, z forward; lengths are metres."""

from functools import lru_cache

import msgspec
import numpy as np


class Pinhole(msgspec.Struct, frozen=True, gc=False):
    """Intrinsics in pixels, a pixel's centre being at whole numbers. `distortion` is OpenCV's k1, k2, p1, p2, k3."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 0.0)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def rays(self) -> np.ndarray:
        """H×W×3, read-only: the point that each pixel sees at a depth of one metre."""
        return _rays(self)

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The rays' x and y. Without distortion they are one row and one column, which take no memory to speak of."""
        if any(self.distortion):
            return self.rays()[..., 0], self.rays()[..., 1]
        columns, rows = np.arange(self.width, dtype=np.float32), np.arange(self.height, dtype=np.float32)
        return (columns - self.cx) / self.fx, ((rows - self.cy) / self.fy)[:, None]

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixel (column, row) of each of …×3 points in the camera's frame."""
        x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
        if any(self.distortion):
            k1, k2, p1, p2, k3 = self.distortion
            r2 = x * x + y * y
            radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            x, y = (
                x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            )
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], axis=-1)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Pinhole":
        return msgspec.structs.replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def resized(self, width: int, height: int) -> "Pinhole":
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return Pinhole(width, height, self.fx * sx, self.fy * sy, cx, cy, self.distortion)


@lru_cache(maxsize=24)
def _rays(camera: Pinhole) -> np.ndarray:
    rays = np.ones((camera.height, camera.width, 3), np.float32)
    if any(camera.distortion):
        import cv2

        columns, rows = np.arange(camera.width, dtype=np.float32), np.arange(camera.height, dtype=np.float32)
        pixels = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 1, 2)
        straight = cv2.undistortPoints(pixels, camera.matrix, np.array(camera.distortion))
        rays[..., :2] = straight.reshape(camera.height, camera.width, 2)
    else:
        rays[..., 0], rays[..., 1] = camera.slopes()
    rays.flags.writeable = False
    return rays


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """…×3 points after a 4×4 rigid motion, in the points' own precision."""
    pose = pose.astype(points.dtype)
    turned = points @ pose[:3, :3].T.copy()
    for axis in range(3):  # Broadcasting along an axis of three is several times as slow.
        turned[..., axis] += pose[axis, 3]
    return turned


def spin(degrees: float) -> np.ndarray:
    """4×4: a turn about z, anticlockwise seen from above. At a table angle, from the table's frame to the rig's."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def unseen_from_beside(depth: np.ndarray, focal_baseline: float) -> np.ndarray:
    """Pixels that something nearer hides from the right-hand lens of the stereo pair."""
    there = np.arange(depth.shape[1], dtype=np.float32) - focal_baseline / depth
    return there > np.minimum.accumulate(there[:, ::-1], axis=1)[:, ::-1] + 0.5


def look_at(eye: np.ndarray, target: np.ndarray, up: tuple[float, float, float] = (0, 0, 1)) -> np.ndarray:
    """The 4×4 pose, from the camera's frame to the world's, of a camera at `eye` that faces `target`."""
    forward = np.asarray(target, np.float64) - eye
    forward /= np.linalg.norm(forward)
    right = np.cross(forward, up)
    if np.linalg.norm(right) < 1e-6:  # Looking along `up`: any roll will do.
        right = np.cross(forward, np.roll(up, 1))
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    return pose
