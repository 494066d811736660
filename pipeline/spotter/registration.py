"""Rigid registration: RANSAC on 3D matches, and ICP. Poses are 4×4, from the surface's frame to the camera's."""

import numba
import numpy as np

_DRAWS = 200
_ICP_ROUNDS = 10


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def stepped(pose: np.ndarray, hessian: np.ndarray, gradient: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The pose after a Gauss-Newton step: a turn about `centre`, then a shift. Only the lower triangle is read."""
    step = gradient.copy()
    for i in range(6):  # Cholesky, which at this size is far quicker than a call to LAPACK.
        for j in range(i + 1):
            rest = hessian[i, j]
            for k in range(j):
                rest -= hessian[i, k] * hessian[j, k]
            hessian[i, j] = np.sqrt(max(rest, 1e-12)) if i == j else rest / hessian[j, j]
        for k in range(i):
            step[i] -= hessian[i, k] * step[k]
        step[i] /= hessian[i, i]
    for i in range(5, -1, -1):
        for k in range(i + 1, 6):
            step[i] -= hessian[k, i] * step[k]
        step[i] /= hessian[i, i]
    x, y, z = step[0] / 2, step[1] / 2, step[2] / 2
    s = 2 / (1 + x * x + y * y + z * z)
    turn = (
        (1 - s * (y * y + z * z), s * (x * y - z), s * (x * z + y)),
        (s * (x * y + z), 1 - s * (x * x + z * z), s * (y * z - x)),
        (s * (x * z - y), s * (y * z + x), 1 - s * (x * x + y * y)),
    )
    moved = np.zeros((4, 4))
    moved[3, 3] = 1
    for i in range(3):
        moved[i, 3] = centre[i] + step[3 + i]
        for k in range(3):
            moved[i, 3] -= turn[i][k] * centre[k]
            for j in range(4):
                moved[i, j] += turn[i][k] * pose[k, j]
    return moved


@numba.njit(cache=True, nogil=True, fastmath=True)
def add_residual(
    hessian: np.ndarray, gradient: np.ndarray, arm: tuple, along: tuple, residual: float, weight: float
) -> None:
    """Ask that the point at `arm` from the centre move by `residual` in the direction `along`."""
    (x, y, z), (a, b, c) = arm, along
    row = (y * c - z * b, z * a - x * c, x * b - y * a, a + 0 * x, b + 0 * x, c + 0 * x)
    for i in range(6):
        gradient[i] += weight * row[i] * residual
        for j in range(i + 1):
            hessian[i, j] += weight * row[i] * row[j]


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _applied(pose: np.ndarray, point: np.ndarray, shift: float) -> tuple[float, float, float]:
    p, q, r = point[0], point[1], point[2]
    return (
        pose[0, 0] * p + pose[0, 1] * q + pose[0, 2] * r + pose[0, 3] * shift,
        pose[1, 0] * p + pose[1, 1] * q + pose[1, 2] * r + pose[1, 3] * shift,
        pose[2, 0] * p + pose[2, 1] * q + pose[2, 2] * r + pose[2, 3] * shift,
    )


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def icp(points: np.ndarray, normals: np.ndarray, seen: np.ndarray, pose: np.ndarray, tolerance: float) -> np.ndarray:
    """Point-to-plane ICP from each `seen` point to the nearest surfel that faces the camera."""
    centre = seen.sum(axis=0).astype(np.float64) / max(len(seen), 1)
    front, keys = np.empty((6, len(points)), np.float32), np.empty(len(points), np.float32)
    bits, xs, ys, zs = keys.view(np.int32), front[0], front[1], front[2]
    for done in range(_ICP_ROUNDS):
        count = 0
        for index in range(len(points)):
            (x, y, z), (a, b, c) = _applied(pose, points[index], 1.0), _applied(pose, normals[index], 0.0)
            if a * x + b * y + c * z < 0:
                xs[count], ys[count], zs[count] = x, y, z
                front[3, count], front[4, count], front[5, count] = a, b, c
                count += 1
        if not count:
            break
        hessian, gradient = np.diag(np.array([1e-4, 1e-4, 1e-4, 0.1, 0.1, 0.1])), np.zeros(6)
        scale = tolerance * (2 - 1.5 * done / (_ICP_ROUNDS - 1))
        for index in range(len(seen)):
            p, q, r = seen[index, 0], seen[index, 1], seen[index, 2]
            for other in range(count):
                keys[other] = (xs[other] - p) ** 2 + (ys[other] - q) ** 2 + (zs[other] - r) ** 2
            # Positive floats sort as their bits do. With its row in the low bits, the least is found with no branch.
            least = np.int32(2**31 - 1)
            for other in range(count):
                least = min(least, np.int32((bits[other] & np.int32(-4096)) | np.int32(other & 4095)))
            near = least & 4095
            gap = (np.float64(p - xs[near]), np.float64(q - ys[near]), np.float64(r - zs[near]))
            normal = (np.float64(front[3, near]), np.float64(front[4, near]), np.float64(front[5, near]))
            arm, length = (p - centre[0], q - centre[1], r - centre[2]), np.sqrt(keys[near]) + 1e-9
            across = gap[0] * normal[0] + gap[1] * normal[1] + gap[2] * normal[2]
            weight = 1 / (1 + (across * across + 0.2 * length * length) / (scale * scale)) ** 2
            add_residual(hessian, gradient, arm, normal, across, weight)
            slip = (gap[0] / length, gap[1] / length, gap[2] / length)
            if length > tolerance:
                add_residual(hessian, gradient, arm, slip, length - tolerance, weight)
        pose = stepped(pose, hessian, gradient, centre)
    return pose


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _triad(a: np.ndarray, b: np.ndarray, c: np.ndarray, axes: np.ndarray) -> None:
    """Three orthonormal rows that a triangle carries with it."""
    for i in range(3):
        axes[0, i], axes[1, i] = b[i] - a[i], c[i] - a[i]
    for made, first, second in ((2, 0, 1), (1, 2, 0)):
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            axes[made, i] = axes[first, j] * axes[second, k] - axes[first, k] * axes[second, j]
    for row in axes:
        length = np.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2) + 1e-30
        for i in range(3):
            row[i] /= length


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _apart(a: np.ndarray, b: np.ndarray) -> float:
    return np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def match_support(
    matched: np.ndarray, seen: np.ndarray, cosines: np.ndarray, reach: float, poses: np.ndarray
) -> np.ndarray:
    """For each pose, the mean over the seen points of the best cosine among their guesses, less for one further off."""
    support, falloff = np.zeros(len(poses)), np.float32(1 / (1.7 * reach) ** 2)
    for index, pose in enumerate(poses):
        for patch in range(len(seen)):
            p, q, r = seen[patch, 0] - pose[0, 3], seen[patch, 1] - pose[1, 3], seen[patch, 2] - pose[2, 3]
            x = np.float32(pose[0, 0] * p + pose[1, 0] * q + pose[2, 0] * r)
            y = np.float32(pose[0, 1] * p + pose[1, 1] * q + pose[2, 1] * r)
            z = np.float32(pose[0, 2] * p + pose[1, 2] * q + pose[2, 2] * r)
            most = np.float32(0)
            for guess in range(cosines.shape[1]):
                a, b, c = matched[patch, guess, 0] - x, matched[patch, guess, 1] - y, matched[patch, guess, 2] - z
                most = max(most, cosines[patch, guess] * (np.float32(1) - (a * a + b * b + c * c) * falloff))
            support[index] += most / len(seen)
    return support


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def ransac(matched: np.ndarray, seen: np.ndarray, cosines: np.ndarray, reach: float, count: int) -> np.ndarray:
    """Up to `count` distinct poses, the best first. `matched` is N×K×3: K guesses at where each seen point is."""
    patches, guesses = cosines.shape
    poses, drawn = np.zeros((_DRAWS, 4, 4)), 0
    here, there, state = np.empty((3, 3)), np.empty((3, 3)), np.uint64(1)
    for _ in range(30 * _DRAWS):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # The same draws each time.
        i, j, k = np.int64(state >> 54) % patches, np.int64(state >> 44) % patches, np.int64(state >> 34) % patches
        a, b = matched[i, np.int64(state >> 30) % guesses], matched[j, np.int64(state >> 26) % guesses]
        c = matched[k, np.int64(state >> 22) % guesses]
        ab, bc, ca = _apart(seen[i], seen[j]), _apart(seen[j], seen[k]), _apart(seen[k], seen[i])
        if 2 * max(ab, bc, ca) > ab + bc + ca - reach:
            continue
        if max(abs(_apart(a, b) - ab), abs(_apart(b, c) - bc), abs(_apart(c, a) - ca)) > 0.8 * reach:
            continue
        _triad(a, b, c, there)
        _triad(seen[i], seen[j], seen[k], here)
        pose = poses[drawn]
        for row in range(3):
            pose[row, 3] = (seen[i, row] + seen[j, row] + seen[k, row]) / 3
            for column in range(3):
                for axis in range(3):
                    pose[row, column] += here[axis, row] * there[axis, column]
                pose[row, 3] -= pose[row, column] * (a[column] + b[column] + c[column]) / 3
        pose[3, 3] = 1
        drawn += 1
        if drawn == _DRAWS:
            break
    support = match_support(matched, seen, cosines, reach, poses[: max(drawn, 1)]) * (drawn > 0)
    chosen = np.empty(count, np.int64)
    for rank in range(count):
        best = chosen[rank] = support.argmax()
        if support[best] <= 0:
            return poses[chosen[:rank]]
        for other in range(drawn):
            trace = 0.0
            for row in range(3):
                for column in range(3):
                    trace += poses[best, row, column] * poses[other, row, column]
            if trace > 2.6:  # Within 37 degrees.
                support[other] = 0
    return poses[chosen]
