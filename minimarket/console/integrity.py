"""Checking items in the background, so that no page calls an item complete before its files have been read."""

import os
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from minimarket.console.dataset_cache import DatasetCache, item_stamp
from minimarket.console.store import Store, new_number
from minimarket.console.wording import for_operator, in_words, readable
from minimarket.core.errors import MinimarketError
from minimarket.dataset.check import Finding, check

_LEAST_REST = 2.0
"""Seconds between two sweeps."""
_REST_RATIO = 10
"""A sweep rests for so many times as long as it took to look for changes."""
_SAVE_SECONDS = 10
_FILES_NAMED = 3
_ADVICE = {
    "missing": "Do without those views, or capture the item again.",
    "damaged": "Do without those views, or capture the item again.",
    "unreadable": "Remove the item, and capture or import it again.",
    "unfinished": "Capture it again, which goes on from there.",
    "busy": "Nothing needs repair.",
    "misnamed": "Rename it with the right barcode.",
    "unlisted": "Nothing reads them, and they do no harm.",
    "two codes": "If they are one product, remove one of them: no model can tell them apart.",
    "duplicate": "Remove the wrong one, or capture the item again.",
}
_HARMLESS = ("unlisted", "unfinished")


class Problem(msgspec.Struct, frozen=True):
    folder: str
    kind: str
    text: str

    @property
    def harmless(self) -> bool:
        return self.kind in _HARMLESS


class _Report(msgspec.Struct, frozen=True):
    record: tuple[int, ...]
    """The stamp of the item's record."""
    files: int
    """A checksum of its files' names, sizes and times."""
    problems: list[Problem]


def as_problem(finding: Finding) -> Problem:
    named, more = finding.files[:_FILES_NAMED], len(finding.files) - _FILES_NAMED
    files = f": {', '.join(named)}" * bool(named) + f" and {more:,} more" * (more > 0)
    cause = finding.cause if finding.cause.startswith("it ") else f"it {finding.cause}"
    cause = finding.cause if finding.kind == "unreadable" else cause[0].upper() + cause[1:]
    text = for_operator(f"{cause}{files}. {_ADVICE.get(finding.kind, finding.repair)}")
    return Problem(readable(finding.item), finding.kind, text)


class Integrity:
    def __init__(self, dataset: DatasetCache, store: Store, rig_is_busy: Callable[[], object]) -> None:
        self._dataset, self._store, self._rig_is_busy = dataset, store, rig_is_busy
        self._reports: dict[str, _Report] = store.read("checks", dict[str, _Report], {})
        self._wanted, self._closing = threading.Event(), threading.Event()
        self.revision = new_number()
        """Changes with what is known."""

    def known(self, folder: str, path: Path) -> list[Problem] | None:
        """None while the item has not been checked as its record now stands."""
        report = self._reports.get(folder)
        return report.problems if report and report.record == item_stamp(path) else None

    def problems(self, folder: str) -> list[Problem]:
        """Check the item now, unless none of its files has changed since the last time."""
        path = self._dataset.folder(folder)
        report, record, files = self._reports.get(folder), item_stamp(path), _files_checksum(path)
        if report is None or (report.record, report.files) != (record, files):
            try:
                problems = [as_problem(finding) for finding in check(path).findings]
            except (MinimarketError, OSError) as error:
                problems = [Problem(folder, "unreadable", in_words(error))]
            if any(problem.kind == "busy" for problem in problems):
                return []
            report = self._reports[folder] = _Report(record, files, problems)
            self.revision = new_number()
        return report.problems

    def forget(self, folder: str) -> None:
        """A failing disk changes a file and leaves its time."""
        self._reports.pop(folder, None)
        self.revision = new_number()

    def want(self) -> None:
        """A page is showing the items. With none, nothing is read."""
        self._wanted.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="integrity")
        thread.start()
        try:
            yield
        finally:
            self._closing.set()
            self._wanted.set()
            thread.join()

    def _run(self) -> None:
        while self._wanted.wait() and not self._closing.is_set():
            self._wanted.clear()
            looking = 0.0
            with suppress(MinimarketError, OSError):
                looking = self._sweep()
            if self._closing.wait(max(_LEAST_REST, _REST_RATIO * looking)):
                return

    def _sweep(self) -> float:
        """The items that are new or changed come first. Returns the seconds spent on those that were neither."""
        items, looking = self._dataset.read(), 0.0
        saved, saved_at = self.revision, time.monotonic()
        for folder in sorted(
            items, key=lambda key: self.known(key, self._dataset.path / items[key].folder) is not None
        ):
            if self._closing.is_set() or self._rig_is_busy():  # A capture wants the disk and the cores.
                break
            before, start = self.revision, time.monotonic()
            with suppress(MinimarketError, OSError):
                self.problems(folder)
            looking += (time.monotonic() - start) * (before == self.revision)
            if saved != self.revision and time.monotonic() > saved_at + _SAVE_SECONDS:
                saved, saved_at = self._save(), time.monotonic()
        if saved != self.revision:
            self._save()
        return looking

    def _save(self) -> int:
        items = self._dataset.recent()
        self._store.write("checks", {key: report for key, report in self._reports.copy().items() if key in items})
        return self.revision


def _files_checksum(folder: Path) -> int:
    found = []
    for inner, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                state = os.stat(f"{inner}/{name}")  # noqa: PTH116 (pathlib takes three times as long)
                found.append((name, state.st_size, state.st_mtime_ns))
    return zlib.crc32(ascii(sorted(found)).encode())
