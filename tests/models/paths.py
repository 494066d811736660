"""Force the operators down one of their paths."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

from minimarket.models import registry
from minimarket.models.ops import device


@contextmanager
def taking(path):
    """`kernels`, `plain torch`, `interpreter` (Triton's, on the CPU), `cuda` or `plain torch on cuda`."""
    swaps = [] if path == "kernels" else [(device, "has_kernels", lambda tensor: False)]
    if path.startswith("plain"):
        swaps.append((device, "has_triton", lambda tensor: False))
    if path == "interpreter":
        from minimarket.models.ops import gpu

        swaps.append((device, "has_triton", lambda tensor: True))
        # It pays for each operation, however large. The bigger samples still take two tiles each way.
        swaps += [(gpu, tile, 256) for tile in ("HELD", "QUERIES", "BLOCK", "FEATURE_QUERIES", "FEATURE_BLOCK")]
    with ExitStack() as stack:
        for swap in swaps:
            stack.enter_context(patch.object(*swap))
        yield


@torch.no_grad()
def settled(name, settings, batch):
    """An untrained network in evaluation. Its norms have seen the batch, without which it would hardly vary."""
    torch.manual_seed(0)
    network = registry.build(name, settings)
    for weight in network.parameters():
        if not weight.any():  # Layers that start as the identity would hide what comes before them.
            weight.normal_(0, 0.05)
    network(batch)
    return network.eval()
