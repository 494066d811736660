"""What the console remembers over a restart: small JSON records in a hidden folder of the dataset."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from minimarket.console.replies import as_json
from minimarket.console.wording import in_words
from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, checksum, read_json, write_bytes
from minimarket.rig.config import SIM

T = TypeVar("T")

_last_number = 0
_numbering = threading.Lock()


def new_number() -> int:
    """Rises, over restarts too, so that a page which outlives the console never meets one twice."""
    global _last_number
    with _numbering:
        _last_number = max(_last_number + 1, time.time_ns() // 1_000_000)
        return _last_number


class Store:
    def __init__(self, dataset: Path, rig: PathLike) -> None:
        # Several rigs may fill one dataset, each with its own console.
        station = f"{socket.gethostname()} {rig if rig == SIM else Path(rig).resolve()}"
        self.folder = dataset / ".console" / checksum(station.encode(errors="replace"))[:8]
        self.fault: str | None = None
        """Why the last write failed. The console then goes on from memory."""

    def read(self, name: str, kind: Any, default: T) -> T:
        with suppress(MinimarketError, OSError, KeyError, msgspec.ValidationError):
            record = read_json(self.folder / f"{name}.json", dict[str, Any])
            return msgspec.convert(record["value"], kind, str_keys=True)
        return default

    def write(self, name: str, value: object) -> None:
        with self.writing():
            self.write_or_raise(name, value)

    def write_or_raise(self, name: str, value: object) -> None:
        write_bytes(self.folder / f"{name}.json", as_json({"format": FORMAT, "value": value}), lasting=False)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
            self.fault = None
        except OSError as error:
            self.fault = error.strerror or in_words(error)
