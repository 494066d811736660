"""The described close-ups that a run keeps, so that learning one more item redoes none of the others."""

import hashlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, check_format, write_bytes
from minimarket.pipeline.spotter.describe import Descriptions

STRANGERS = ""
"""The key of the things that are no item."""


def write_arrays(path: Path, arrays: dict[str, np.ndarray], **notes: str) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_bytes(path, save(arrays, notes | {"format": str(FORMAT)}))


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    try:
        with safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
            check_format(path, notes.get("format", FORMAT))
            return {name: file.get_tensor(name) for name in file.keys()}, notes  # noqa: SIM118
    except (SafetensorError, FileNotFoundError):
        raise MinimarketError(f"{path}: is missing or damaged. Copy the whole run again.") from None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, key: str, source: str) -> bool:
        """Whether it holds examples of this item that were made from these views."""
        return self._path(key).is_file() and read_arrays(self._path(key))[1]["source"] == source

    def holds(self, key: str) -> bool:
        return self._path(key).is_file()

    def put(self, key: str, source: str, examples: Descriptions) -> None:
        arrays = {name: array.astype(np.float16) for name, array in vars(examples).items()}
        write_arrays(self._path(key), arrays, item=key, source=source)

    def get(self, key: str) -> Descriptions:
        arrays = read_arrays(self._path(key))[0]
        return Descriptions(**{name: array.astype(np.float32) for name, array in arrays.items()})

    def _path(self, key: str) -> Path:
        return self.folder / f"examples-{hashlib.sha256(key.encode()).hexdigest()[:16]}.safetensors"
