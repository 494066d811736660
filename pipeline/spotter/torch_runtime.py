"""spotter's networks in torch, for a GPU."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from minimarket.core.errors import MinimarketError
from minimarket.pipeline.devices import torch_device
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.spotter.training.pretrained import read_backbone
from minimarket.pipeline.spotter.training.segmenter import load_segmenter


def torch_backbone(path: Path, device: str) -> Network:
    if not path.is_file():
        raise MinimarketError(f"{path}: is missing, as it is from an export. For a GPU, copy the whole run.")
    return _as_function(read_backbone(path)[0], device)


def torch_segmenter(path: Path, device: str) -> Network:
    return _as_function(load_segmenter(path), device)


def _as_function(network: nn.Module, device: str) -> Network:
    where = torch_device(device)
    network.to(where).eval()

    def run(*arrays: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return network(*(torch.tensor(array, device=where) for array in arrays)).cpu().numpy()

    return run
