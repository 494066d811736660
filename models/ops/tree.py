"""The CPU's searches within one sample, on a balanced k-d tree. Node i has the children 2i and 2i+1."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

LEAF = 24
_FAR: Any = np.float32(np.inf)
_index: Any = np.uint64
"""Unsigned, so that numba adds no test for a negative index."""
_kernel = njit(cache=True, nogil=True, error_model="numpy")


class Tree(NamedTuple):
    xyz: np.ndarray
    """3×N, in the order of the leaves."""
    rows: np.ndarray
    """The row of the sample that each of those points came from."""
    boxes: np.ndarray
    """The low and high corner of each node. The second half of the nodes are leaves."""
    spans: np.ndarray
    """Where the points of each node start and stop, and the lowest of their rows."""


def build(xyz: np.ndarray) -> Tree:
    nodes = 2 << ((len(xyz) - 1) // LEAF).bit_length()
    tree = Tree(xyz.T.copy(), np.arange(len(xyz)), np.empty((nodes, 6), np.float32), np.empty((nodes, 3), np.int64))
    _divide(*tree, np.empty(len(xyz), np.float32))
    tree.xyz[:] = xyz.take(tree.rows, axis=0).T
    return tree


@_kernel
def _divide(xyz: np.ndarray, rows: np.ndarray, boxes: np.ndarray, spans: np.ndarray, keys: np.ndarray) -> None:
    spans[1, 0], spans[1, 1] = 0, len(rows)
    for node in range(1, len(boxes)):
        start, stop = spans[node, 0], spans[node, 1]
        widest = 0
        for axis in range(3):
            low, high = _FAR, -_FAR
            for i in range(start, stop):
                low, high = min(low, xyz[axis, rows[i]]), max(high, xyz[axis, rows[i]])
            boxes[node, axis], boxes[node, axis + 3] = low, high
            if high - low > boxes[node, widest + 3] - boxes[node, widest]:
                widest = axis
        if 2 * node < len(boxes):
            middle = (start + stop) // 2
            for i in range(start, stop):
                keys[i] = xyz[widest, rows[i]]
            _partition(keys, rows, start, stop, middle)
            spans[2 * node, 0], spans[2 * node, 1] = start, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop
    for node in range(len(boxes) - 1, 0, -1):
        leaf = 2 * node >= len(boxes)
        spans[node, 2] = (rows[spans[node, 0] : spans[node, 1]] if leaf else spans[2 * node : 2 * node + 2, 2]).min()


@njit("void(float32[::1], int64[::1], int64, int64, int64)", cache=True, nogil=True)
def _partition(keys: np.ndarray, rows: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Move the smallest keys between `start` and `stop`, with their rows, ahead of `middle`."""
    while stop - start > 1:
        a, b, c = keys[start], keys[(start + stop) // 2], keys[stop - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        edge = start
        for ties in range(2):  # Equal keys are split off only when nothing is smaller, so duplicates stay linear.
            for i in range(_index(start), _index(stop)):
                key, row, at = keys[i], rows[i], _index(edge)
                keys[i], rows[i] = keys[at], rows[at]
                keys[at], rows[at] = key, row
                edge += (not key > pivot) if ties else key < pivot
            if edge > start:
                break
        if edge == middle or (ties and edge > middle):
            return
        start, stop = (edge, stop) if edge < middle else (start, edge)


@njit(cache=True, inline="always")
def _to_box(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    at = _index(node)
    dx = min(max(x, boxes[at, 0]), boxes[at, 3]) - x
    dy = min(max(y, boxes[at, 1]), boxes[at, 4]) - y
    dz = min(max(z, boxes[at, 2]), boxes[at, 5]) - z
    return dx * dx + dy * dy + dz * dz


@njit(cache=True, inline="always")
def _to_point(xyz: np.ndarray, i: int, x: float, y: float, z: float) -> float:
    at = _index(i)
    dx, dy, dz = xyz[0, at] - x, xyz[1, at] - y, xyz[2, at] - z
    return dx * dx + dy * dy + dz * dz


@njit(cache=True, inline="always")
def _key(gap: float, row: int) -> int:
    """One integer that orders by distance, and then by row."""
    return np.int64(np.float32(gap).view(np.int32)) << 32 | row  # type: ignore[return-value]


@_kernel
def farthest(xyz: np.ndarray, rows: np.ndarray, boxes: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    """Each node remembers its farthest point, so a pick visits only the nodes that it can bring closer."""
    gaps, reach = np.empty(len(rows), np.float32), np.empty(len(boxes), np.float32)
    best, visited = np.empty(len(boxes), np.int64), np.empty(len(boxes), np.int64)
    gaps[:], reach[:] = _FAR, _FAR
    pick = 0
    while rows[pick] != 0:
        pick += 1
    for step in range(len(out)):
        out[step], gaps[pick] = rows[pick], -1
        x, y, z = xyz[0, pick], xyz[1, pick], xyz[2, pick]
        visited[0], done, count = 1, 0, 1
        while done < count:
            node = visited[done]
            done += 1
            if 2 * node < len(boxes):
                for child in range(2 * node, 2 * node + 2):
                    if not _to_box(boxes, child, x, y, z) > reach[child]:
                        visited[count] = child
                        count += 1
        for done in range(count - 1, -1, -1):
            node = visited[done]
            if 2 * node < len(boxes):
                top, other = best[2 * node], best[2 * node + 1]
                if gaps[other] > gaps[top] or (gaps[other] == gaps[top] and rows[other] < rows[top]):
                    top = other
            else:
                top, widest = spans[node, 0], -_FAR
                for i in range(spans[node, 0], spans[node, 1]):
                    gap = gaps[i] = min(gaps[i], _to_point(xyz, i, x, y, z))
                    if gap > widest or (gap == widest and rows[i] < rows[top]):
                        top, widest = i, gap
            best[node], reach[node] = top, gaps[top]
        pick = best[1]


@_kernel
def nearest(
    xyz: np.ndarray, rows: np.ndarray, boxes: np.ndarray, spans: np.ndarray, queries: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the nearest rows of each query: nearest first, and the lower row first among equals."""
    k = min(out.shape[1], len(rows))
    best, stack = np.empty(k, np.int64), np.empty(64, np.int64)
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        best[:] = worst = _key(_FAR, 0)
        stack[0], depth = 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            key = _key(_to_box(boxes, node, x, y, z), spans[_index(node), 2])
            while key < worst and 2 * node < len(boxes):
                left = _key(_to_box(boxes, 2 * node, x, y, z), spans[_index(2 * node), 2])
                right = _key(_to_box(boxes, 2 * node + 1, x, y, z), spans[_index(2 * node + 1), 2])
                node, key = 2 * node + (right < left), min(left, right)
                stack[depth] = node ^ 1
                depth += int(max(left, right) < worst)
            if key < worst:
                for i in range(spans[node, 0], spans[node, 1]):
                    key = _key(_to_point(xyz, i, x, y, z), rows[_index(i)])
                    if key < worst:
                        at, one = _index(k - 1), _index(1)
                        while at and best[at - one] > key:
                            best[at] = best[at - one]
                            at -= one
                        best[at] = key
                        worst = best[k - 1]
        for place in range(out.shape[1]):
            out[query, place] = best[place] & 0xFFFFFFFF if place < k else out[query, place - k]


@_kernel
def ball(
    xyz: np.ndarray,
    rows: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    ranks: np.ndarray,
    reach: np.float32,
    queries: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put in `out` the rows whose squared distance to each query is within `reach`, lowest rank first."""
    keys, inside, stack = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64), np.empty(64, np.int64)
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        stack[0], depth, count = 1, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            if 2 * node < len(boxes):
                for child in range(2 * node, 2 * node + 2):
                    stack[depth] = child
                    depth += int(not _to_box(boxes, child, x, y, z) > reach)
            else:
                for i in range(_index(spans[node, 0]), _index(spans[node, 1])):
                    inside[_index(count)] = rows[i]
                    count += int(_to_point(xyz, i, x, y, z) <= reach)
        for i in range(count):
            keys[i] = ranks[_index(inside[i])]
        if count > out.shape[1]:
            _partition(keys, inside, 0, count, out.shape[1])
        count = min(count, out.shape[1])
        for i in range(count):  # Ranks are distinct, and counting the lower ones needs no branch.
            place = 0
            for j in range(count):
                place += keys[_index(j)] < keys[i]
            out[query, place] = inside[i]
