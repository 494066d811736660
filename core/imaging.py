"""Small image operations."""

import cv2
import numpy as np


def filled(picture: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`picture` with the pixels that are not `known` filled in smoothly from those around them."""
    if known.all() or not known.any():
        return picture
    weight = known.astype(np.float32)
    values = cv2.copyTo(picture, known.view(np.uint8)).astype(np.float32)
    smooth = _spread(values, weight).astype(picture.dtype)
    return cv2.copyTo(picture, known.view(np.uint8), smooth)


def _spread(sums: np.ndarray, weight: np.ndarray) -> np.ndarray:
    height, width = weight.shape
    half = ((width + 1) // 2, (height + 1) // 2)
    sums, weight = (cv2.resize(array, half, interpolation=cv2.INTER_AREA) for array in (sums, weight))
    means: np.ndarray = sums / np.maximum(weight, 1e-12).reshape(weight.shape + (1,) * (sums.ndim - 2))
    if weight.size > 1 and not weight.all():
        means = cv2.copyTo(means, (weight > 0).view(np.uint8), _spread(sums, weight))
    return cv2.resize(means, (width, height))


def resized(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if width < picture.shape[1] else 1)


def nearest(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def hull_of(mask: np.ndarray) -> np.ndarray:
    """N×2: the corners of the convex hull of a non-empty uint8 mask."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.convexHull(np.concatenate(contours)).reshape(-1, 2)


def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
