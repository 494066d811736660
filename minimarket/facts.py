"""What a cloud, scene, item, dataset, HDF5 file or run holds. Each kind imports only what it needs, to be quick."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, stamp, visible_folders, visible_names
from minimarket.core.formats import CLOUD_SUFFIXES, read_cloud_parts
from minimarket.core.kinds import Kind, kind_of
from minimarket.core.machine import cores
from minimarket.core.parallel import in_order
from minimarket.core.replace import settle, settle_all

if TYPE_CHECKING:
    from minimarket.dataset.index import Listed

Facts = dict[str, Any]

_BLOCK = 2**17
_MANY_FILES = 20


def info(path: PathLike) -> Facts:
    """The facts, with `kind` saying what `path` is."""
    settle(path := Path(path))
    if path.is_file():
        is_cloud = path.suffix.lower() in CLOUD_SUFFIXES
        return {"kind": "cloud"} | _cloud(read_cloud_parts(path, _BLOCK)) if is_cloud else _hdf5(path)
    if not path.is_dir():
        raise MinimarketError(f"{path}: does not exist. Give a cloud, a scene, an item, a dataset, HDF5 or a run.")
    if (kind := kind_of(path)) is Kind.RUN:
        return _run(path)
    return _scene(path) if kind is Kind.SCENE else _folder(path)


def _cloud(parts: Iterable[Cloud]) -> Facts:
    cloud, size = Cloud(np.empty((0, 3))), 0

    def blocks() -> Iterator[tuple[Cloud, slice]]:
        nonlocal cloud, size
        for cloud in parts:
            size += len(cloud)
            yield from ((cloud, slice(start, start + _BLOCK)) for start in range(0, len(cloud), _BLOCK))

    count, sums, lows, highs, labels = 0, np.zeros(6), np.full(3, np.inf), np.full(3, -np.inf), Counter[int]()
    for own_count, own_sums, own_lows, own_highs, own_labels in in_order(_added_up, blocks(), min(cores(), 4)):
        count, sums = count + own_count, sums + own_sums
        lows, highs = np.minimum(lows, own_lows), np.maximum(highs, own_highs)
        labels.update(own_labels)
    facts: Facts = {
        "points": count,
        "centroid": (sums[:3] / count).tolist() if count else None,
        "mean_color": (sums[3:] / count).tolist() if count and cloud.colors is not None else None,
        "extent": (highs - lows).tolist() if count else None,
        "holes": size - count,
        "grid": cloud.grid,
    }
    if cloud.labels is not None:
        facts["labels"] = {str(label): labels[label] for label in sorted(labels)}
    return facts


def _added_up(job: tuple[Cloud, slice]) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, dict[int, int]]:
    """Of a block's finite points: how many, the sums of their places and colours, their bounds, and their labels."""
    cloud, block = job
    points = cloud.points[block]
    kept = np.flatnonzero(Cloud(points).finite())
    points, sums, labels = points.take(kept, axis=0), np.zeros(6), {}
    sums[:3] = _down(np.add, points, 0, np.float64)
    if cloud.colors is not None:
        sums[3:] = _down(np.add, cloud.colors[block].take(kept, axis=0), 0, np.uint32)
    if cloud.labels is not None:
        labels = dict(zip(*(each.tolist() for each in np.unique_counts(cloud.labels[block][kept])), strict=True))
    return len(kept), sums, _down(np.minimum, points, np.inf), _down(np.maximum, points, -np.inf), labels


def _down(operation: np.ufunc, rows: np.ndarray, initial: float, kind: type | None = None) -> np.ndarray:
    """Reduce N×3 to 3. NumPy is ten times as quick if the rows are first laid side by side into long ones."""
    whole = len(rows) // 256 * 256
    fewer = operation.reduce(rows[:whole].reshape(-1, 3 * 256), dtype=kind, initial=initial).reshape(-1, 3)
    return operation.reduce(np.concatenate([fewer, rows[whole:]]))


