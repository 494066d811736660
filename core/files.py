"""Writing files whole, JSON records that carry a format version, and the names in a folder."""

import hashlib
import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from minimarket.core.errors import MinimarketError, NewerFormat
from minimarket.core.partial import whole

FORMAT = 1

_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})
_LONGEST_NAME = 240
"""Bytes. File systems allow 255, and a replacement is built under a longer name."""

PathLike = str | os.PathLike[str]
T = TypeVar("T")


def write_bytes(path: Path, data: bytes | memoryview, lasting: bool = True) -> None:
    with whole(path, lasting) as partial:
        partial.write_bytes(data)


def write_json(path: Path, record: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def read_json(path: Path, kind: type[T]) -> T:
    """Read a JSON record as `kind`, any type that msgspec decodes."""
    data = path.read_bytes()
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # One pass is enough for a sound record.
        if getattr(record := msgspec.json.decode(data, type=kind, strict=False), "format", None) == FORMAT:
            return record
    try:
        text = data.decode("utf-8-sig")
        head = msgspec.json.decode(text, type=_Versioned | list[msgspec.Raw], strict=False)
        check_format(path, getattr(head, "format", FORMAT))
        return msgspec.json.decode(text, type=kind, strict=False)
    except UnicodeDecodeError:
        raise MinimarketError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        cause = re.sub(r"\(byte ([0-9]+)\)", lambda at: f"on line {_line(text, int(at[1]))}", str(error))
        raise MinimarketError(f"{path}: cannot be read: {cause}. Correct it, or restore it from a copy.") from None


def _line(text: str, byte: int) -> int:
    return text.encode().count(b"\n", 0, byte) + 1


def check_format(path: PathLike, version: Any) -> None:
    if int(version) > FORMAT:
        raise NewerFormat(
            f"{path}: is in format {version}, and this minimarket reads up to {FORMAT}. Upgrade minimarket."
        )


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def is_hidden(name: str) -> bool:
    """Such as `.DS_Store`, `._*`, our unfinished files, and the folders that systems put on a disk."""
    return name.startswith(".") or name in _LITTER


def composed(name: str) -> str:
    """A name's one spelling. A Mac writes é as two characters, and an old disk as a byte that is not UTF-8."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 255:X}", name))


def portable_name(name: str) -> str:
    """A name that every system takes for a visible file's."""
    plain = re.sub(r'^\.|[\x00-\x1f<>:"/\\|?*]', "_", name)
    return plain.encode()[:_LONGEST_NAME].decode(errors="ignore")


def own_name(path: Path) -> str:
    """The last part of a path, even of `.`. A link goes by its own name."""
    return composed(path.resolve().name if path.name in ("", "..") else path.name)


def visible(folder: Path, *suffixes: str) -> list[Path]:
    """A folder's entries by name, less hidden ones."""
    return [folder / name for name in visible_names(folder, *suffixes)]


def visible_names(folder: Path, *suffixes: str) -> list[str]:
    """Making a `Path` takes longer than asking the system about its file."""
    names = (name for name in os.listdir(folder) if not is_hidden(name))  # noqa: PTH208
    return [name for name in sorted(names) if not suffixes or name.lower().endswith(suffixes)]


def visible_folders(folder: Path) -> list[Path]:
    """Those of `visible` that are folders, at no cost for each of the thousands of files that may lie beside them."""
    names = (entry.name for entry in os.scandir(folder) if entry.is_dir() and not is_hidden(entry.name))
    return [folder / name for name in sorted(names)]


def stamp(*paths: str) -> list[int]:
    """Changes when the first of the `paths` that exists does. Empty if none does."""
    for path in paths:
        with suppress(OSError):
            state = os.stat(path)  # noqa: PTH116
            return [state.st_ino, state.st_size, state.st_mtime_ns]
    return []


def refuse_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise MinimarketError(f"{path}: already exists. Choose another --out, or pass --overwrite to replace it.")
