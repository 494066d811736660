"""The files of a folder or of a zip archive, read alike."""

import hashlib
import os
import re
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from isal import isal_zlib

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, composed, is_hidden, own_name

MAX_FILES = 5_000_000
MAX_FILE_BYTES = 2_000_000_000
MAX_RATIO = 100
"""Text clouds shrink to about a third in a zip, and a scene that is mostly holes to a twentieth."""
MAX_NAME = 1024
_ANY_RATIO_BELOW = 50_000_000
_DAMAGE: tuple[Any, ...]  # isal declares its error as an instance.
_DAMAGE = (zipfile.BadZipFile, zlib.error, isal_zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)
_NAMES_ARE_UTF8 = 0x800


class Tree:
    """`sizes` maps each visible file's path inside the tree, with `/`, to its bytes. Accents have one spelling."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, own_name(path)
        self._zip: zipfile.ZipFile | None = None
        if path.is_dir():
            self._places = dict(_walk(path))
            self.sizes = {name: entry.stat().st_size for name, entry in self._places.items()}
            return
        try:
            self._zip = zipfile.ZipFile(path)
            self._members = _members(path, self._zip.infolist())
        except _DAMAGE:
            raise MinimarketError(
                f"{path}: is cut off, or is not a zip archive. Download it again, or give a folder of views or scenes."
            ) from None
        self.name = composed(path.stem)
        self.sizes = {name: member.file_size for name, member in self._members.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._zip:
            self._zip.close()

    def __reduce__(self) -> tuple[object, tuple[Path]]:
        return _reopened, (self.path,)

    def where(self, file: str) -> str:
        return str(self.path / file)

    def crc(self, file: str) -> int:
        return self._members[file].CRC if self._zip else zlib.crc32(Path(self._places[file]).read_bytes())

    def copy(self, file: str, to: PathLike) -> str:
        """Return the copy's checksum."""
        if file not in self.sizes:
            raise MinimarketError(f"{self.where(file)}: is missing.")
        if not self._zip:
            with open(self._places[file], "rb", buffering=0) as source:  # noqa: PTH123 (pathlib takes twice as long)
                return _copied(source, to)
        try:
            # zipfile stops at the size that the archive declares, and then verifies the checksum.
            with self._zip.open(self._members[file]) as packed:
                # zipfile takes no other codec. Should this name change, it goes on with zlib, at half the speed.
                vars(packed)["_decompressor"] = isal_zlib.decompressobj(-zlib.MAX_WBITS)
                return _copied(packed, to)
        except _DAMAGE:
            raise MinimarketError(f"{self.where(file)}: is damaged in the archive. Download it again.") from None

    @contextmanager
    def opened(self, file: str) -> Iterator[Path]:
        """The file under a real path. Errors name it as the user knows it."""
        if not self._zip:
            yield Path(self._places[file])
            return
        with tempfile.TemporaryDirectory() as scratch:
            self.copy(file, copy := Path(scratch, f"unpacked{PurePosixPath(file).suffix}"))
            try:
                yield copy
            except MinimarketError as error:
                raise MinimarketError(str(error).replace(str(copy), self.where(file))) from None


def _copied(source: IO[bytes], to: PathLike) -> str:
    if not os.path.isdir(folder := os.path.dirname(to)):  # noqa: PTH112, PTH120
        Path(folder).mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with open(to, "wb") as copy:  # noqa: PTH123
        while block := source.read(2**18):
            digest.update(block)
            copy.write(block)
    return digest.hexdigest()


@cache
def _reopened(path: Path) -> Tree:
    """A worker process lists the source once, however many items it takes."""
    return Tree(path)


def _walk(top: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Links are followed, as they often gather a dataset, but never round in a circle."""
    waiting = [(top, "", frozenset([top.resolve()]))]
    while waiting:
        folder, prefix, above = waiting.pop()
        for entry in os.scandir(folder):
            if is_hidden(entry.name):
                continue
            if entry.is_file():
                yield prefix + composed(entry.name), entry
            elif entry.is_dir():
                real = Path(entry).resolve()
                if not any(each.is_relative_to(real) for each in above):
                    waiting.append((Path(entry), f"{prefix}{composed(entry.name)}/", above | {real}))


def _members(path: Path, members: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    def refusal(cause: str) -> MinimarketError:
        return MinimarketError(f"{path}: {cause}. Nothing was imported. Ask its maker for another archive.")

    if len(members) > MAX_FILES:
        raise refusal(f"holds more than the limit of {MAX_FILES:,} files")
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(_ANY_RATIO_BELOW, MAX_RATIO * path.stat().st_size):
        raise refusal(f"would unpack to {unpacked:,} bytes, over the limit of {MAX_RATIO} times its own size")
    files: dict[str, zipfile.ZipInfo] = {}
    for member in members:
        name = member.filename
        if not member.flag_bits & _NAMES_ARE_UTF8:
            with suppress(UnicodeError):  # A Mac writes UTF-8 without saying so.
                name = name.encode("cp437").decode()
        if len(name := composed(name).replace("\\", "/")) > MAX_NAME or member.header_offset < 0:
            raise refusal(f"is damaged, or has a name over the limit of {MAX_NAME:,} characters")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or re.match(r"/|[A-Za-z]:", name) or stat.S_ISLNK(member.external_attr >> 16):
            raise refusal(f"{member.filename!r} is a link, or leads outside its folder")
        if name.endswith("/") or not parts or any(map(is_hidden, parts)):
            continue
        if member.file_size > MAX_FILE_BYTES:
            raise refusal(f"{name!r} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
        # zipfile puts no bound on what one read of bzip2 or LZMA unpacks to.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise MinimarketError(f"{path}: has a password or an unusual compression. Unpack it, and give the folder.")
        if files.setdefault("/".join(parts), member) is not member:
            raise refusal(f"holds {name!r} twice")
    return files
