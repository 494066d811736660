"""DINOv2's vision transformer, for inference only, built from its published weights."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_HEAD_WIDTH = 64


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight, layer.bias = nn.Parameter(weight.contiguous(), False), nn.Parameter(bias.contiguous(), False)
    return layer


def _normalised(tokens: Tensor, width: int) -> Tensor:
    return functional.layer_norm(tokens, (width,), eps=1e-6)


class Block(nn.Module):
    """One layer, with its norms' and residual scales' weights folded into the linear maps beside them."""

    def __init__(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        super().__init__()

        def pair(*names: str) -> tuple[Tensor, Tensor]:
            weight, bias = (torch.cat([weights[f"{prefix}{n}.{kind}"] for n in names]) for kind in ("weight", "bias"))
            return weight, bias

        def after_norm(norm: str, *names: str) -> nn.Linear:
            (scale, shift), (weight, bias) = pair(norm), pair(*names)
            return _linear(weight * scale, bias + weight @ shift)

        def before_scale(name: str, scale: str) -> nn.Linear:
            (weight, bias), factor = pair(name), weights[f"{prefix}{scale}.lambda1"]
            return _linear(weight * factor[:, None], bias * factor)

        self.qkv = after_norm("norm1", *(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self.mix = before_scale("attention.output.dense", "layer_scale1")
        self.widen = after_norm("norm2", "mlp.fc1")
        self.narrow = before_scale("mlp.fc2", "layer_scale2")

    def forward(self, tokens: Tensor) -> Tensor:
        width = self.qkv.in_features
        heads = self.qkv(_normalised(tokens, width)).reshape(tokens.shape[0], -1, 3, width // _HEAD_WIDTH, _HEAD_WIDTH)
        attended = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4).unbind(0))
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + self.narrow(functional.gelu(self.widen(_normalised(tokens, width))))


class Backbone(nn.Module):
    """Maps B×H×W×3 uint8 pictures to B×(1 + chosen)×C: a summary, then a token for each chosen patch.

    Patches are numbered row by row, and those that are not chosen cost nothing. A token joins the normalised outputs
    of the `taps` layers.
    """

    summary: Tensor
    places: Tensor

    def __init__(self, weights: Mapping[str, Tensor], taps: Sequence[int]) -> None:
        super().__init__()
        kernel = weights["embeddings.patch_embeddings.projection.weight"] / torch.tensor(_DEVIATION)[:, None, None]
        shift = kernel.sum((2, 3)) @ torch.tensor(_MEAN)
        self.width, _, self.patch, _ = kernel.shape
        self.taps = tuple(taps)
        self.embed = nn.Conv2d(3, self.width, self.patch, self.patch).requires_grad_(False)
        self.embed.load_state_dict(
            {"weight": kernel, "bias": weights["embeddings.patch_embeddings.projection.bias"] - shift}
        )
        places = weights["embeddings.position_embeddings"]
        side = round((places.shape[1] - 1) ** 0.5)
        self.register_buffer("summary", weights["embeddings.cls_token"] + places[:, :1])
        self.register_buffer("places", places[:, 1:].reshape(1, side, side, -1).permute(0, 3, 1, 2).contiguous())
        self.blocks = nn.ModuleList(Block(weights, f"encoder.layer.{index}.") for index in range(max(taps)))

    def forward(self, pictures: Tensor, chosen: Tensor) -> Tensor:
        patches = self.embed(pictures.permute(0, 3, 1, 2).float())
        count, _, rows, columns = patches.shape
        patches = patches + functional.interpolate(self.places, (rows, columns), mode="bilinear")
        tokens = torch.cat([self.summary.expand(count, -1, -1), patches.flatten(2).transpose(1, 2)[:, chosen]], 1)
        tapped = []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if depth in self.taps:
                tapped.append(_normalised(tokens, self.width))
        return torch.cat(tapped, dim=-1)
