"""Labelled scenes in COCO's and Ultralytics YOLO's layouts for instance segmentation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import yaml

from minimarket.core.errors import Progress
from minimarket.core.files import write_bytes
from minimarket.core.pictures import write_picture
from minimarket.dataset.item import Item
from minimarket.exchange.labelled import Instance, Labelled, box

_FINER = 4


def provenance(items: Sequence[Item]) -> str:
    simulated = sum(bool(item.record.simulated) for item in items)
    return "Scenes composed by minimarket from views of single items; they are not photographs." + (
        f" The views of {simulated} of the {len(items)} items are simulated." if simulated else ""
    )


class CocoFile:
    """One annotation file, with each mask as run lengths."""

    def __init__(self, items: Sequence[Item]) -> None:
        categories = [
            {"id": number, "name": item.name, "supercategory": "item", "code": item.key}
            for number, item in enumerate(items, 1)
        ]
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        self._head = {"info": {"description": provenance(items)}, "licenses": [], "categories": categories}

    def add_image(self, image: int, file: str, scene: Labelled) -> None:
        height, width = scene.frame.depth.shape
        self._images.append({"id": image, "file_name": file, "width": width, "height": height})

    def add_instance(self, instance: Instance, **changes: Any) -> None:
        from pycocotools.mask import encode

        runs = encode(np.asfortranarray(instance.visible, np.uint8))
        annotation = {
            "id": len(self._annotations) + 1,
            "image_id": self._images[-1]["id"],
            "category_id": instance.number,
            "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
            "area": int(instance.visible.sum()),
            "bbox": box(instance.visible),
            "iscrowd": 0,
        }
        self._annotations.append(annotation | changes)

    def write(self, path: Path) -> None:
        write_bytes(path, msgspec.json.encode(self._head | {"images": self._images, "annotations": self._annotations}))


class CocoWriter:
    splits = ("train", "val")

    def __init__(self, folder: Path, items: Sequence[Item], workers: int, progress: Progress) -> None:
        self._folder, self._files = folder, {split: CocoFile(items) for split in self.splits}

    def add(self, split: str, index: int, scene: Labelled) -> None:
        write_picture(self._folder / split / f"{index:06d}.jpg", scene.frame.color)
        self._files[split].add_image(index + 1, f"{index:06d}.jpg", scene)
        for instance in scene.instances:
            self._files[split].add_instance(instance)

    def finish(self) -> None:
        for split, file in self._files.items():
            file.write(self._folder / "annotations" / f"instances_{split}.json")


class YoloWriter:
    splits = ("train", "val")

    def __init__(self, folder: Path, items: Sequence[Item], workers: int, progress: Progress) -> None:
        self._folder, self._items = folder, items

    def add(self, split: str, index: int, scene: Labelled) -> None:
        write_picture(self._folder / "images" / split / f"{index:06d}.jpg", scene.frame.color)
        lines = []
        for instance in scene.instances:
            corners = polygon(instance.visible) / instance.visible.shape[::-1]
            lines.append(f"{instance.number - 1} {' '.join(f'{share:.5f}' for share in corners.ravel())}\n")
        write_bytes(self._folder / "labels" / split / f"{index:06d}.txt", "".join(lines).encode())

    def finish(self) -> None:
        names = [item.name for item in self._items]
        unique = [item.name if names.count(item.name) == 1 else f"{item.name} {item.key}" for item in self._items]
        content = {split: f"images/{split}" for split in self.splits} | {"names": dict(enumerate(unique))}
        text = f"# {provenance(self._items)}\n{yaml.safe_dump(content, allow_unicode=True, sort_keys=False)}"
        write_bytes(self._folder / "data.yaml", text.encode())


def polygon(mask: np.ndarray) -> np.ndarray:
    """N×2, a pixel's corners being at whole numbers. YOLO allows one, so pieces and holes hang on lines of no width."""
    left, top, width, height = box(mask)
    # Contours run through the middles of pixels, which on finer ones is nearly the edge.
    fine = mask[top : top + height, left : left + width].repeat(_FINER, axis=0).repeat(_FINER, axis=1)
    contours = cv2.findContours(fine.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    path, *rest = sorted((_simplified(contour) for contour in contours), key=len, reverse=True)
    for piece in rest:
        gaps = np.square(path[:, None] - piece).sum(axis=2)
        here, there = np.unravel_index(gaps.argmin(), gaps.shape)
        path = np.concatenate([path[: here + 1], piece[there:], piece[: there + 1], path[here:]])
    return (path + 0.5) / _FINER + (left, top)


def _simplified(contour: np.ndarray) -> np.ndarray:
    fewer = cv2.approxPolyDP(contour, 0.5 * _FINER, True)
    return (fewer if len(fewer) > 3 else contour).reshape(-1, 2)
