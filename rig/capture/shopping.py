"""A shopping list: the items to capture, in a CSV file as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import multimode

import charset_normalizer

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.formats import MESH_SUFFIXES
from minimarket.core.scanned import saved_code
from minimarket.dataset.index import list_items
from minimarket.dataset.schema import tidy_name

MAX_BYTES = 5_000_000
MAX_PROBLEMS = 50

_HEADINGS = {
    "code": r"(item |product )?((bar ?)?codes?|(ean|upc|gtin) ?(8|12|13|14|a)?( code)?)|code barres?|strichcode",
    "name": r"(item |product )?(names?|description|title)|item|product|nom|nombre|bezeichnung",
    "mesh": r"(mesh(es)?|model)( file| path)?",
}
_NUMBER = re.compile(r"""[='"\s]*([0-9][0-9\s,.'-]{4,}|[0-9][.,0-9]*[Ee]\+?[0-9]+)["\s]*""")
_MOST_TITLE_ROWS = 50
_SAMPLE_ROWS = 1000
"""From which the delimiter and the columns are told."""
_NOT_WESTERN = re.compile(r"[^\x00-\x7f\xa0]{3}|[ƒ‚†‡ˆ‰˜]")
"""What the Cyrillic, Greek and Asian code pages look like when they are read as Windows-1252."""
_Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Wanted:
    code: str
    name: str = ""
    mesh: Path | None = None
    """What a simulated rig films. A real one has no use for it."""


@dataclass(frozen=True)
class ShoppingList:
    items: list[Wanted]
    problems: list[str]
    """A sentence for each line that could not be used, with its file, line, cause and remedy."""

    def left(self, dataset: PathLike) -> list[Wanted]:
        """The items that `dataset` lacks, or has not finished."""
        done = {listed.code for listed in list_items(dataset) if listed.finished}
        return [wanted for wanted in self.items if wanted.code not in done]


def read_shopping_list(path: PathLike, known: Container[str] = ()) -> ShoppingList:
    """Read the columns `code`, `name` and `mesh`; only the first is needed, and so is no heading.

    Meshes are found from the list's folder. `known` codes settle whether eight digits are an EAN-8 or a UPC-E.
    """
    path = Path(path)
    try:
        return _read_list(path, _text(path), known)
    except csv.Error as error:
        raise MinimarketError(f"{path}: cannot be read as CSV: {error}. Look for a quote that is not closed.") from None


def _read_list(path: Path, text: str, known: Container[str]) -> ShoppingList:
    readers = [_rows(text, delimiter) for delimiter in ",;\t|"]
    tables = [(*_table(list(islice(reader, _SAMPLE_ROWS))), reader) for reader in readers]
    columns, rows, heading, rest = max(tables, key=lambda each: (_numbers(each[1], each[0].get("code")), len(each[0])))
    if "code" not in columns:
        raise MinimarketError(f"{path}: has no column of barcodes. Give it the headings code, name and mesh.")
    width = len(heading) or min(multimode(len(cells) for _, cells in rows))
    items: dict[str, Wanted] = {}
    problems = []
    for line, cells in chain(rows, rest):
        code, name, mesh = (_cell(cells, columns.get(kind)) for kind in _HEADINGS)
        if cells == heading or _is_remark(code, cells):
            continue
        try:
            if any(re.search(r"[\r\n]\s*[0-9]{8}", cell) for cell in cells):
                raise MinimarketError("a quote is not closed, and swallows the lines after it. Close or remove it.")
            if not code:
                raise MinimarketError("it has no code. Type or scan one, or delete the line.")
            if _is_split(cells, columns.get("name"), width, bool(heading)):
                raise MinimarketError("it has a cell too many. If its name has a comma, put the name in quotes.")
            file = path.parent / mesh.replace("\\", "/") if mesh else None
            wanted = Wanted(saved_code(code, known), tidy_name(name), file)
            if (first := items.setdefault(wanted.code, wanted)) != wanted:
                raise MinimarketError(f"{wanted.code} is listed above too, as {first.name!r}. Correct one of the two.")
        except MinimarketError as error:
            problems.append(f"{path}, line {line}{f' ({name[:60]!r})' if name else ''}: {error}")
            if len(problems) > MAX_PROBLEMS:
                raise MinimarketError(
                    "\n".join([*problems[:5], f"{path}: has over {MAX_PROBLEMS} such lines. Correct them all first."])
                ) from None
    if not items and not problems:
        raise MinimarketError(f"{path}: lists no items. Add a line for each, with its code and name.")
    return ShoppingList(list(items.values()), problems)


