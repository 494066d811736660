"""A capture on disk while it is unfinished. `item.json` lists a step only once all its files are whole."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum, write_bytes
from minimarket.core.kinds import PICTURES, Kind, kind_of
from minimarket.core.locks import item_lock
from minimarket.core.partial import PARTIAL, flush, flush_names
from minimarket.core.replace import set_aside, settle_all, staging, swap_in
from minimarket.dataset.folders import buried_views, is_item, refuse_non_dataset
from minimarket.dataset.index import list_items
from minimarket.dataset.item import Item, open_item
from minimarket.dataset.resting_poses import join_stance, next_stance, refuse_another_stance
from minimarket.dataset.schema import RECORD, ItemRecord, Picture, View, as_matrix, stance_folder
from minimarket.dataset.verify import damage
from minimarket.rig.capture.takes import Take


class Draft:
    def __init__(self, folder: Path, home: Path, record: ItemRecord, overwrite: bool, stance: int = 1) -> None:
        """`folder` is `home`, or a hidden one beside it while `home` holds a finished item that is to be replaced."""
        self.item, self.home, self._stance = Item(folder, record), home, stance
        self.outdated = False
        """An unfinished capture is there, but was made with other settings."""
        self._earlier = False
        if (folder / RECORD).is_file():
            old = open_item(folder)
            record.name = record.name or old.record.name
            record.was_known_as(*old.record.former_codes)
            self._earlier = bool(old.views)
            self.outdated = bool(old.views) and _setup(old.record) != _setup(record)
            if old.views and _setup(old.record)[0] != _setup(record)[0] and not overwrite:
                raise MinimarketError(
                    f"{home}: its unfinished capture has other steps or light levels ({_plan_in_words(old.record)}). "
                    "Give the same ones to go on, or pass --overwrite to start again."
                )
            if not self.outdated:
                spoiled = {view.step for view in old.views if damage(old, view)}
                record.views = [view for view in old.views if view.step not in spoiled]
        if (home / RECORD).is_file():
            with suppress(MinimarketError):
                replaced = open_item(home).record
                record.name = record.name or replaced.name
                record.was_known_as(*replaced.former_codes)

    @property
    def steps(self) -> list[int]:
        """In the order in which they were saved."""
        return list(dict.fromkeys(view.step for view in self.item.views if view.step is not None))

    def views(self, step: int, level: float) -> dict[str, View]:
        return {str(view.camera): view for view in self.item.views if (view.step, view.level) == (step, level)}

    def begin(self) -> None:
        """Make the disk agree with the record: before this, nothing of an earlier run has been touched."""
        self.item.save()
        listed = {file for view in self.item.views for file in view.files}
        for pattern in ("*_s[0-9][0-9][0-9]_l*.pcd", f"{PICTURES}/*_s[0-9][0-9][0-9]*", f"**/.*{PARTIAL}"):
            for path in list(self.item.folder.glob(pattern)):
                if path.relative_to(self.item.folder).as_posix() not in listed:
                    path.unlink()

    def discard(self) -> None:
        self.set_aside_earlier()
        self.begin()

    def set_aside_earlier(self) -> None:
        """Start afresh, with what an earlier capture saved kept in `.removed`."""
        if self._earlier:
            set_aside(self.item.folder, self.home)
        self._earlier, self.item.record.views = False, []

    def abandon(self) -> None:
        """Leave no trace of this capture."""
        self.discard()
        (self.item.folder / RECORD).unlink()
        for folder in (self.item.folder / PICTURES, self.item.folder):
            with suppress(OSError):
                folder.rmdir()

    def add(
        self, step: int, levels: Sequence[float], takes: Mapping[str, Take], poses: Mapping[str, np.ndarray]
    ) -> None:
        views, folder = [], self.item.folder
        for camera, take in takes.items():
            stem, pose, to_color = f"{camera}_s{step:03d}", as_matrix(poses[camera]), as_matrix(take.color_from_depth)
            mask = f"{PICTURES}/{stem}_mask.png"
            if take.mask_png:
                write_bytes(folder / mask, take.mask_png, lasting=False)
            for index, (level, shot) in enumerate(zip(levels, take.exposures, strict=True)):
                file, picture = f"{stem}_l{index}.pcd", None
                write_bytes(folder / file, shot.pcd, lasting=False)
                if shot.jpeg and take.mask_png and take.crop:
                    sums = checksum(shot.jpeg), checksum(take.mask_png)
                    picture = Picture(f"{PICTURES}/{stem}_l{index}.jpg", mask, take.crop, to_color, sums, masked=True)
                    write_bytes(folder / picture.color, shot.jpeg, lasting=False)
                views.append(View(file, camera, step, level, pose, shot.checksum, shot.points, picture, shot.flags))
        self.item.record.views = self.item.views + views
        self.item.save()

    def finish(self) -> Item:
        record = self.item.record
        record.views.sort(key=lambda view: view.step or 0)
        record.complete = True
        flush(self.item.folder)  # Until now a view that a power cut spoiled would have been taken again.
        self.item.save()
        owner = open_item(self.home.parent) if self._stance > 1 else None

        def commit() -> None:
            if owner:
                owner.join(self._stance)

        if self.item.folder == self.home:
            commit()
            flush_names(self.home.parent)
        else:
            swap_in(self.item.folder, self.home, commit)
        return Item(self.home, record)


@contextmanager
def open_draft(dataset: Path, record: ItemRecord, overwrite: bool, stance: int = 1) -> Iterator[Draft]:
    """Take the item for this capture alone, and read what an earlier one left of it."""
    refuse_non_dataset(dataset)
    dataset.mkdir(parents=True, exist_ok=True)
    with item_lock(dataset, str(record.code)):
        settle_all(dataset)
        home = owner = _home(dataset, str(record.code))
        if stance > 1:
            refuse_another_stance(owner, record)
            home = stance_folder(owner, stance)
        _refuse_other_content(home)
        try:
            finished = is_item(home) and open_item(home).record.complete
        except MinimarketError:
            if not overwrite:
                raise
            finished = True
        if finished and stance > 1:
            join_stance(owner, stance)  # In case the last capture was killed just before it did so.
        if finished and not overwrite:
            raise MinimarketError(
                f"{home}: is already captured. Pass --overwrite to record it again, "
                f"or put it down another way and pass --pose {next_stance(owner)}. "
                "`minimarket rename` changes its name."
            )
        yield Draft(staging(home) if finished else home, home, record, overwrite, stance)


def _refuse_other_content(home: Path) -> None:
    if (kind := kind_of(home)) is Kind.BROKEN_LINK:
        open_item(home)
    if not is_item(home) and (kind is not Kind.OTHER or home.is_file() or buried_views(home)):
        what = "has clouds in its subfolders" if kind is Kind.OTHER and home.is_dir() else "is not an item"
        raise MinimarketError(f"{home}: {what}. Move it out of the dataset, and `minimarket import` it if it is one.")


def _setup(record: ItemRecord) -> tuple[Any, ...]:
    """What views must share to be one capture. The table's port and speed may change between runs."""
    rig = record.rig or {}
    return rig.get("plan"), rig.get("cameras"), record.calibration


def _plan_in_words(record: ItemRecord) -> str:
    return ", ".join(f"{key}: {value}" for key, value in (_setup(record)[0] or {}).items())


def _home(dataset: Path, code: str) -> Path:
    """The item's folder, which someone may have named otherwise."""
    listing = sorted(list_items(dataset, remember=True), key=lambda listed: listed.folder != code)
    if own := next((listed for listed in listing if listed.code == code), None):
        return dataset / own.folder
    if other := next((listed for listed in listing if as_code(listed.folder) == code), None):
        if other.code:
            raise MinimarketError(
                f"{dataset / other.folder}: holds item {other.code}. Run `minimarket check` for the repair."
            )
        return dataset / other.folder
    return dataset / code
