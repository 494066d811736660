"""Files that appear whole or not at all, and JSON records that carry a format version."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from minimarket.core.errors import MinimarketError

FORMAT = 1
PARTIAL = ".partial"

PathLike = str | os.PathLike[str]
T = TypeVar("T")


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to. It becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes | memoryview) -> None:
    with whole(path) as partial:
        partial.write_bytes(data)


def write_json(path: Path, record: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def read_json(path: Path, kind: type[T]) -> T:
    """Read a JSON record as `kind`, any type that msgspec decodes."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        check_format(path, getattr(msgspec.json.decode(text, type=_Versioned | list[msgspec.Raw]), "format", FORMAT))
        return msgspec.json.decode(text, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MinimarketError(f"{path}: cannot be read: {error}. Correct it, or restore it from a copy.") from None


def check_format(path: Path, version: Any) -> None:
    if int(version) > FORMAT:
        raise MinimarketError(
            f"{path}: is in format {version}, and this minimarket reads up to {FORMAT}. Upgrade minimarket."
        )


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def visible(folder: Path, *suffixes: str) -> list[Path]:
    """A folder's entries by name, less hidden ones such as `.DS_Store`, `._*` and our unfinished files."""
    names = (entry.name for entry in os.scandir(folder) if not entry.name.startswith("."))
    return [folder / name for name in sorted(names) if not suffixes or name.lower().endswith(suffixes)]


def refuse_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise MinimarketError(f"{path}: already exists. Choose another --out, or pass --overwrite to replace it.")
