"""What this machine needs for the parts of a job that no program could leave out."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.table.meter import BUSY, seconds
from minimarket.core.machine import cores

T = TypeVar("T")
Floor = dict[str, float]
"""The seconds of each part."""

_BLOCK, _BLOCKS, _FILES, _SIDE = 2**20, 256, 1000, 2048


@dataclass(frozen=True)
class Machine:
    """Seconds for one of each thing. Reading is from the page cache, and writing to the disk, as commands do."""

    stat: float
    open: float
    create: float
    read_byte: float
    write_byte: float
    hash_byte: float
    flop: float

    def look(self, files: Sequence[Path]) -> Floor:
        return {"stat": self.stat * len(files)}

    def read(self, files: Sequence[Path]) -> Floor:
        return {"read": self.open * len(files) + self.read_byte * size_of(files)}

    def write(self, files: Sequence[Path]) -> Floor:
        return {"write": self.create * len(files) + self.write_byte * sum(map(_stored, files))}

    def hash(self, files: Sequence[Path]) -> Floor:
        return {"SHA-256": self.hash_byte * size_of(files)}

    def multiply(self, flops: float) -> Floor:
        return {"multiply": self.flop * flops}

    def __str__(self) -> str:
        return (
            f"Reading {1e-9 / self.read_byte:.1f} GB/s and {1e6 * self.open:.0f} µs a file; "
            f"writing {1e-9 / self.write_byte:.2f} GB/s and {1e6 * self.create:.0f} µs a file; "
            f"SHA-256 {1e-9 / self.hash_byte:.1f} GB/s; float32 matrix products {1e-9 / self.flop:.0f} GFLOP/s."
        )


def measure_machine(scratch: Path) -> Machine:
    scratch.mkdir(parents=True, exist_ok=True)
    block, large = bytearray(os.urandom(_BLOCK)), scratch / "large"
    names = [str(scratch / str(number)) for number in range(_FILES)]
    matrix = np.ones((_SIDE, _SIDE), np.float32)

    def write() -> None:
        with large.open("wb", buffering=0) as file:
            file.writelines([block] * _BLOCKS)
            os.fsync(file.fileno())

    def touch(flags: int) -> None:
        for name in names:
            os.close(os.open(name, flags))

    machine = Machine(
        create=seconds(lambda: touch(os.O_CREAT)) / _FILES,
        open=seconds(lambda: touch(os.O_RDONLY), 3) / _FILES,
        stat=seconds(lambda: list(map(os.stat, names)), 3) / _FILES,
        write_byte=min(seconds(write) for _ in range(3) if not large.unlink(missing_ok=True)) / (_BLOCK * _BLOCKS),
        read_byte=seconds(lambda: _read([large]), 3) / (_BLOCK * _BLOCKS),
        hash_byte=seconds(lambda: hashlib.sha256(block), 9) / _BLOCK / (1 if BUSY in os.environ else cores()),
        flop=seconds(lambda: matrix @ matrix, 3) / (2 * _SIDE**3),
    )
    shutil.rmtree(scratch)
    return machine


@cache
def start(libraries: str) -> Floor:
    """A Python process that only imports these."""
    names = ", ".join(libraries.split())
    return {f"importing {names}": min(repeated(lambda: seconds(lambda: python("-c", f"import {names}"))))}


def repeated(attempt: Callable[[], T], taken: Callable[[T], float] = float) -> list[T]:
    """Three attempts at what is quick, and one at the rest."""
    attempts = [attempt()]
    return attempts + [attempt() for _ in range(2) if taken(attempts[0]) < 0.7]


def python(*words: object, check: bool = True) -> subprocess.CompletedProcess:
    """An installed package has its bytecode, so Python may write it."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if check and done.returncode:
        raise RuntimeError(f"{' '.join(command)}\n{done.stderr}")
    return done


def files_in(path: Path, ending: str = "") -> list[Path]:
    if not path.is_dir():
        return [path] if path.exists() else []
    walk = os.walk(path, followlinks=True)
    return [Path(folder, name) for folder, _, names in walk for name in names if name.endswith(ending)]


def size_of(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _stored(file: Path) -> int:
    """A sparse file's gaps were never written."""
    return min((state := file.stat()).st_size, 512 * state.st_blocks)


def warm(files: Iterable[Path]) -> None:
    """Bring files into the page cache, where the floor takes them to be, and leave the disk with nothing to write."""
    _read(files)
    os.sync()


def _read(files: Iterable[Path]) -> None:
    block = bytearray(_BLOCK)
    for file in files:
        with file.open("rb", buffering=0) as opened:
            while opened.readinto(block):
                pass


def backbone_flops(width: int = 640, height: int = 480) -> float:
    """One pass of DINOv2-small over a picture: 12 layers, 384 wide, a token for each 14×14 pixels."""
    tokens = (width // 14) * (height // 14) + 1
    return 12 * (24 * tokens * 384**2 + 4 * tokens**2 * 384)
