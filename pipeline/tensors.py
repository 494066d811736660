"""A run's safetensors files: NumPy's arrays or torch's tensors, with notes and a format number."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, check_format, write_bytes

_NOTES = "minimarket"


def write_tensors(path: Path, tensors: Mapping[str, Any], notes: Mapping[str, Any] | None = None) -> None:
    """`notes` are anything that JSON holds."""
    arrays = {
        name: np.asarray(each.numpy(force=True) if hasattr(each, "numpy") else each, order="C")
        for name, each in tensors.items()
    }
    write_bytes(path, save(arrays, {_NOTES: json.dumps({"format": FORMAT, **(notes or {})})}))


def read_tensors(path: Path, kind: Literal["numpy", "torch"] = "numpy") -> tuple[dict[str, Any], dict[str, Any]]:
    """The tensors, and the notes."""
    with _opened(path) as (file, notes):
        arrays = _arrays(file)
    if kind == "torch":
        import torch

        return {name: torch.tensor(array) for name, array in arrays.items()}, notes
    return arrays, notes


def hold_tensors(path: Path) -> Callable[[], dict[str, np.ndarray]]:
    """Check the file and map it, to read its arrays when they are needed, even if it has been replaced by then."""
    read_notes(path)
    return partial(_arrays, safe_open(path, "numpy"))


def read_notes(path: Path) -> dict[str, Any]:
    """The notes alone, which takes no longer for a large file."""
    with _opened(path) as (_, notes):
        return notes


def damaged(path: Path) -> MinimarketError:
    return MinimarketError(
        f"{path}: is cut off, missing, or from another run. Copy the whole run again, or train with --overwrite."
    )


def _arrays(file: Any) -> dict[str, np.ndarray]:
    return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "numpy") as file:
            notes = dict(json.loads((file.metadata() or {})[_NOTES]))
            check_format(path, notes.pop("format"))
            yield file, notes
    except (SafetensorError, FileNotFoundError, KeyError, TypeError, ValueError):
        raise damaged(path) from None
