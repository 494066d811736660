"""Small pictures of a scene with one mask on it, to lay side by side."""

from pathlib import Path

import cv2
import numpy as np

from minimarket.core.pictures import write_picture
from minimarket.core.scene import Scene
from minimarket.pipeline.drawing import annotate, as_picture

_WIDTH = 480


def draw_mask(path: Path, scene: Scene, is_target: np.ndarray) -> None:
    picture = annotate(*as_picture(scene.cloud, is_target.astype(np.uint8)), {1: ""})
    scale = min(_WIDTH / picture.shape[1], 1)
    write_picture(path, cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


def draw_truth(path: Path, scene: Scene, target: str) -> None:
    """A scene with no labels is drawn as it is."""
    own = [label for label, code in scene.items.items() if code == target]
    draw_mask(path, scene, np.zeros(len(scene.cloud), bool) if scene.labels is None else np.isin(scene.labels, own))