def _text(path: Path) -> str:
    if not path.is_file():
        raise MinimarketError(f"{path}: there is no such file. Give a CSV file of codes and names.")
    if path.stat().st_size > MAX_BYTES:
        raise MinimarketError(f"{path}: is larger than the limit of {MAX_BYTES:,} bytes. Split the list.")
    texts = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    best = min(texts, key=lambda text: text.encoding == "cp1252", default=None)  # Nearly any bytes are valid in it.
    if best is None or "\0" in str(best):
        raise MinimarketError(
            f"{path}: is a workbook, or has NULs or other bytes that are not text. Save it as CSV UTF-8."
        )
    if best.encoding == "cp1252" and (garbled := _NOT_WESTERN.search(str(best))):
        line = str(best).count("\n", 0, garbled.start()) + 1
        raise MinimarketError(f"{path}, line {line}: is not Unicode or Western European text. Save it as CSV UTF-8.")
    return str(best).strip("\ufeff\x1a")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cells := [cell.strip().strip("\ufeff\u200b") for cell in cells]):
            yield line, cells
        line = reader.line_num + 1


def _table(rows: _Rows) -> tuple[dict[str, int], _Rows, list[str]]:
    """Which column holds what, the rows below the heading, and the heading if there is one."""
    for at, (_, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
        headings = [_heading(cell) for cell in cells]
        if "code" in headings:
            body = [row for row in rows[at + 1 :] if row[1] != cells]
            columns = {kind: headings.index(kind) for kind in _HEADINGS if kind in headings}
            codes = [column for column, kind in enumerate(headings) if kind == "code"]
            columns["code"] = max(codes, key=lambda column: _numbers(body, column))
            return columns, body, cells
    return *_by_content(rows), []


def _by_content(rows: _Rows) -> tuple[dict[str, int], _Rows]:
    sample = rows[: 2 * _MOST_TITLE_ROWS]
    places = range(min(max((len(cells) for _, cells in sample), default=1), 100))
    if not _numbers(sample, code := max(places, key=lambda column: _numbers(sample, column))):
        return {}, []
    first = next(at for at, row in enumerate(rows) if _numbers([row], code))
    columns = {"code": code}
    for column in places:
        cells = [_cell(cells, column) for _, cells in sample[first:]]
        if any(cell.lower().endswith(MESH_SUFFIXES) for cell in cells):
            columns.setdefault("mesh", column)
        elif column != code and any(sign.isalpha() for cell in cells for sign in cell):
            columns.setdefault("name", column)
    # Above the first code, only a row with a digit in its place can be an item and not a title.
    return columns, [row for row in rows[:first] if _cell(row[1], code)[:1].isdecimal()] + rows[first:]


def _heading(cell: str) -> str | None:
    words = re.sub(r"\(.*\)|[\W_]+", " ", cell[:80]).strip().casefold()
    return next((kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, words)), None)


def _numbers(rows: _Rows, column: int | None) -> int:
    return sum(bool(_NUMBER.fullmatch(_cell(cells, column)[:40])) for _, cells in rows)


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _is_split(cells: list[str], name: int | None, width: int, has_heading: bool) -> bool:
    """Whether a delimiter inside the name, as in `Milk 1,5 l`, seems to have cut it in two."""
    if name is None or not any(cells[width:]):
        return False
    return has_heading or (_cell(cells, name)[-1:].isdecimal() and _cell(cells, name + 1)[:1].isdecimal())


def _is_remark(code: str, cells: list[str]) -> bool:
    """A comment, a total, or words alone where a code would be, such as an aisle's name."""
    filled = [cell for cell in cells if cell]
    if filled[0].startswith(("#", "```")) and not _NUMBER.fullmatch(code[:40]):
        return True
    if re.search(r"[0-9]{5}", code):
        return False
    return bool(re.fullmatch(r"(?i)(grand |sub)?totals?:?", filled[0])) or (
        filled == [code] and bool(re.search(r"[^\W\d]{3}", code))
    )
