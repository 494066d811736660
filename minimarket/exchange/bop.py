"""Labelled scenes in the BOP format: millimetres, and models centred on their bounding boxes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.files import write_bytes, write_json
from minimarket.core.frame import Frame
from minimarket.core.pictures import write_picture
from minimarket.core.processes import in_processes
from minimarket.dataset.item import Item
from minimarket.exchange.labelled import Instance, Labelled, box
from minimarket.exchange.layouts import CocoFile, provenance
from minimarket.exchange.meshing import item_mesh
from minimarket.pipeline.bop import LEAST_VISIBLE, OBJECTS

_IMAGES_A_SCENE = 1000
_MODEL_VOXEL, _MODEL_VIEWS = 0.002, 120
_POSES = (
    "Each item is a picture from one camera, turned and scaled into place. Its pose is fitted to that picture, and is "
    "not exact: use these scenes for detection and segmentation, and score no 6D pose on "
    "them. Items whose views cannot be fused have no model, and no cam_R_m2c or cam_t_m2c."
)


class BopWriter:
    splits = ("train", "test")

    def __init__(self, folder: Path, items: Sequence[Item], workers: int, progress: Progress) -> None:
        self._folder, self._items = folder, items
        self._scene: Path | None = None
        self._records: dict[str, dict[int, Any]] = {}
        self._coco, self._targets = CocoFile(items), list[dict[str, int]]()
        self._landmarks: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        """For each model: some of its corners in the table's frame, and the same in its own."""
        described, jobs = {}, [(item, folder / f"models/obj_{at:06d}.ply") for at, item in enumerate(items, 1)]
        workers = min(workers, len(items) // 2)  # Starting one takes about as long as a model does.
        for number, model in enumerate(in_processes(_write_model, jobs, workers, fresh=True), 1):
            if model:
                described[number], self._landmarks[number] = model
            progress("Making models", number, len(items))
        write_json(folder / "models" / "models_info.json", described)

    def add(self, split: str, index: int, scene: Labelled) -> None:
        (scene_id, image), frame = divmod(index, _IMAGES_A_SCENE), scene.frame
        if (folder := self._folder / split / f"{scene_id:06d}") != self._scene:
            self._end_scene()
            self._scene = folder
        write_picture(folder / "rgb" / f"{image:06d}.png", frame.color)
        write_picture(folder / "depth" / f"{image:06d}.png", np.rint(1000 * frame.depth).astype(np.uint16))
        self._coco.add_image(image, f"rgb/{image:06d}.png", scene)
        truths, details, counted = [], [], Counter[int]()
        for at, instance in enumerate(scene.instances):
            unhidden = instance.unhidden()
            for kind, mask in (("mask", unhidden), ("mask_visib", instance.visible)):
                write_picture(folder / kind / f"{image:06d}_{at:06d}.png", mask * np.uint8(255))
            truths.append({"obj_id": instance.number} | self._pose(instance, frame))
            details.append(_visibility(instance, unhidden, frame))
            ignored = details[-1]["visib_fract"] < LEAST_VISIBLE
            self._coco.add_instance(instance, bbox=box(unhidden), ignore=ignored)
            counted[instance.number] += not ignored
        camera = {"cam_K": frame.camera.matrix.ravel().tolist(), "depth_scale": 1.0}
        for name, record in (("camera", camera), ("gt", truths), ("gt_info", details)):
            self._records.setdefault(name, {})[image] = record
        if split == "test":
            self._targets += [
                {"scene_id": scene_id, "im_id": image, "obj_id": number, "inst_count": count}
                for number, count in sorted((+counted).items())
            ]
        if not (self._folder / "camera.json").exists():
            lens = {key: getattr(frame.camera, key) for key in ("cx", "cy", "fx", "fy", "width", "height")}
            write_json(self._folder / "camera.json", lens | {"depth_scale": 1.0})

    def finish(self) -> None:
        self._end_scene()
        images = dict.fromkeys((target["scene_id"], target["im_id"]) for target in self._targets)
        write_json(self._folder / "test_targets_bop19.json", self._targets)
        write_json(self._folder / "test_targets_bop24.json", [{"scene_id": a, "im_id": b} for a, b in images])
        objects = {number: item.key for number, item in enumerate(self._items, 1)}
        write_bytes(self._folder / OBJECTS, yaml.safe_dump(objects).encode())
        text = f"{provenance(self._items)}\n\n{_POSES}\n\n`{OBJECTS}` gives each object's barcode.\n"
        write_bytes(self._folder / "dataset_info.md", text.encode())

    def _end_scene(self) -> None:
        if self._scene:
            for name, record in self._records.items():
                write_json(self._scene / f"scene_{name}.json", record)
            self._coco.write(self._scene / "scene_gt_coco.json")
        self._records, self._coco = {}, CocoFile(self._items)

    def _pose(self, instance: Instance, frame: Frame) -> dict[str, list[float]]:
        if instance.projection is None or instance.number not in self._landmarks:
            return {}
        on_table, in_model = self._landmarks[instance.number]
        seen = on_table @ instance.projection[:, :3].T + instance.projection[:, 3]
        pixels, lens = seen[:, :2] / seen[:, 2:], frame.camera.matrix
        _, turn, shift = cv2.solvePnP(in_model, pixels, lens, np.zeros(5), flags=cv2.SOLVEPNP_SQPNP)
        return {"cam_R_m2c": cv2.Rodrigues(turn)[0].ravel().tolist(), "cam_t_m2c": shift.ravel().tolist()}


def _write_model(item: Item, path: Path) -> tuple[dict[str, float], tuple[np.ndarray, np.ndarray]] | None:
    """Its line of models_info.json, and its landmarks."""
    from scipy.spatial import ConvexHull
    from scipy.spatial.distance import cdist

    try:
        mesh = item_mesh(item, voxel=_MODEL_VOXEL, most_views=_MODEL_VIEWS)
    except MinimarketError:  # It has no poses, or no depth. A damaged view is met again when it is cut out.
        return None
    chosen = np.random.default_rng(0).integers(len(mesh.vertices), size=64)
    on_table = np.array(mesh.vertices[chosen])
    mesh.vertices = 1000 * (mesh.vertices - mesh.bounds.mean(axis=0))
    data: Any = mesh.export(file_type="ply", encoding="ascii", vertex_normal=True)
    write_bytes(path, data)
    hull = mesh.vertices[ConvexHull(mesh.vertices).vertices]
    facts = {"diameter": max(float(cdist(part, hull).max()) for part in np.array_split(hull, len(hull) // 512 + 1))}
    for kind, values in (("min", mesh.bounds[0]), ("size", mesh.extents)):
        facts |= {f"{kind}_{axis}": float(value) for axis, value in zip("xyz", values, strict=True)}
    return facts, (on_table, np.array(mesh.vertices[chosen]))


def _visibility(instance: Instance, unhidden: np.ndarray, frame: Frame) -> dict[str, Any]:
    """BOP's toolkit measures a box between the middles of its edge pixels, so one less than COCO does."""
    whole, visible = int(instance.silhouette.sum()), int(instance.visible.sum())
    return {
        "bbox_obj": np.add(box(instance.silhouette), (instance.left, instance.top, -1, -1)).tolist(),
        "bbox_visib": np.add(box(instance.visible), (0, 0, -1, -1)).tolist(),
        "px_count_all": whole,
        "px_count_valid": int(np.count_nonzero(frame.depth[unhidden])),
        "px_count_visib": visible,
        "visib_fract": visible / whole,
    }
