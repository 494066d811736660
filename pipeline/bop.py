"""Mask AP on a test folder in the BOP format, as the public leaderboard's 2D segmentation task scores it."""

import contextlib
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, read_json, visible
from minimarket.core.frame import Frame, as_frame
from minimarket.core.pictures import read_aligned, read_values
from minimarket.core.scene import Scene
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.finder import Finder, as_finder
from minimarket.pipeline.metrics import SWEEP

OBJECTS = "item_codes.yaml"
_CAMERAS = "scene_camera.json"
LEAST_VISIBLE = 0.1
"""BOP ignores objects of which less than this shows."""


class _Camera(msgspec.Struct):
    cam_K: tuple[float, float, float, float, float, float, float, float, float]
    depth_scale: float = 1.0


class _Object(msgspec.Struct):
    obj_id: int


class _Visibility(msgspec.Struct):
    visib_fract: float


class _Target(msgspec.Struct):
    scene_id: int
    im_id: int


class BopScores(msgspec.Struct, kw_only=True, frozen=True):
    """Average precision over IoU 0.5 to 0.95, at two of those, and for each item. Objects the run lacks score 0."""

    format: int = FORMAT
    ap: float
    ap50: float
    ap75: float
    frames: int
    items: dict[str, float]
    unknown: list[int]


def bop_scenes(path: Path) -> list[Path]:
    """The scene folders of a BOP split, of one scene or of a dataset's `test`, or none if `path` is something else."""
    path = path / "test" if (path / "test").is_dir() else path
    folders = [path, *visible(path)] if path.is_dir() else []
    return [folder for folder in folders if (folder / _CAMERAS).is_file()]


def evaluate_bop(
    run: PathLike | Finder, folder: PathLike, *, objects: PathLike | None = None, progress: Progress = silent
) -> BopScores:
    """`objects` is a YAML file from object numbers to codes or names. Without it, one that `export` wrote beside
    the split is used, or else object 7 is the item named `obj_000007`.
    """
    scenes, finder = bop_scenes(Path(folder)), as_finder(run)
    if not scenes:
        raise MinimarketError(
            f"{folder}: has no {_CAMERAS}. Give a BOP split, such as ycbv/test, or one of its scenes."
        )
    numbers = _object_numbers(finder.names, objects, scenes[0].resolve().parent.parent / OBJECTS)
    frames = list(_frames(scenes))
    truths: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image, (scene, number, camera, present, shares) in enumerate(frames, 1):
        result = finder.label(
            Scene(f"{scene.name}-{number:06d}", _read_frame(scene, number, camera)), min_score=SWEEP[0]
        )
        for thing in result.things:
            if thing.code in numbers:
                found.append(_annotation(result.mask(thing), image, numbers[thing.code]) | {"score": thing.score})
        for index, truth in enumerate(present):
            mask = read_values(scene / "mask_visib" / f"{number:06d}_{index:06d}.png") > 0
            if mask.any():
                truths.append(_annotation(mask, image, truth.obj_id) | {"iscrowd": 0})
                if index < len(shares) and shares[index].visib_fract < LEAST_VISIBLE:
                    truths[-1]["area"] = -1  # pycocotools ignores it. As a crowd, it would excuse any speck inside it.
        progress("Evaluating", image, len(frames))
    if not (categories := sorted({truth["category_id"] for truth in truths if truth["area"] > 0})):
        raise MinimarketError(f"{folder}: labels no object. Give a split that has scene_gt.json and mask_visib.")

    precision = _precision(truths, found, len(frames), categories)
    return BopScores(
        ap=float(precision.mean()),
        ap50=float(precision[0].mean()),
        ap75=float(precision[5].mean()),
        frames=len(frames),
        items={key: float(precision[..., categories.index(n)].mean()) for key, n in numbers.items() if n in categories},
        unknown=[number for number in categories if number not in numbers.values()],
    )


def _object_numbers(names: Mapping[str, str], objects: PathLike | None, exported: Path) -> dict[str, int]:
    if objects is None and not exported.is_file():
        numbered = {key: name.removeprefix("obj_") for key, name in names.items() if name.startswith("obj_")}
        if numbers := {key: int(digits) for key, digits in numbered.items() if digits.isdecimal()}:
            return numbers
        raise MinimarketError(
            "A BOP folder numbers its objects, and no item of the run is named like obj_000001. "
            "Give --objects a YAML file with a line such as `1: master chef can` for each."
        )
    from minimarket.core.settings import read_yaml

    table, numbers = read_yaml(path := Path(objects or exported)), {}
    if objects is None:  # The export may have had more items than the run knows.
        table = {number: item for number, item in table.items() if str(item) in names} or table
    for typed, item in table.items():
        if not (number := re.fullmatch(r"(?:obj_)?([0-9]{1,9})", str(typed).strip())) or not isinstance(item, str):
            raise MinimarketError(f"{path}: {typed!r} is not a number with an item. Write lines like `1: sugar box`.")
        if (key := choose_item(item, names, f"{path}: the run")) in numbers or int(number[1]) in numbers.values():
            raise MinimarketError(f"{path}: object {typed} or item {item!r} is given twice. Give each one line.")
        numbers[key] = int(number[1])
    if not numbers:
        raise MinimarketError(f"{path}: lists no objects. Write lines like `1: sugar box`.")
    return numbers


def _frames(scenes: list[Path]) -> Iterator[tuple[Path, int, _Camera, list[_Object], list[_Visibility]]]:
    """Those that the leaderboard scores, if the dataset lists them, and otherwise all."""
    listed = scenes[0].resolve().parent.parent / "test_targets_bop19.json"
    targets = None
    if listed.is_file() and scenes[0].resolve().parent.name.startswith("test"):
        targets = {(f"{target.scene_id:06d}", target.im_id) for target in read_json(listed, list[_Target])}
    for scene in scenes:
        present = read_json(scene / "scene_gt.json", dict[int, list[_Object]])
        details = scene / "scene_gt_info.json"
        shares = read_json(details, dict[int, list[_Visibility]]) if details.is_file() else {}
        for number, camera in read_json(scene / _CAMERAS, dict[int, _Camera]).items():
            if targets is None or (scene.resolve().name, number) in targets:
                yield scene, number, camera, present.get(number, []), shares.get(number, [])


def _read_frame(scene: Path, number: int, camera: _Camera) -> Frame:
    png = scene / "rgb" / f"{number:06d}.png"
    color = read_aligned(png if png.is_file() else png.with_suffix(".jpg"), depth := scene / "depth" / png.name)
    steps = read_values(depth)
    try:
        return as_frame(color, steps, camera.cam_K, camera.depth_scale / 1000)
    except MinimarketError as error:
        raise MinimarketError(f"{scene / _CAMERAS}, frame {number}: {error}") from None


def _annotation(mask: np.ndarray, image: int, category: int) -> dict[str, Any]:
    from pycocotools.mask import encode

    segmentation = encode(np.asfortranarray(mask, np.uint8))
    return {"image_id": image, "category_id": category, "segmentation": segmentation, "area": int(mask.sum())}


def _precision(truths: list[dict], found: list[dict], images: int, categories: list[int]) -> np.ndarray:
    """By IoU threshold, recall and category."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def indexed(annotations: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image, "height": 0, "width": 0} for image in range(1, images + 1)],
            "categories": [{"id": category} for category in categories],
            "annotations": [annotation | {"id": index} for index, annotation in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scoring = COCOeval(indexed(truths), indexed(found), "segm")
        scoring.evaluate()
        scoring.accumulate()
    return scoring.eval["precision"][..., 0, -1]
