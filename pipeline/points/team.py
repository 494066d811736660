"""The processes that train one network together under `torchrun`. Without it, a team of one.

Every choice that could differ between them, such as whether time is up, goes through here, or one would wait for ever.
"""

import atexit
import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from minimarket.core.errors import MinimarketError
from minimarket.pipeline.devices import torch_device
from minimarket.pipeline.torchrun import under_torchrun

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    grouped: bool = False
    """Whether it has a process group. Under torchrun even one process has, so that one GPU can try out NCCL."""

    @classmethod
    def join(cls) -> "Team":
        device = torch_device()
        if not under_torchrun():
            return cls(device)
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            if device.index >= (count := torch.cuda.device_count()):
                raise MinimarketError(f"This host has {count} GPUs. Give torchrun --nproc-per-node {count} or fewer.")
            torch.cuda.set_device(device)
        if not distributed.is_initialized():
            # torch's optimizers import this, and its default arguments would then hold the group for ever.
            import_module("torch.distributed.nn")
            distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            atexit.register(_disband)
        return cls(device, distributed.get_rank(), distributed.get_world_size(), True)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def each(self, work: Callable[[], T]) -> list[T]:
        """Every process's answer. If one meets a fault of the user's, all raise it."""
        if not self.grouped:
            return [work()]
        answers: list[Any] = [None] * self.size
        distributed.all_gather_object(answers, _attempt(work))
        return [_raised(answer) for answer in answers]

    def from_leader(self, work: Callable[[], T]) -> T:
        """Only the leader does the work, and it sends the answer, so the hosts need share no disk."""
        if not self.grouped:
            return work()
        answer: list[Any] = [None]
        if self.leads:
            answer[0] = _attempt(work)
        distributed.broadcast_object_list(answer)
        return _raised(answer[0])

    def totals(self, numbers: Sequence[float]) -> list[float]:
        if not self.grouped:
            return list(numbers)
        distributed.all_reduce(sums := torch.tensor(numbers, dtype=torch.float64))
        return sums.tolist()

    def averaging(self, module: nn.Module, all_weights_used: bool) -> nn.Module:
        """The module, with its gradients averaged over the team while the backward pass goes on."""
        if not self.grouped:
            return module
        return nn.parallel.DistributedDataParallel(
            module, find_unused_parameters=not all_weights_used, gradient_as_bucket_view=True
        )

    def take_leaders_moments(self, network: nn.Module) -> None:
        """Each process's norms have seen its own samples. Those that are saved are the ones to score."""
        if self.grouped:
            for buffer in network.buffers():
                distributed.broadcast(buffer, 0)


def _disband() -> None:
    """End the group's threads, which go when nothing holds it. One that outlives Python can abort the process."""
    gc.collect()
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _attempt(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except (MinimarketError, OSError) as error:
        return error


def _raised(answer: T | Exception) -> T:
    if isinstance(answer, Exception):
        raise answer
    return answer
