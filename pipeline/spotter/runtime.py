"""Run a run's networks: by ONNX Runtime on a CPU, where the backbone has 8-bit weights, or by torch on a GPU."""

import ctypes
import os
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from minimarket.core.errors import MinimarketError
from minimarket.core.machine import cores

BACKBONE = "backbone"
ASSETS = Path(__file__).with_name("assets")
SHIPPED_SEGMENTER = ASSETS / "segmenter.onnx"
SHIPPED_PROJECTION = ASSETS / "projection.safetensors"
Network = Callable[..., np.ndarray]
"""A function of arrays, which several threads may call at once."""

_MOST_THREADS = 8
_threaded: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def open_backbone(folder: Path, device: str = "cpu") -> Network:
    """A crop is too small to share among cores, so each core takes whole crops."""
    if device == "cpu":
        return open_onnx(folder / f"{BACKBONE}.onnx", threads=1)
    from minimarket.pipeline.spotter.torch_runtime import torch_backbone

    return torch_backbone(folder / f"{BACKBONE}.safetensors", device)


def open_segmenter(path: Path, device: str = "cpu") -> Network:
    if device == "cpu":
        return open_onnx(path, min(cores(), _MOST_THREADS))
    from minimarket.pipeline.spotter.torch_runtime import torch_segmenter

    return torch_segmenter(path, device)


def open_onnx(path: Path, threads: int) -> Network:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads that spin would take the cores from the next stage.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise MinimarketError(
            f"{path}: is missing or damaged. Copy the whole run again, or train with --overwrite."
        ) from error
    if threads > 1:
        _threaded.add(session)
    names = [argument.name for argument in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def _keep_sessions() -> None:
    """A forked child lacks a session's threads, and would wait for them for ever if it freed the session."""
    for session in _threaded:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_sessions)
