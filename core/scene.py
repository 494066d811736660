"""Scenes on disk: a cloud file, or a folder with a colour picture, a depth picture and `scene.json`."""

import difflib
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from minimarket.core.camera import Pinhole
from minimarket.core.cloud import Cloud
from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, composed, own_name, read_json, visible, visible_names, write_json
from minimarket.core.formats import CLOUD_SUFFIXES, read_scene_cloud
from minimarket.core.frame import Frame, as_frame
from minimarket.core.intrinsics import FISHEYE, seems_of_another_size, with_distortion
from minimarket.core.kinds import SCENE_RECORD, Kind, kind_of
from minimarket.core.partial import flush, flush_names, hidden_name
from minimarket.core.pictures import read_aligned, read_values, write_picture
from minimarket.core.replace import replaceable, replacing, settle, settle_all

_POSES = "poses.json"
SCENE_FILES = (SCENE_RECORD, "color.png", "color.jpg", "color.jpeg", "depth.png", "label.png", _POSES)
_FARTHEST_POSE = 20
"""Metres. A pose in millimetres is further than this."""
_LENS_KEYS = re.compile(r"d|[kp][1-6]|.*coeff.*|dist|distortion", re.IGNORECASE)
_Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]
_Finite = Annotated[float, msgspec.Meta(gt=-1e6, lt=1e6)]


class _Record(msgspec.Struct, kw_only=True):
    fx: _Positive
    fy: _Positive
    cx: _Finite
    cy: _Finite
    depth_scale: _Positive
    distortion: tuple[_Finite, ...] | None = None
    distortion_model: str = ""
    items: dict[int, str | int] = {}
    ignore: tuple[int, ...] = ()
    width: int | None = None
    height: int | None = None


@dataclass(frozen=True)
class Scene:
    name: str
    data: Frame | Cloud
    """In metres."""
    labels: np.ndarray | None = None
    """The true label of each point of `cloud`, if the scene is labelled."""
    items: dict[int, str] = field(default_factory=dict)
    """Label to code. Each copy of an item has its own label."""
    ignore: tuple[int, ...] = ()
    """Labels that count neither as an item nor as background."""
    poses: dict[int, np.ndarray] = field(default_factory=dict)
    """Label to the true 4×4 from the item's frame to the scene's, where that is known."""

    @cached_property
    def cloud(self) -> Cloud:
        return self.data.cloud() if isinstance(self.data, Frame) else self.data


def find_scenes(paths: Iterable[PathLike]) -> list[Path]:
    """The scenes that `paths` name. A folder that is not itself a scene stands for the scenes in it."""
    found: list[Path] = []
    for path in map(Path, paths):
        settle(path)
        if not path.exists():
            raise MinimarketError(f"{path}: does not exist. Give a scene folder, or a .pcd or .ply file.")
        if path.is_file() or kind_of(path) is Kind.SCENE:
            found.append(path)
            continue
        settle_all(path)
        if inside := [p for p in visible(path) if p.suffix.lower() in CLOUD_SUFFIXES or kind_of(p) is Kind.SCENE]:
            found += inside
        else:
            raise MinimarketError(f"{path}: holds no scene. A scene folder has color.png, depth.png and scene.json.")
    return found


def scene_name(path: Path) -> str:
    return own_name(path) if path.is_dir() else composed(path.stem)


def read_scene(path: PathLike) -> Scene:
    settle(path := Path(path))
    return _read_folder(path) if path.is_dir() else Scene(scene_name(path), read_scene_cloud(path))


def write_scene(folder: PathLike, scene: Scene, *, overwrite: bool = False) -> None:
    """Write a scene that is a frame. With `overwrite`, one that is already there goes into `.removed` beside it."""
    if not isinstance(frame := scene.data, Frame):
        raise TypeError("only a frame can be written as a scene folder")
    settle(folder := Path(folder))
    taken = folder.is_dir() and any(name.lower() in SCENE_FILES for name in visible_names(folder))
    if folder.is_file() or (taken and not overwrite):
        raise MinimarketError(f"{folder}: already exists. Choose another folder, or pass overwrite=True for a scene.")
    if taken or not folder.exists():
        with replacing(replaceable(folder)) as new:
            _write_files(new, scene, frame)
        return
    with hidden_name(folder / SCENE_RECORD) as room:  # Among other files, or in the current folder.
        _write_files(room, scene, frame)
        flush(room)
        for name in sorted(visible_names(room), key=SCENE_RECORD.__eq__):
            (room / name).rename(folder / name)
        flush_names(folder)


