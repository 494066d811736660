"""The device that a user names, checked."""

import re

import torch

from minimarket.core.errors import MinimarketError


def torch_device(name: str | None = None) -> torch.device:
    """With no name, a GPU if there is one."""
    count = torch.cuda.device_count()
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name := str(name)):
        raise MinimarketError(f"--device is {name!r}. Give cpu, cuda, or one GPU as in cuda:1.")
    if (device := torch.device(name)).type == "cuda" and (device.index or 0) >= count:
        remedy = f"Give one from cuda:0 to cuda:{count - 1}." if count else "Use cpu, or install torch's CUDA build."
        raise MinimarketError(f"--device {name}: torch finds {'no such' if count else 'no'} GPU here. {remedy}")
    return device
