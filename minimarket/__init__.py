"""From a barcoded item on a turntable to a model that finds it in a depth camera's picture.

The public names load on first use, so that capturing never imports torch and training never imports Open3D.
"""

from importlib import import_module
from typing import Any

from minimarket.numba_cache import ensure_numba_cache

ensure_numba_cache()

_HOMES = {
    "Cloud": "core.cloud",
    "Detection": "pipeline.detection",
    "Frame": "core.frame",
    "MinimarketError": "core.errors",
    "Pinhole": "core.camera",
    "benchmark": "benchmarking",
    "chunk": "pipeline.chunk",
    "compose": "pipeline.compose",
    "evaluate": "pipeline.evaluate",
    "evaluate_bop": "pipeline.bop",
    "evaluate_samples": "pipeline.points.evaluation",
    "export_onnx": "pipeline.spotter.export",
    "follow": "following",
    "info": "facts",
    "list_models": "pipeline.train",
    "open_console": "console.serving",
    "run_demo": "demo.tour",
    "run_job": "pipeline.job",
    "load_run": "pipeline.finder",
    "segment": "pipeline.segment",
    "train": "pipeline.train",
    "calibrate": "rig.bench.calibrate",
    "doctor": "rig.bench.doctor",
    "init_rig": "rig.bench.init",
    "write_board": "rig.bench.calibrate",
    "capture": "rig.capture.capturing",
    "capture_list": "rig.capture.batch",
    "check": "dataset.check",
    "read_shopping_list": "rig.capture.shopping",
    "scanned_code": "core.scanned",
    "list_items": "dataset.index",
    "export_archive": "exchange.archive",
    "export_item": "exchange.meshing",
    "export_scenes": "exchange.composed",
    "import_data": "exchange.importing",
    "fused_cloud": "dataset.fuse",
    "remove_damaged_views": "dataset.remove",
    "remove_item": "dataset.remove",
    "removed_items": "dataset.remove",
    "rename_item": "dataset.rename",
    "restore_item": "dataset.remove",
    "restore_pose": "dataset.remove",
    "restore_previous": "restoring",
    "make_scene": "rig.sim.scenes",
    "open_dataset": "dataset.item",
    "read_cloud": "core.formats",
    "read_scene": "core.scene",
    "write_scene": "core.scene",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'minimarket' has no attribute {name!r}")
    return getattr(import_module(f"minimarket.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