def _write_files(folder: Path, scene: Scene, frame: Frame) -> None:
    with ThreadPoolExecutor(1) as pool:
        color_written = pool.submit(write_picture, folder / "color.png", frame.color)
        steps = np.rint(frame.depth / frame.depth_scale)
        write_picture(folder / "depth.png", np.where(steps < 2**16, steps, 0).astype(np.uint16))
        if scene.labels is not None:
            labels = scene.labels.reshape(frame.depth.shape)
            write_picture(folder / "label.png", labels.astype(np.uint8 if labels.max() < 256 else np.uint16))
        color_written.result()
    lens = frame.camera
    numbers: dict[str, object] = {"fx": lens.fx, "fy": lens.fy, "cx": lens.cx, "cy": lens.cy}
    numbers["depth_scale"] = frame.depth_scale
    if not lens.ideal:
        numbers["distortion"] = list(map(float, lens.distortion))
    if lens.fisheye:
        numbers["distortion_model"] = FISHEYE
    if seems_of_another_size(lens):
        numbers |= {"width": lens.width, "height": lens.height}
    if scene.ignore:
        numbers["ignore"] = scene.ignore
    if scene.poses:
        poses = {str(label): pose.round(7).tolist() for label, pose in scene.poses.items()}
        write_json(folder / _POSES, {"format": FORMAT, **poses})
    write_json(folder / "scene.json", {"format": FORMAT, **numbers, "items": scene.items})


def _read_folder(folder: Path) -> Scene:
    files = {file.name.lower(): file for file in visible(folder)}

    def need(*names: str) -> Path:
        for name in names:
            if name in files:
                return files[name]
        raise MinimarketError(f"{folder}: has no {names[0]}. A scene folder has color.png, depth.png and scene.json.")

    record = read_json(typed := need(SCENE_RECORD), _Record)
    _refuse_mistyped_keys(typed)
    with ThreadPoolExecutor(1) as pool:
        depth_read = pool.submit(read_values, depth := need("depth.png"))
        color = read_aligned(need("color.png", "color.jpg", "color.jpeg"), depth)
        labels = read_values(files["label.png"]) if "label.png" in files else None
        steps = depth_read.result()
    if steps.dtype.itemsize < 2:
        raise MinimarketError(f"{depth}: has 8 bits a pixel. Save the camera's depth as a 16-bit PNG.")
    height, width = steps.shape
    numbers = record.fx, record.fy, record.cx, record.cy
    lens = Pinhole(record.width or width, record.height or height, *numbers)
    try:
        frame = as_frame(color, steps, lens if record.width or record.height else numbers, record.depth_scale)
        frame = replace(frame, camera=with_distortion(frame.camera, record.distortion or (), record.distortion_model))
    except MinimarketError as error:
        raise MinimarketError(f"{typed}: {error}") from None
    items = {label: _item_key(text) for label, text in record.items.items()}
    if labels is None:
        return Scene(scene_name(folder), frame, None, items)
    if labels.shape != steps.shape or labels.dtype.kind != "u":
        raise MinimarketError(f"{files['label.png']}: is not a PNG of {width}×{height}, as the depth is. Align them.")
    if items and labels.any() and not any((labels == label).any() for label in (*items, *record.ignore)):
        raise MinimarketError(
            f"{files['label.png']}: has values up to {labels.max()}, and none of the `items` in scene.json. "
            "List each of its values there."
        )
    poses = _read_poses(files[_POSES]) if _POSES in files else {}
    return Scene(scene_name(folder), frame, labels.ravel(), items, record.ignore, poses)


def _refuse_mistyped_keys(path: Path) -> None:
    """Notes of the user's own may stay, but not a key that is meant to be one of ours and would be ignored."""
    given = read_json(path, dict[str, Any])
    unused = [key for key in _Record.__struct_fields__ if key not in given]
    for key in sorted(given.keys() - {"format", *_Record.__struct_fields__}):
        close = ["distortion"] if _LENS_KEYS.fullmatch(key) else difflib.get_close_matches(key.lower(), unused, 1, 0.8)
        says_nothing = not given[key] or (isinstance(given[key], list) and not any(given[key]))
        if close and close[0] in unused and not says_nothing:
            raise MinimarketError(
                f'{path}: has the unknown key "{key}". If it is meant to count, call it "{close[0]}".'
            )


def _read_poses(path: Path) -> dict[int, np.ndarray]:
    poses = {}
    for label, rows in read_json(path, dict[str, list[list[float]] | int]).items():
        if label == "format":
            continue
        pose = np.array(rows) if isinstance(rows, list) and [*map(len, rows)] == [4] * 4 else np.zeros((4, 4))
        rigid = np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.01) and np.linalg.det(pose[:3, :3]) > 0
        if not (label.isdecimal() and rigid and np.allclose(pose[3], (0, 0, 0, 1))):
            raise MinimarketError(f"{path}: {label!r} is not a label with a rigid 4×4. Give the rows of each pose.")
        if np.linalg.norm(pose[:3, 3]) > _FARTHEST_POSE:
            raise MinimarketError(f"{path}: puts {label} {np.linalg.norm(pose[:3, 3]):.0f} m away. Give metres.")
        poses[int(label)] = pose
    return poses


def _item_key(given: str | int) -> str:
    text = composed(str(given).strip())
    # A code that was once a number has lost its leading zeros. A few digits are more likely a folder's name.
    return as_code(text.zfill(13) if text.isdecimal() and len(text) > 5 else text) or text
