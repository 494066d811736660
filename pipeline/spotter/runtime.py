"""Run a run's networks: by ONNX Runtime on a CPU, where the backbone has 8-bit weights, or by torch on a GPU."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from minimarket.core.errors import MinimarketError
from minimarket.core.machine import cores

BACKBONE, OUTLINER, IDENTITY = "backbone", "outliner", "identity"
Network = Callable[..., np.ndarray]


def open_network(folder: Path, name: str, device: str = "cpu", threads: int | None = None) -> Network:
    """One of the networks in a run's folder, as a function of arrays that several threads may call at once."""
    if device != "cpu":
        from minimarket.pipeline.spotter.weights import torch_network

        return torch_network(folder, name, device)

    session = open_session(folder / f"{name}.onnx", threads)
    names = [argument.name for argument in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def open_session(path: Path, threads: int | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or min(cores(), 8)
    # Idle threads that spin would take the cores from the next stage.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise MinimarketError(f"{path}: is missing or damaged. Copy the whole run again.") from error
