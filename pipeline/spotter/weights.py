"""The networks' files: fetching the pretrained backbone, and writing each network as safetensors and as ONNX."""

import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from minimarket.core.errors import MinimarketError
from minimarket.core.files import whole
from minimarket.models.spotter.backbone import Backbone
from minimarket.models.spotter.namer import Namer
from minimarket.models.spotter.outliner import RELIEF, Outliner
from minimarket.pipeline.spotter.describe import Descriptions
from minimarket.pipeline.spotter.inputs import CELL, PATCH
from minimarket.pipeline.spotter.runtime import BACKBONE, IDENTITY, OUTLINER, Network
from minimarket.pipeline.tensors import read_tensors, write_tensors

_PUBLISHED = "model.safetensors"


def find_backbone(name: str) -> Path:
    """The weights of a DINOv2 model, given its folder or its name on Hugging Face."""
    if Path(name).is_dir():
        if not (Path(name) / _PUBLISHED).is_file():
            raise MinimarketError(f"{name}: has no {_PUBLISHED}. Give --backbone the folder of a DINOv2 model.")
        return Path(name) / _PUBLISHED

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _PUBLISHED))
    except (OSError, ValueError) as error:
        raise MinimarketError(
            f"--backbone {name}: is not a folder, and could not be fetched from huggingface.co. If this machine is "
            f"offline, copy the model's {_PUBLISHED} into a folder here, and give that folder as --backbone."
        ) from error


def read_backbone(path: Path) -> tuple[Backbone, dict[str, Tensor]]:
    """The network, and its weights at the half precision that a run keeps them in."""
    try:
        weights = {name: tensor.half() for name, tensor in load_file(path).items()}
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
        _export(network, {"picture": picture, "chosen": torch.arange(5)}, "tokens", Path(scratch) / "plain.onnx")
        logging.disable(logging.WARNING)  # It advises a step that this graph does not need.
        try:
            # Seven of the eight bits, so that CPUs whose integer sums saturate give the same answer as the rest.
            options = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]}
            quantize_dynamic(Path(scratch) / "plain.onnx", partial, **options)
        finally:
            logging.disable(logging.NOTSET)


def save_outliner(folder: Path, network: Outliner) -> None:
    network = network.cpu().eval()
    write_tensors(folder / f"{OUTLINER}.safetensors", network.state_dict())
    inputs = {
        "picture": torch.zeros(1, 2 * PATCH, 3 * PATCH, 3, dtype=torch.uint8),
        "relief": torch.zeros(1, 2 * CELL, 3 * CELL, RELIEF),
        "tokens": torch.zeros(1, 2, 3, network.token_width),
    }
    with whole(folder / f"{OUTLINER}.onnx") as partial:
        _export(network, inputs, "maps", partial)


def save_namer(folder: Path, network: Namer, example: Descriptions, notes: str) -> None:
    inputs = {name: torch.from_numpy(array) for name, array in vars(example).items()}
    with whole(folder / f"{IDENTITY}.onnx") as partial:
        _export(network, inputs, "opinion", partial)
        model = onnx.load_from_string(partial.read_bytes())
        onnx.helper.set_model_props(model, {"minimarket": notes})
        partial.write_bytes(model.SerializeToString())


def torch_network(folder: Path, name: str, device: str) -> Network:
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise MinimarketError(f"--device {device}: torch finds no GPU here. Use cpu, or install torch's CUDA build.")
    network: nn.Module
    if name == BACKBONE:
        network = read_backbone(folder / f"{name}.safetensors")[0]
    else:
        weights = read_tensors(folder / f"{name}.safetensors", "torch")[0]
        network = Outliner(weights["tokens.1.0.weight"].shape[1])
        network.load_state_dict(weights)
    network.to(device).eval()
    halved = name == BACKBONE and device.startswith("cuda")

    def run(*arrays: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=halved):
            return network(*(torch.tensor(array, device=device) for array in arrays)).float().cpu().numpy()

    return run


def _export(network: nn.Module, inputs: dict[str, Tensor], output: str, path: Path) -> None:
    free = {
        name: {0: "batch" if example.ndim > 1 else name}
        | ({1: f"{name}_rows", 2: f"{name}_columns"} if example.ndim == 4 else {})
        for name, example in inputs.items()
    }
    # The tracing exporter takes two seconds; the newer one takes ten times that and two more packages.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            str(path),
            dynamo=False,
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes=free,
            opset_version=20,
        )