def _scene(folder: Path) -> Facts:
    from minimarket.core.scene import read_scene

    scene = read_scene(folder)
    return {"kind": "scene"} | _cloud([scene.cloud]) | {"labelled": scene.labels is not None, "items": scene.items}


def _run(folder: Path) -> Facts:
    import msgspec

    from minimarket.pipeline.runs import open_run

    run = open_run(folder)
    steps = int(run.metrics.history[-1].get("step") or 0) if run.metrics.history else 0
    return {"kind": "run"} | msgspec.to_builtins(run.record) | {"steps": steps, "scores": run.metrics.scores}


def _folder(folder: Path) -> Facts:
    from minimarket.dataset.folders import is_item, skipped_folders
    from minimarket.dataset.index import list_folders
    from minimarket.dataset.item import open_item

    settle_all(folder)
    if not any(map(is_item, inside := visible_folders(folder))):
        one_item = is_item(folder)
        if Kind.SCENE in map(kind_of, inside) or (not one_item and visible_names(folder, *CLOUD_SUFFIXES)):
            from minimarket.core.scene import find_scenes

            return {"kind": "scenes", "scenes": [path.name for path in find_scenes([folder])]}
        if not one_item and (files := _hdf5_files(folder)):
            return {"kind": "chunk folder", "files": files}
    listing = list_folders(folder, remember=True)
    if folder in listing:
        facts = {"kind": "item"} | _item(listing[folder])
        if facts["points"] is None:
            item = open_item(folder)
            facts["points"] = sum(len(item.read(view)) if view.points is None else view.points for view in item.views)
        return facts
    views = sum(listed.views for listed in listing.values())
    facts = {"kind": "dataset", "views": views, "items": [_item(listed) for listed in listing.values()]}
    return facts | ({"skipped": skipped} if (skipped := skipped_folders(folder)) else {})


def _hdf5_files(folder: Path) -> list[Facts]:
    """h5py takes milliseconds over each file, so a folder of many remembers their facts in a hidden one."""
    from minimarket.dataset.index import remembered

    def read(path: Path) -> Facts | None:
        from minimarket.pipeline.hdf5 import is_hdf5

        return _hdf5(path) if is_hdf5(path) else None

    stamps = {name: stamp(f"{folder}/{name}") for name in visible_names(folder)}
    files = remembered(folder / ".chunks.json", stamps, Facts, read, keep=len(stamps) >= _MANY_FILES)
    return [{"file": name} | facts for name, facts in files.items()]


def _item(listed: "Listed") -> Facts:
    shown = ("code", "name", "views", "cameras", "steps", "levels", "poses", "points", "flagged", "simulated")
    return {field: getattr(listed, field) for field in shown} | {"complete": listed.finished}


def _hdf5(path: Path) -> Facts:
    from minimarket.pipeline import hdf5
    from minimarket.pipeline.sources import identify

    if path.suffix.lower() == ".zip":
        raise MinimarketError(f"{path}: is a zip. `minimarket import` with --dry-run lists what it holds.")
    if not hdf5.is_hdf5(path):
        raise MinimarketError(f"{path}: is not a .pcd, .ply or HDF5 file. Give one of those, or a folder.")
    with hdf5.open_hdf5(path) as file:
        kind, keys = ("samples", hdf5.SAMPLE_KEYS) if "seg_points" in file else ("chunks", hdf5.CHUNK_KEYS)
        count, points, _ = hdf5.arrays(file, keys, "Give a file made by `minimarket chunk` or `compose`.")[0].shape
        facts: Facts = {"kind": kind, kind: count, "points": points}
        if kind == "chunks":
            facts["item"], facts["name"] = identify(path)
        notes, present = file.attrs, set(file)
        for name in ("item", "target", "name", "aliens", "negatives", "voxel", "grouping", "simulated"):
            if name in notes:
                facts[name] = np.asarray(notes[name]).tolist()
        for name, key in (("views", "view"), ("groups", "group")):
            if key in present:
                facts[name] = len(set(file[key][:].tolist()))
        if "validation" in present:
            facts["validation"] = int(file["validation"][:].sum())
        return facts
