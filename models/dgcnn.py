"""DGCNN (Wang et al., 2019): the graph of neighbours is rebuilt in feature space at every layer."""

import torch
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import MLP, Dense, Members


class EdgeConv(nn.Module):
    """One layer on [neighbour − point, point], then the maximum over the neighbours."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layer = Dense(2 * inputs, outputs, bias=False, slope=0.2)

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        return self.layer.max_over_edges(features, neighbours)


class DGCNN(nn.Module):
    def __init__(self, classes: int = 2, members: Members = 20) -> None:
        super().__init__()
        self.members = members
        self.layers = nn.ModuleList(EdgeConv(*widths) for widths in ((6, 64), (64, 64), (64, 128), (128, 256)))
        self.head = nn.Sequential(MLP(512, 1024, 512, 256, bias=False, slope=0.2), nn.Linear(256, classes))

    def forward(self, batch: Batch) -> Prediction:
        first, *later = self.layers
        outputs = [first(batch.features, ops.nearest(batch, batch, self.members))]
        for layer in later:
            outputs.append(layer(outputs[-1], ops.nearest_features(outputs[-1], batch, self.members)))
        return Prediction(self.head(torch.cat(outputs, dim=1)))
