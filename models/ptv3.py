"""Point Transformer V3 (Wu et al., 2024): attention within runs of a space-filling curve."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import Metres
from minimarket.models.ops import Voxels, precision

HEAD_WIDTH = 32
PATCHES = {64: 2048, 128: 1024, 256: 512, 512: 256}
"""The voxels in a patch, by the block's width."""
DROP_PATH = 0.01
_ANY_LENGTH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN, which builds a plan for each new length of patch."""


class SparseConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.width, self.linear = width, nn.Linear(width**3 * inputs, outputs, bias)

    def forward(self, features: Tensor, voxels: Voxels) -> Tensor:
        convolved = voxels.convolve(features, self.linear.weight, self.width)
        return convolved if self.linear.bias is None else convolved + self.linear.bias


class NormGELU(nn.Module):
    """Group norm within each sample, then GELU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, width)

    def forward(self, features: Tensor, voxels: Voxels) -> Tensor:
        samples = features.float().split(voxels.sizes)
        return functional.gelu(torch.cat([self.norm(own.T[None])[0].T for own in samples]))


class PatchAttention(nn.Module):
    def __init__(self, width: int, patch: int) -> None:
        super().__init__()
        self.patch, self.qkv, self.out = patch, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, features: Tensor, order: Tensor, sizes: list[int]) -> Tensor:
        """Patches are runs of `order`. The last of each sample is simply shorter, so nothing is masked."""
        lengths = [min(self.patch, size - start) for size in sizes for start in range(0, size, self.patch)]
        qkv = self.qkv(ops.gather(features, order)).view(1, len(order), 3, -1, HEAD_WIDTH)
        with sdpa_kernel(_ANY_LENGTH):
            attended = [
                functional.scaled_dot_product_attention(*patch.permute(2, 0, 3, 1, 4))[0].transpose(0, 1)
                for patch in qkv.split(lengths, dim=1)
            ]
        return ops.gather(self.out(torch.cat(attended).flatten(1)), order.argsort())


class Block(nn.Module):
    def __init__(self, width: int, drop: float) -> None:
        super().__init__()
        self.drop, self.convolve = drop, SparseConv(width, width, 3)
        self.position = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.norm, self.attend = nn.LayerNorm(width), PatchAttention(width, PATCHES[width])
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, features: Tensor, voxels: Voxels, curve: int) -> Tensor:
        features = features + self.position(self.convolve(features, voxels))
        features = features + self._dropped(self.attend(self.norm(features), voxels.orders[curve], voxels.sizes))
        return features + self._dropped(self.mlp(features))

    def _dropped(self, path: Tensor) -> Tensor:
        return path * functional.dropout(path.new_ones(len(path), 1), self.drop) if self.training else path


class Down(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs), NormGELU(outputs)

    def forward(self, features: Tensor, coarse: Voxels) -> Tensor:
        return self.norm(coarse.max(self.linear(features)), coarse)


class Up(nn.Module):
    def __init__(self, inputs: int, skipped: int, outputs: int, drop: float) -> None:
        super().__init__()
        self.coarse, self.coarse_norm = nn.Linear(inputs, outputs), NormGELU(outputs)
        self.skip, self.skip_norm = nn.Linear(skipped, outputs), NormGELU(outputs)
        self.block = Block(outputs, drop)

    def forward(self, features: Tensor, coarse: Voxels, skip: Tensor, fine: Voxels, curve: int) -> Tensor:
        copied = coarse.to_children(self.coarse_norm(self.coarse(features), coarse))
        return self.block(copied + self.skip_norm(self.skip(skip), fine), fine, curve)


class PTv3(nn.Module):
    def __init__(self, classes: int = 2, voxel: Metres = 0.005) -> None:
        super().__init__()
        self.voxel, widths = voxel, (64, 128, 256, 512)
        self.stem, self.stem_norm = SparseConv(6, 64, 5, bias=False), NormGELU(64)
        self.down = nn.ModuleList(Down(*pair) for pair in pairwise(widths))
        self.blocks = nn.ModuleList(Block(widths[i // 2], DROP_PATH * i / 7) for i in range(8))
        self.up = nn.ModuleList([Up(512, 256, 64, DROP_PATH), Up(64, 128, 128, DROP_PATH / 2), Up(128, 64, 256, 0)])
        self.head = nn.Linear(256, classes)

    def forward(self, batch: Batch) -> Prediction:
        voxels = ops.voxelise(batch, self.voxel)
        with precision.full(batch.xyz.device):  # The stem reads positions.
            features, levels = self.stem_norm(self.stem(voxels.mean(batch.features), voxels), voxels), []
        for level in range(4):
            if level:
                voxels = voxels.coarser()
                features = self.down[level - 1](features, voxels)
            curves = torch.randperm(4, device="cpu").tolist() if self.training else [0, 1, 2, 3]
            for turn in range(2):
                features = self.blocks[2 * level + turn](features, voxels, curves[turn])
            levels.append((features, voxels, curves[2]))
        for stage, (skip, fine, curve) in zip(self.up, reversed(levels[:-1]), strict=True):
            features, voxels = stage(features, voxels, skip, fine, curve), fine
        return Prediction(voxels.to_children(self.head(features)))
