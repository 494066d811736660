"""Write a network as ONNX."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn


def export_onnx_network(
    network: nn.Module, inputs: dict[str, Tensor], output: str, path: Path, folded: bool = True
) -> None:
    """`inputs` are examples, by name. Each one's first axis is left free, and a B×H×W×C one's height and width too."""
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
            do_constant_folding=folded,
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes=free,
            opset_version=20,
        )
