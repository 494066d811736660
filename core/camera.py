"""The pinhole camera and rigid motions. Axes are x right, y down, z forward; lengths are metres."""

from functools import lru_cache

import msgspec
import numpy as np

_MOST_STEPS = 20
_PRECISION = 0.001
"""Pixels."""
_NUDGE = 1e-6
_BLOCK = 8192
"""Pixels that are undistorted together, so that they stay in the processor's cache."""


class Pinhole(msgspec.Struct, frozen=True, gc=False):
    """Intrinsics in pixels, a pixel's centre being at whole numbers."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)
    """OpenCV's k1, k2, p1, p2, and then any of k3, k4 to k6 and s1 to s4. For a `fisheye`, its k1 to k4."""
    fisheye: bool = False
    """The Kannala-Brandt model, which ROS calls `equidistant`."""

    @property
    def ideal(self) -> bool:
        return not (self.fisheye or any(self.distortion))

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def rays(self) -> np.ndarray:
        """H×W×3, read-only: the point that each pixel sees at a depth of one metre."""
        return _rays(self)

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The rays' x and y. Without distortion they are one row and one column, which take no memory to speak of."""
        if not self.ideal:
            return self.rays()[..., 0], self.rays()[..., 1]
        columns, rows = np.arange(self.width, dtype=np.float32), np.arange(self.height, dtype=np.float32)
        return (columns - self.cx) / self.fx, ((rows - self.cy) / self.fy)[:, None]

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixel (column, row) of each of …×3 points in the camera's frame."""
        x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
        if not self.ideal:
            x, y = _distorted(self, x, y)
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], axis=-1)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Pinhole":
        return msgspec.structs.replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def resized(self, width: int, height: int) -> "Pinhole":
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return Pinhole(width, height, self.fx * sx, self.fy * sy, cx, cy, self.distortion, self.fisheye)


def _distorted(camera: Pinhole, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    terms, r2 = (*map(float, camera.distortion), *[0.0] * 12)[:12], x * x + y * y
    if camera.fisheye:
        angle = np.arctan(radius := np.maximum(np.sqrt(r2), 1e-9))
        a2, (k1, k2, k3, k4) = angle * angle, terms[:4]
        scale = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius
        return x * scale, y * scale
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = terms
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    if k4 or k5 or k6:
        radial /= 1 + r2 * (k4 + r2 * (k5 + r2 * k6))
    bent_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    bent_y = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    if s1 or s2 or s3 or s4:
        return bent_x + r2 * (s1 + r2 * s2), bent_y + r2 * (s3 + r2 * s4)
    return bent_x, bent_y


def _undistorted(camera: Pinhole, seen_x: np.ndarray, seen_y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method on the pixels that still miss. OpenCV's five fixed steps leave a wide lens's corners far off."""
    x, y, open_ = seen_x.copy(), seen_y.copy(), np.arange(len(seen_x))
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            u, v = _distorted(camera, x[open_], y[open_])
            du, dv = seen_x[open_] - u, seen_y[open_] - v
            missing = ~(np.hypot(du, dv) * camera.fx < _PRECISION)
            open_, u, v, du, dv = (values[missing] for values in (open_, u, v, du, dv))
            if not len(open_):
                break
            ux, vx = np.subtract(_distorted(camera, x[open_] + _NUDGE, y[open_]), (u, v)) / _NUDGE
            uy, vy = np.subtract(_distorted(camera, x[open_], y[open_] + _NUDGE), (u, v)) / _NUDGE
            x[open_] += (du * vy - dv * uy) / (determinant := ux * vy - uy * vx)
            y[open_] += (dv * ux - du * vx) / determinant
    x[open_], y[open_] = seen_x[open_], seen_y[open_]  # Beyond where the model holds, as outside a fisheye's circle.
    return x, y


@lru_cache(maxsize=24)
def _rays(camera: Pinhole) -> np.ndarray:
    rays = np.ones((camera.height, camera.width, 3), np.float32)
    x, y = Pinhole(camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy).slopes()
    rays[..., 0], rays[..., 1] = x, y
    if not camera.ideal:
        flat = rays.reshape(-1, 3)
        for start in range(0, len(flat), _BLOCK):
            block = flat[start : start + _BLOCK]
            block[:, 0], block[:, 1] = _undistorted(camera, block[:, 0].astype(float), block[:, 1].astype(float))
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
