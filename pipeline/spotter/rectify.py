"""Take a lens's distortion out of a frame, since poses are rendered through an ideal pinhole."""

from functools import lru_cache

import cv2
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.frame import Frame


class Rectified:
    def __init__(self, frame: Frame) -> None:
        self._camera, self.frame = frame.camera, frame
        if not frame.camera.ideal:
            ideal, there, _ = _maps(frame.camera)
            color = cv2.remap(frame.color, *there, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            self.frame = Frame(color, cv2.remap(frame.depth, *there, cv2.INTER_NEAREST), ideal)

    def restored(self, labels: np.ndarray) -> np.ndarray:
        """Labels of the rectified frame, on the original's pixels."""
        return labels if self._camera.ideal else cv2.remap(labels, *_maps(self._camera)[2], cv2.INTER_NEAREST)


_Map = tuple[np.ndarray, np.ndarray]


@lru_cache(maxsize=4)
def _maps(camera: Pinhole) -> tuple[Pinhole, _Map, _Map]:
    ideal = Pinhole(camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy)
    there, back = (a.project(b.rays()).astype(np.float32) for a, b in ((camera, ideal), (ideal, camera)))
    return ideal, (there[..., 0].copy(), there[..., 1].copy()), (back[..., 0].copy(), back[..., 1].copy())
