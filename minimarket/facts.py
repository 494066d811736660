"""What a cloud, scene, item, dataset, HDF5 file or run holds. Each kind imports only what it needs, to be quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.columns import blocks
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, visible
from minimarket.core.formats import CLOUD_SUFFIXES, read_cloud

if TYPE_CHECKING:
    from minimarket.core.listing import Listed

Facts = dict[str, Any]


def info(path: PathLike) -> Facts:
    """The facts, with `kind` saying what `path` is."""
    path = Path(path)
    if path.is_file():
        is_cloud = path.suffix.lower() in CLOUD_SUFFIXES
        return {"kind": "cloud"} | _cloud(read_cloud(path)) if is_cloud else _hdf5(path)
    if not path.is_dir():
        raise MinimarketError(f"{path}: does not exist. Give a cloud, a scene, an item, a dataset, HDF5 or a run.")
    if (path / "run.json").is_file():
        return _run(path)
    if any(file.name.lower() == "scene.json" for file in visible(path, ".json")):
        return _scene(path)
    return _folder(path)


def _cloud(cloud: Cloud) -> Facts:
    count, sums, lows, highs = 0, np.zeros(6), np.full(3, np.inf), np.full(3, -np.inf)
    finite = cloud.finite()
    for block in blocks(len(cloud)):
        if not (kept := finite[block]).any():
            continue
        axes = cloud.points[block].compress(kept, axis=0).T.astype(np.float64, "C")
        count, lows, highs = count + axes.shape[1], np.minimum(lows, axes.min(1)), np.maximum(highs, axes.max(1))
        sums[:3] += axes.sum(axis=1)
        if cloud.colors is not None:
            sums[3:] += kept.astype(np.float32) @ cloud.colors[block].astype(np.float32)  # Exact, for one block.
    facts: Facts = {
        "points": count,
        "centroid": (sums[:3] / count).tolist() if count else None,
        "mean_color": (sums[3:] / count).tolist() if count and cloud.colors is not None else None,
        "extent": (highs - lows).tolist() if count else None,
        "holes": len(cloud) - count,
        "grid": cloud.grid,
    }
    if cloud.labels is not None:
        labels, counts = np.unique(cloud.labels[finite], return_counts=True)
        facts["labels"] = dict(zip(map(str, labels), counts.tolist(), strict=True))
    return facts


def _scene(folder: Path) -> Facts:
    from minimarket.core.scene import read_scene

    scene = read_scene(folder)
    return {"kind": "scene"} | _cloud(scene.cloud) | {"labelled": scene.labels is not None, "items": scene.items}


def _run(folder: Path) -> Facts:
    import msgspec

    from minimarket.pipeline.runs import open_run

    run = open_run(folder)
    steps = int(run.metrics.history[-1].get("step") or 0) if run.metrics.history else 0
    return {"kind": "run"} | msgspec.to_builtins(run.record) | {"steps": steps, "scores": run.metrics.scores}


def _folder(folder: Path) -> Facts:
    from minimarket.core.dataset import is_item, open_item
    from minimarket.core.listing import list_folders

    entries = visible(folder)
    if not any(map(is_item, [folder, *entries])):
        from minimarket.pipeline.hdf5 import is_hdf5

        if files := list(filter(is_hdf5, entries)):
            return {"kind": "chunk folder", "files": [{"file": file.name} | _hdf5(file) for file in files]}
    listing = list_folders(folder, remember=True)
    if folder in listing:
        facts = {"kind": "item"} | _item(listing[folder])
        if facts["points"] is None:
            item = open_item(folder)
            facts["points"] = sum(len(item.read(view)) if view.points is None else view.points for view in item.views)
        return facts
    views = sum(listed.views for listed in listing.values())
    return {"kind": "dataset", "views": views, "items": [_item(listed) for listed in listing.values()]}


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
        for name in ("item", "target", "name", "aliens", "negatives", "voxel", "grouping", "simulated"):
            if name in file.attrs:
                facts[name] = np.asarray(file.attrs[name]).tolist()
        for name, key in (("views", "view"), ("groups", "group")):
            if key in file:
                facts[name] = len(np.unique(file[key]))
        if "validation" in file:
            facts["validation"] = int(file["validation"][:].sum())
        return facts
