"""Each camera's newest image. The rig's thread only hands it over; it is shrunk and encoded when a page asks."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from minimarket.console.store import new_number
from minimarket.core.pictures import encode_picture

WIDTH = 426
LARGE_WIDTH = 1280


@dataclass
class _Shown:
    number: int
    color: np.ndarray
    depth: np.ndarray | None
    encoded: dict[tuple[bool, bool], bytes] = field(default_factory=dict)


class LiveImages:
    def __init__(self) -> None:
        self._newest: dict[str, _Shown] = {}

    def show(self, camera: str, color: np.ndarray, depth: np.ndarray | None = None) -> None:
        self._newest[camera] = _Shown(new_number(), color, depth)

    def numbers(self) -> dict[str, int]:
        """For each camera, a number that changes with its image."""
        return {camera: shown.number for camera, shown in self._newest.copy().items()}

    def jpeg(self, camera: str, depth: bool = False, large: bool = False) -> bytes | None:
        if (shown := self._newest.get(camera)) is None:
            return None
        if (depth, large) not in shown.encoded:
            width = LARGE_WIDTH if large else WIDTH
            if depth and shown.depth is not None:
                image = _false_colors(_shrunk(shown.depth, width, cv2.INTER_NEAREST))
            else:
                image = _shrunk(shown.color, width, cv2.INTER_LINEAR)
            shown.encoded[depth, large] = encode_picture(image, ".jpg", 80)
        return shown.encoded[depth, large]


def _shrunk(image: np.ndarray, width: int, method: int) -> np.ndarray:
    rows, columns = image.shape[:2]
    return cv2.resize(image, (width, rows * width // columns), interpolation=method) if columns > width else image


def _false_colors(depth: np.ndarray) -> np.ndarray:
    """Warm is near, and black has no depth. The range is that of the image's middle, where the item stands."""
    rows, columns = depth.shape
    middle = depth[rows // 4 : -rows // 4 : 4, columns // 3 : -columns // 3 : 4]
    near = float(np.quantile(middle[middle > 0], 0.02)) if middle.any() else 1.0
    shades = np.clip((depth / np.float32(near) - 0.92) * 330, 0, 255).astype(np.uint8)
    image = cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)
    image[depth == 0] = 0
    return image
