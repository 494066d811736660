"""Each camera's newest picture. The rig's thread only hands it over; it is shrunk and encoded when a page asks."""

import itertools
import time
from dataclasses import dataclass, field

import cv2
import numpy as np

from minimarket.core.pictures import encode_picture

WIDTH = 426


@dataclass
class _Shown:
    number: int
    color: np.ndarray
    depth: np.ndarray | None
    width: int
    encoded: dict[bool, bytes] = field(default_factory=dict)


class LivePictures:
    def __init__(self) -> None:
        self._newest: dict[str, _Shown] = {}
        # A page that outlives a restart of the console must not meet a number twice.
        self._numbers = itertools.count(time.time_ns() // 1_000_000)

    def show(self, camera: str, color: np.ndarray, depth: np.ndarray | None = None, width: int = WIDTH) -> None:
        self._newest[camera] = _Shown(next(self._numbers), color, depth, width)

    def numbers(self) -> dict[str, int]:
        """For each camera, a number that changes with its picture."""
        return {camera: shown.number for camera, shown in self._newest.copy().items()}

    def jpeg(self, camera: str, depth: bool = False) -> bytes | None:
        if (shown := self._newest.get(camera)) is None:
            return None
        if depth not in shown.encoded:
            if depth and shown.depth is not None:
                picture = _false_colors(_shrunk(shown.depth, shown.width, cv2.INTER_NEAREST))
            else:
                picture = _shrunk(shown.color, shown.width, cv2.INTER_LINEAR)
            shown.encoded[depth] = encode_picture(picture, ".jpg", 80)
        return shown.encoded[depth]


def _shrunk(picture: np.ndarray, width: int, method: int) -> np.ndarray:
    rows, columns = picture.shape[:2]
    return cv2.resize(picture, (width, rows * width // columns), interpolation=method) if columns > width else picture


def _false_colors(depth: np.ndarray) -> np.ndarray:
    """Warm is near, and black has no depth. The range is that of the picture's middle, where the item stands."""
    rows, columns = depth.shape
    middle = depth[rows // 4 : -rows // 4 : 4, columns // 3 : -columns // 3 : 4]
    near = float(np.quantile(middle[middle > 0], 0.02)) if middle.any() else 1.0
    shades = np.clip((depth / np.float32(near) - 0.92) * 330, 0, 255).astype(np.uint8)
    picture = cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)
    picture[depth == 0] = 0
    return picture
