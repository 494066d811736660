"""Fetch the pretrained backbone, and write it into a run as safetensors and as ONNX."""

import logging
import tempfile
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from minimarket.core.errors import MinimarketError
from minimarket.core.files import whole
from minimarket.models.spotter.dinov2 import Backbone
from minimarket.pipeline.spotter.embed import PATCH
from minimarket.pipeline.spotter.runtime import BACKBONE
from minimarket.pipeline.spotter.training import recipe
from minimarket.pipeline.spotter.training.onnx_export import export_onnx_network
from minimarket.pipeline.tensors import write_tensors

_PUBLISHED = "model.safetensors"
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
"""Of the default backbone, for which the shipped projection and the score's weights were fitted."""


def find_backbone(name: str) -> Path:
    """The weights of a DINOv2 model, given its folder or its name on Hugging Face."""
    if Path(name).is_dir():
        if not (Path(name) / _PUBLISHED).is_file():
            raise MinimarketError(f"{name}: has no {_PUBLISHED}. Give --backbone the folder of a DINOv2 model.")
        return Path(name) / _PUBLISHED

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _PUBLISHED, revision=_REVISION if name == recipe.BACKBONE else None))
    except (OSError, ValueError) as error:
        raise MinimarketError(
            f"--backbone {name}: is not a folder, and could not be fetched from huggingface.co. If this machine is "
            f"offline, copy the model's {_PUBLISHED} into a folder here, and give that folder as --backbone."
        ) from error


def read_backbone(path: Path) -> tuple[Backbone, dict[str, Tensor]]:
    """The network, and its weights at the half precision that a run keeps them in."""
    try:
        weights = {name: tensor.half() for name, tensor in load(path.read_bytes()).items()}
        depth = sum(name.endswith("layer_scale1.lambda1") for name in weights)
        taps = sorted({max(1, depth * third // 3) for third in (1, 2, 3)})
        network = Backbone({name: tensor.float() for name, tensor in weights.items()}, taps)
    except (KeyError, SafetensorError):
        network = None
    if network is None or network.patch != PATCH:
        raise MinimarketError(f"{path}: is not a DINOv2 model with 14-pixel patches, such as facebook/dinov2-small.")
    return network.eval(), weights


def save_backbone(folder: Path, published: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    network, weights = read_backbone(published)
    write_tensors(folder / f"{BACKBONE}.safetensors", weights)
    picture = torch.zeros(1, 2 * PATCH, 3 * PATCH, 3, dtype=torch.uint8)
    with tempfile.TemporaryDirectory() as scratch, whole(folder / f"{BACKBONE}.onnx") as partial:
        export_onnx_network(
            network, {"picture": picture, "chosen": torch.arange(5)}, "tokens", Path(scratch) / "plain.onnx"
        )
        logging.disable(logging.WARNING)  # It advises a step that this graph does not need.
        try:
            # Seven of the eight bits, so that CPUs whose integer sums saturate give the same answer as the rest.
            options = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]}
            quantize_dynamic(Path(scratch) / "plain.onnx", partial, **options)
        finally:
            logging.disable(logging.NOTSET)
