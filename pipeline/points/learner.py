"""A network with its loss and optimizer: one step of training, and the tensors to resume it from."""

from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn

from minimarket.models import registry
from minimarket.models.batch import Batch
from minimarket.models.losses import Loss
from minimarket.models.ops.precision import mixed, repeatable
from minimarket.models.spotter.muon import Muon
from minimarket.pipeline.points import network as net
from minimarket.pipeline.points.recipe import Optimizer, Recipe
from minimarket.pipeline.points.team import Team

_MUON_WIDTH = 32
_MUON_RATE = 2.5
"""An orthogonal step of this many times Adam's rate moves a weight about as far."""


class Learner:
    def __init__(self, recipe: Recipe, team: Team, items: int = 1) -> None:
        self.device, self.clip = team.device, recipe.optimizer.clip
        self.kind = net.number_type(recipe.precision, team.device)
        self.network = registry.build(recipe.model, recipe.network, items + 1).to(team.device)
        self._optimizers = _optimizers(recipe.optimizer, self.network)
        self.optimizer = self._optimizers[""]
        self.deterministic = recipe.deterministic
        # Small gradients vanish in float16 unless the loss is scaled up. bfloat16 has float32's range.
        self.scaler = torch.GradScaler(team.device.type, enabled=self.kind == torch.float16)
        self._ours = ours = type(self.network).__module__.startswith("minimarket.")
        self._loss = team.averaging(_Scored(self.network, Loss(**recipe.loss.model_dump())), all_weights_used=ours)

    def learn(self, batch: Batch, rate: float) -> float:
        """Take a step, and give the loss before it."""
        for optimizer in self._optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = rate if optimizer is self.optimizer else _MUON_RATE * rate
            optimizer.zero_grad()
        if not self.network.training:
            self.network.train()
        with repeatable(self.device, strict=self._ours) if self.deterministic else nullcontext():
            with mixed(self.device, self.kind):
                loss = self._loss(batch.to(self.device))
            self.scaler.scale(loss).backward()
        if self.clip:
            self.scaler.unscale_(self.optimizer)
            weights = self.optimizer.param_groups[0]["params"]
            norm = nn.utils.get_total_norm([own.grad for own in weights if own.grad is not None], foreach=True)
            # A fused optimizer divides by this as it reads the gradients, which saves a pass over them.
            self.optimizer.grad_scale = (norm / self.clip).clamp(min=1)  # type: ignore[attr-defined]
        with mixed(self.device, self.kind):  # Muon's step is matrix products.
            for optimizer in self._optimizers.values():
                self.scaler.step(optimizer)
        self.scaler.update()
        return loss.item()  # Last, because it waits for a GPU.

    def tensors(self) -> dict[str, Tensor]:
        parts = {
            "network": self.network.state_dict(),
            "scaler": {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()},
        }
        for name, optimizer in self._optimizers.items():
            parts |= {f"{name}{index}": own for index, own in optimizer.state_dict()["state"].items()}
        return {f"{owner}/{name}": value for owner, own in parts.items() for name, value in own.items()}

    def restore(self, tensors: dict[str, Tensor], path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            owner, _, name = key.partition("/")
            parts[owner][name] = value
        net.load_weights(self.network, parts.pop("network", {}), path)
        if scaling := parts.pop("scaler", {}):
            self.scaler.load_state_dict({name: value.item() for name, value in scaling.items()})
        for name, optimizer in self._optimizers.items():
            numbered = ((key.removeprefix(name), own) for key, own in parts.items() if key.startswith(name))
            moments = {int(index): own for index, own in numbered if index.isdecimal()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


class _Scored(nn.Module):
    """From a batch to one tensor, which is what DistributedDataParallel can trace back from."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return self.loss(self.network(batch), batch.labels)


def _optimizers(settings: Optimizer, network: nn.Module) -> dict[str, torch.optim.Optimizer]:
    """By the prefix of their state in a checkpoint. Muon takes the wide matrices, and leaves the rest to AdamW."""
    weights, rate, decay = list(network.parameters()), settings.rate, settings.weight_decay
    if settings.name == "sgd":
        return {"": torch.optim.SGD(weights, rate, settings.momentum, weight_decay=decay, fused=True)}
    wide = [own for own in weights if settings.name == "muon" and own.dim() == 2 and min(own.shape) >= _MUON_WIDTH]
    rest = [own for own in weights if not any(own is other for other in wide)]
    kind = torch.optim.Adam if settings.name == "adam" else torch.optim.AdamW
    adam = kind(rest, rate, (settings.momentum, 0.999), weight_decay=decay, fused=True)
    return {"": adam} | ({"muon": Muon(wide, torch.tensor(rate), settings.momentum, decay)} if wide else {})
