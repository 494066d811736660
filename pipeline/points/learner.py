"""A network with its loss and optimizer: one step of training, and the tensors to resume it from."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

from minimarket.models import registry
from minimarket.models.batch import Batch
from minimarket.models.losses import Loss
from minimarket.models.ops.precision import mixed
from minimarket.pipeline.points import network as net
from minimarket.pipeline.points.recipe import Optimizer, Recipe
from minimarket.pipeline.points.team import Team


class Learner:
    def __init__(self, recipe: Recipe, team: Team) -> None:
        net.keep_freed_memory()
        self.device, self.clip = team.device, recipe.optimizer.clip
        self.kind = net.number_type(recipe.precision, team.device)
        self.network = registry.build(recipe.model, recipe.network).to(team.device)
        self.optimizer = _optimizer(recipe.optimizer, self.network)
        # Small gradients vanish in float16 unless the loss is scaled up. bfloat16 has float32's range.
        self.scaler = torch.GradScaler(team.device.type, enabled=self.kind == torch.float16)
        ours = type(self.network).__module__.startswith("minimarket.")
        self._loss = team.averaging(_Scored(self.network, Loss(**recipe.loss.model_dump())), all_weights_used=ours)

    def learn(self, batch: Batch, rate: float) -> float:
        """Take a step, and give the loss before it."""
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        if not self.network.training:
            self.network.train()
        with mixed(self.device, self.kind):
            loss = self._loss(batch.to(self.device))
        self.scaler.scale(loss).backward()
        if self.clip:
            self.scaler.unscale_(self.optimizer)
            weights = self.optimizer.param_groups[0]["params"]
            norm = nn.utils.get_total_norm([own.grad for own in weights if own.grad is not None], foreach=True)
            # A fused optimizer divides by this as it reads the gradients, which saves a pass over them.
            self.optimizer.grad_scale = (norm / self.clip).clamp(min=1)  # type: ignore[attr-defined]
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.item()  # Last, because it waits for a GPU.

    def tensors(self) -> dict[str, Tensor]:
        parts = {
            "network": self.network.state_dict(),
            "scaler": {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()},
        } | self.optimizer.state_dict()["state"]
        return {f"{owner}/{name}": value for owner, own in parts.items() for name, value in own.items()}

    def restore(self, tensors: dict[str, Tensor], path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            owner, _, name = key.partition("/")
            parts[owner][name] = value
        net.load_weights(self.network, parts.pop("network", {}), path)
        if scaling := parts.pop("scaler", {}):
            self.scaler.load_state_dict({name: value.item() for name, value in scaling.items()})
        moments = {int(index): own for index, own in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


class _Scored(nn.Module):
    """From a batch to one tensor, which is what DistributedDataParallel can trace back from."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return self.loss(self.network(batch), batch.labels)


def _optimizer(settings: Optimizer, network: nn.Module) -> torch.optim.Optimizer:
    weights, rate, decay = network.parameters(), settings.rate, settings.weight_decay
    if settings.name == "sgd":
        return torch.optim.SGD(weights, rate, settings.momentum, weight_decay=decay, fused=True)
    kind = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return kind(weights, rate, (settings.momentum, 0.999), weight_decay=decay, fused=True)
