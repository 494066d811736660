"""Labelled scenes of several items, as one depth camera sees them."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from minimarket.core.camera import Pinhole, moved, unseen_from_beside
from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.frame import Frame
from minimarket.core.scene import Scene
from minimarket.rig.geometry import bounds
from minimarket.rig.sim import sensor, staging
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.render import Canvas, Hits, Lighting, cast, paint
from minimarket.rig.sim.things import Thing, build_raycaster, read_mesh

_SHADOW_STRIDE = 3
_STAGES = {"table": staging.table_top, "shelf": staging.shelf}


def make_scene(
    items: Iterable[str] | Mapping[str, PathLike | None],
    seed: int = 0,
    kind: Literal["table", "shelf"] = "table",
    size: tuple[int, int] = (640, 480),
    count: int | None = None,
    always: Collection[str] = (),
    unlabelled: Collection[str] = (),
) -> Scene:
    """A scene of `items`: codes of built-in items, or codes each with a mesh file. Every copy has its own label.

    `count` items are drawn, those in `always` first; on a table, more than there are gives some twice. Items in
    `unlabelled` may show but are labelled 0, like things that a model has never been taught.
    """
    if kind not in _STAGES:
        raise MinimarketError(f"{kind!r} is not a kind of scene. Choose {' or '.join(_STAGES)}.")
    always, unlabelled = ([as_code(code) or code for code in codes] for codes in (always, unlabelled))
    given = items if isinstance(items, Mapping) else dict.fromkeys(items)
    meshes = dict.fromkeys([*always, *unlabelled]) | {as_code(code) or code: mesh for code, mesh in given.items()}
    if not meshes:
        raise MinimarketError("A scene needs at least one item. Give some codes.")

    random = np.random.default_rng(seed)
    count = count or min(len(meshes), int(random.integers(5, 9)) if kind == "table" else 16)
    others = [str(code) for code in random.permutation([code for code in meshes if code not in always])]
    codes = [*always, *others, *map(str, random.choice(list(meshes), count))][: max(count, len(always))]
    stock = [(code, built_in(code) if (mesh := meshes[code]) is None else _mesh(Path(mesh))) for code in codes]
    focal = size[0] * random.uniform(0.85, 1.25)
    lens = Pinhole(*size, focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2)
    placed, pose = _STAGES[kind](stock, size[0] / focal, random)
    frame, shown = _photograph(placed, lens, pose, random)

    labels = np.zeros(len(placed) + 1, np.uint16)
    names: dict[int, str] = {}
    poses = {}
    for index in np.flatnonzero(np.bincount(shown.ravel())[: len(placed)]):
        if (code := placed[index].code) and code not in unlabelled:
            labels[index] = label = len(names) + 1
            names[label], poses[label] = code, np.linalg.inv(pose) @ placed[index].place
    return Scene(f"{kind}-{seed}", frame, labels[shown].ravel(), names, poses=poses)


def _mesh(path: Path) -> Thing:
    return _read_once(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(maxsize=32)
def _read_once(path: Path, changed: int) -> Thing:
    return read_mesh(path)


def _photograph(
    placed: list[staging.Placed], lens: Pinhole, pose: np.ndarray, random: np.random.Generator
) -> tuple[Frame, np.ndarray]:
    """The frame, and which of `placed` each pixel shows: their number where it shows none."""
    corners = [moved(one.thing.vertices, one.place) for one in placed]
    raycaster = build_raycaster([(points, one.thing.faces) for points, one in zip(corners, placed, strict=True)])
    rays, shape = lens.rays(), (lens.height, lens.width)
    hits = cast(raycaster, rays, pose)
    towards = np.array([random.uniform(-0.7, 0.7), random.uniform(-1, -0.3), random.uniform(0.5, 1)])
    key = random.uniform(0.1, 0.3)
    lighting = Lighting(tuple(towards / np.linalg.norm(towards)), 0.95 - key, key, 0.1)

    canvas = Canvas(np.full(shape, np.inf, np.float32), np.full((*shape, 3), 150, np.uint8), np.zeros(shape, np.uint8))
    for index, one in enumerate(placed):
        box = bounds(moved(corners[index], np.linalg.inv(pose)), lens)
        part, own = canvas.part(box), Hits(*(np.ascontiguousarray(layer[box]) for layer in hits))
        paint(part, own, index, one.thing, one.place, rays[box].copy(), lens.fx, pose, lighting)
        for layer, painted in zip(canvas, part, strict=True):
            layer[box] = painted

    model = sensor.D415 if random.random() < 0.6 else sensor.D435
    depth = np.minimum(hits.depth, 20)
    canvas.echo[unseen_from_beside(depth, lens.fx * model.baseline)] = 0
    shade = 1 - np.float32(1.3 * key) * _shadows(raycaster, rays, depth, pose, np.array(lighting.towards))
    cast_of_light = random.uniform(0.95, 1.05, 3).astype(np.float32)
    canvas.color[:] = (canvas.color * shade[..., None] * cast_of_light).clip(0, 255)
    draw = int(random.integers(2**16))
    color = sensor.expose(
        canvas._replace(color=cv2.GaussianBlur(canvas.color, (3, 3), 0.5)), random.uniform(0.75, 1.1), draw
    )
    steps = sensor.measure(canvas, model.noise, sensor.D435.nearest, draw)
    return Frame(color, steps * np.float32(sensor.DEPTH_SCALE), lens), np.minimum(hits.thing, len(placed))


def _shadows(raycaster: Any, rays: np.ndarray, depth: np.ndarray, pose: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """From 0 in the key light to 1 in its shadow, with soft edges."""
    import open3d as o3d

    every = np.s_[::_SHADOW_STRIDE, ::_SHADOW_STRIDE]
    points = moved(rays[every] * depth[every][..., None], pose) + 0.004 * towards
    feelers = np.concatenate([points, np.broadcast_to(towards, points.shape)], axis=-1, dtype=np.float32)
    blocked = raycaster.test_occlusions(o3d.core.Tensor.from_numpy(feelers), nthreads=1).numpy()
    return cv2.resize(cv2.GaussianBlur(blocked.astype(np.float32), (0, 0), 1.5), depth.shape[::-1])
