"""PointWeb (Zhao et al., 2019): every pair in a group adjusts each other before pooling."""

import torch
from torch import Tensor, nn

from minimarket.models import ops
from minimarket.models.batch import Batch, Prediction
from minimarket.models.layers import MLP, Count, Decoder, FourCounts, Level, Members, Propagation, plain_head
from minimarket.models.ops import precision


class Adjustment(nn.Module):
    """Fᵢ gains Σⱼ w(Dᵢⱼ) ⊙ Dᵢⱼ, where Dᵢⱼ = Fᵢ − Fⱼ and Dᵢᵢ = Fᵢ.

    w's first map comes before the subtraction and its last within the sum, so pairs are only ever 16 wide.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.impact = MLP(width, 16, 16, bias=False), nn.Linear(16, width)

    def forward(self, members: Tensor) -> Tensor:
        """M×k×C in and out."""
        first, (second,) = self.hidden.first, self.hidden.rest
        pairs = second(first.finish(differences(first.map(members))))
        return members + weighted_differences(members, pairs, self.impact)


def differences(members: Tensor) -> Tensor:
    """M×k×C in, M×k×k×C out: Dᵢⱼ."""
    identity = torch.eye(members.shape[1], device=members.device)
    signs = (identity[:, None] - identity + torch.diag_embed(identity)).flatten(0, 1)
    with precision.full(members.device):
        return (signs @ members.float()).unflatten(1, identity.shape)


def weighted_differences(members: Tensor, pairs: Tensor, impact: nn.Linear) -> Tensor:
    """Σⱼ impact(pairsᵢⱼ) ⊙ Dᵢⱼ, as Fᵢ's share less that of all the Fⱼ."""
    members, pairs, weight, bias = members.float(), pairs.float(), impact.weight, impact.bias
    with precision.full(members.device):  # The terms nearly cancel, which leaves too little of 16 bits.
        all_and_own = pairs.sum(dim=2) + pairs.diagonal(dim1=1, dim2=2).mT
        on_itself = precision.linear(all_and_own, weight, (members.shape[1] + 1) * bias)
        from_all = pairs.flatten(2) @ (members[:, :, None] * weight.T.contiguous()).flatten(1, 2)
    return on_itself * members - from_all - bias * members.sum(dim=1, keepdim=True)


class PointWeb(nn.Module):
    def __init__(
        self,
        classes: int = 2,
        centres: FourCounts = (1024, 256, 64, 16),
        members: Members = 32,
        scored_points: Count | None = None,
    ) -> None:
        super().__init__()
        self.centres, self.members, self.scored_points = centres, members, scored_points
        down = (6, 32, 32, 64), (67, 64, 64, 128), (131, 128, 128, 256), (259, 256, 256, 512)
        up = (768, 256, 256), (384, 256, 256), (320, 256, 128), (131, 128, 128, 128)
        self.adjust = nn.ModuleList(Adjustment(widths[0]) for widths in down)
        self.down = nn.ModuleList(MLP(*widths, bias=False) for widths in down)
        self.up = Decoder(Propagation(*widths, bias=False) for widths in up)
        self.head = plain_head(classes, bias=False)

    def forward(self, batch: Batch) -> Prediction:
        points: ops.Points = batch
        features = batch.colors
        levels: list[Level] = [(points, features)]
        for adjust, stage, count in zip(self.adjust, self.down, self.centres, strict=True):
            centres, _ = ops.farthest(points, count)
            table = ops.nearest(points, centres, self.members)
            members = torch.cat([ops.offsets(points, centres, table), ops.gather(features, table)], dim=2)
            points, features = centres, stage(adjust(members), ops.Groups.of_table(table))
            levels.append((points, features))
        features, rows = self.up(levels, self.scored_points)
        return Prediction(self.head(features), rows=rows)
