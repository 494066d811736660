"""PointNet (Qi et al., 2017): one maximum over the whole sample, and two learned alignments."""

import torch
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import MLP, sample_layer
from minimarket.models.ops import precision

ORTHOGONALITY = 0.001


class Alignment(nn.Module):
    """Multiplies each sample by a matrix that it predicts from that sample, at first the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.summary = MLP(width, 64, 128, 1024)
        change = nn.Linear(256, width * width)
        nn.init.zeros_(change.weight)
        nn.init.zeros_(change.bias)
        self.change = nn.Sequential(sample_layer(1024, 512), sample_layer(512, 256), change)

    def forward(self, features: Tensor, points: ops.Points) -> tuple[Tensor, Tensor]:
        """The aligned features, and how far the matrices are from orthogonal."""
        identity = torch.eye(features.shape[1], device=features.device)
        matrices = identity + self.change(self.summary(features, points.samples)).unflatten(1, identity.shape)
        with precision.full(features.device):  # The input's alignment moves positions.
            pairs = zip(points.split(features.float()), matrices, strict=True)
            aligned = torch.cat([own @ matrix for own, matrix in pairs])
            return aligned, torch.linalg.matrix_norm(identity - matrices @ matrices.mT).mean()


class PointNet(nn.Module):
    def __init__(self, classes: int = 2) -> None:
        super().__init__()
        self.align_input, self.local = Alignment(6), MLP(6, 64, 64)
        self.align_local, self.summary = Alignment(64), MLP(64, 64, 128, 1024)
        self.head, self.logits = MLP(1088, 512, 256, 128), nn.Linear(128, classes)

    def forward(self, batch: Batch) -> Prediction:
        aligned, _ = self.align_input(batch.features, batch)
        local, skew = self.align_local(self.local(aligned), batch)
        whole = self.head.first.map(self.summary(local, batch.samples), first=64)
        features = self.head.finish(self.head.first.map(local) + ops.gather(whole, batch.sample))
        return Prediction(self.logits(features), penalty=ORTHOGONALITY * skew)
