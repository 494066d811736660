"""From a scan to a verdict. The rig moves only on the operator's word that the scanned item is on the table."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from minimarket.console.dataset_cache import DatasetCache, caption, item_stamp
from minimarket.console.jobs import Job, Jobs
from minimarket.console.scans import is_name, read_code, split_scan
from minimarket.console.store import Store, new_number
from minimarket.console.wording import counted, for_operator, readable
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.replace import staging
from minimarket.core.scanned import spare_code
from minimarket.dataset.index import Listed, list_removed, stamp
from minimarket.dataset.item import open_item
from minimarket.dataset.rename import rename_item
from minimarket.dataset.resting_poses import next_stance
from minimarket.dataset.schema import stance_folder, tidy_name
from minimarket.rig.capture.barcodes import WrongCode
from minimarket.rig.capture.capturing import Captured, capture
from minimarket.rig.capture.events import Event, Saved
from minimarket.rig.capture.shopping import ShoppingList, Wanted, read_shopping_list
from minimarket.rig.config import read_rig

_MOST_FLAGGED = 16
_MOST_RECENT = 30


class Choice(msgspec.Struct, frozen=True):
    """One way to capture an item."""

    text: str
    pose: int = 1
    overwrite: bool = False


class Waiting(msgspec.Struct, frozen=True):
    """An item that has been scanned, and waits for Enter."""

    number: int
    code: str
    name: str
    remark: str
    choices: dict[str, Choice]
    choice: str
    trust_code: bool = False


class Order(msgspec.Struct, frozen=True):
    """What a capture job is about."""

    code: str
    name: str
    pose: int
    overwrite: bool
    trust_code: bool
    seen: str | None = None
    """The other code that the cameras read on the item."""


class CaptureSession:
    def __init__(
        self, dataset: DatasetCache, rig: PathLike, jobs: Jobs, store: Store, shopping_list: Path | None, seed: int
    ) -> None:
        self._dataset, self._rig, self._jobs, self._store = dataset, rig, jobs, store
        self._list, self._seed, self._lock = shopping_list, seed, threading.RLock()
        self.waiting: Waiting | None = store.read("waiting", Waiting | None, None)
        self._recent: list[str] = store.read("recent", list[str], [])
        self._started: int | None = None
        self.shopping_list()

    def shopping_list(self) -> ShoppingList | None:
        """Read each time, so that it can be corrected while the console runs."""
        return read_shopping_list(self._list, self._dataset.names()) if self._list else None

    def wanted(self) -> dict[str, Wanted]:
        """A list that has become unreadable says so on the page, and does not hold up the work."""
        with suppress(MinimarketError, OSError):
            if shopping := self.shopping_list():
                return {wanted.code: wanted for wanted in shopping.items}
        return {}

    def summary(self) -> dict[str, Any]:
        items = self._dataset.recent()
        recent = [(folder, items[folder]) for folder in self._recent if folder in items and items[folder].finished]
        return {
            "waiting": self.waiting,
            "verdict": self._verdict(items),
            "recent": [
                {"folder": folder, "name": readable(item.name), "views": item.views, "flagged": item.flagged}
                for folder, item in recent
            ],
            "list": self._list and str(stamp(str(self._list))),
        }

    def scan(self, text: str, burst: str = "") -> None:
        with self._lock:
            if cause := self._jobs.busy("capture"):
                raise MinimarketError(f"{cause}, so that scan was ignored.")
            waiting = self.waiting
            self._wait(None)  # After a scan that cannot be read, Enter must not start the item before it.
            self._scanned(read_code(text, burst, self._known()), waiting)

    def without_barcode(self) -> None:
        with self._lock:
            self._jobs.refuse_if_busy("capture")
            removed = [item.key for _, item in list_removed(self._dataset.path)]
            waiting = self._offer(code := spare_code({*self._known(), *removed}))
            self._wait(replace(waiting, remark=f"It gets the in-store code {code}. Name it, so that it can be found."))

    def amend(self, number: int, name: str, choice: str) -> None:
        """Keep what is in the form, for a reload or another tab."""
        with self._lock:
            if (waiting := self.waiting) and waiting.number == number and choice in waiting.choices:
                self._wait(replace(waiting, name=name if is_name(name, self._known()) else waiting.name, choice=choice))

    def cancel(self) -> None:
        with self._lock:
            self._wait(None)

    def enter(self, number: int, name: str, burst: str, choice: str) -> None:
        """Start the waiting item's capture, unless what is in its name's field is another scan."""
        with self._lock:
            if number == self._started:
                return
            if (waiting := self.waiting) is None or waiting.number != number or choice not in waiting.choices:
                raise MinimarketError("That scan has been cancelled or replaced. Scan the item again.")
            typed, code = (name, None) if name == waiting.name else self._split(name, burst)
            if code:
                self._scanned(code, replace(waiting, name=tidy_name(typed) or waiting.name, choice=choice))
                return
            way = waiting.choices[choice]
            order = Order(waiting.code, tidy_name(typed), way.pose, way.overwrite, waiting.trust_code)
            self._jobs.start("capture", lambda job: self._capture(order, job), msgspec.to_builtins(order))
            self._started = number
            self._wait(None)

    def again(self, number: int, trust_code: bool) -> None:
        """Offer the last capture again. The next item may be on the table by now, so this only waits for Enter."""
        with self._lock:
            self._jobs.refuse_if_busy("capture")
            if (job := self._jobs.last.get("capture")) is None or job.number != number:
                raise MinimarketError("Another item has been captured since. Scan this one again.")
            order = msgspec.convert(job.about, Order)
            waiting = self._offer(order.code)
            choices, choice = waiting.choices, waiting.choice
            if "replace" in choices and (job.state == "done" or order.overwrite):
                choice = "replace" if order.pose == 1 else "retake"
                choices = choices | {choice: _replacing(order.pose)}
            name = waiting.name if job.state == "done" else order.name or waiting.name
            trusted = trust_code or order.trust_code
            self._wait(replace(waiting, name=name, choices=choices, choice=choice, trust_code=trusted))

    def _known(self) -> set[str]:
        return {*self.wanted(), *self._dataset.names(), *([self.waiting.code] if self.waiting else [])}

    def _split(self, name: str, burst: str) -> tuple[str, str | None]:
        try:
            return split_scan(name, burst, self._known())
        except MinimarketError:
            self._wait(None)
            raise

    def _scanned(self, code: str, before: Waiting | None) -> None:
        self._wait(replace(before, number=new_number()) if before and before.code == code else self._offer(code))

    def _wait(self, waiting: Waiting | None) -> None:
        if waiting != self.waiting:
            self.waiting = waiting
            self._store.write("waiting", waiting)

    def _offer(self, code: str) -> Waiting:
        item, wanted = self._dataset.with_code(code), self.wanted()
        name = readable(item.name) if item and item.name != code else wanted.get(code, Wanted(code)).name
        choices, choice = {"new": Choice("Capture it")}, "new"
        if item is None:
            remark = "It is not on the shopping list." * bool(wanted and code not in wanted)
        elif item.state == "unreadable":
            raise MinimarketError(f"The record of {code} cannot be read. Remove it on the Dataset page first.")
        elif not item.finished:
            remark = _stopped("Its capture", item.views)
        else:
            pose = next_stance(folder := self._dataset.path / item.folder)
            choices = {"pose": Choice("Add views in another pose, such as lying down", pose), "replace": _replacing(1)}
            choice, remark = "pose", f"It is in the dataset already, with {counted(item.views, 'view')}."
            if (views := unfinished_views(folder, pose)) is not None:
                remark += " " + _stopped(f"Its pose {pose}", views)
            for earlier in reversed(range(1, pose)):
                if (views := unfinished_views(folder, earlier)) is not None:
                    choices[choice := "replace" if earlier == 1 else "retake"] = _replacing(earlier)
                    remark += " " + _stopped("Its replacement", views)
                    break
        return Waiting(new_number(), code, name, remark, choices, choice)

    def _capture(self, order: Order, job: Job) -> dict[str, Any]:
        def listen(event: Event) -> None:
            if not isinstance(event, Saved):
                job.note(event)

        item = self._dataset.with_code(order.code)
        try:
            # Another pose joins the item's record, and brings no name of its own.
            if item and order.pose > 1 and order.name not in ("", item.name):
                rename_item(self._dataset.path, item.folder, name=order.name)
            captured = capture(
                order.code,
                self._dataset.path,
                self._rig,
                name=order.name,
                mesh=self.mesh(order.code) if read_rig(self._rig).simulated else None,
                pose=order.pose,
                overwrite=order.overwrite,
                trust_code=order.trust_code,
                seed=self._seed,
                progress=job.progress,
                listen=listen,
                attendant=job,
            )
        except WrongCode as wrong:
            job.about = job.about | {"seen": wrong.seen}
            raise
        finally:
            self._dataset.changed()
        folder = readable(captured.item.folder.name)
        self._recent = [folder, *(other for other in self._recent if other != folder)][:_MOST_RECENT]
        self._store.write("recent", self._recent)
        return _outcome(captured)

    def mesh(self, code: str) -> Path | None:
        """The file that stands for an item on a simulated rig. None for a built-in item."""
        if (wanted := self.wanted().get(code)) and wanted.mesh:
            return wanted.mesh
        item = self._dataset.with_code(code)
        recorded = item and item.state != "unreadable" and self._dataset.open(readable(item.folder)).record.mesh
        return Path(recorded) if recorded else None

    def _verdict(self, items: dict[str, Listed]) -> dict[str, Any] | None:
        """The last capture's, for as long as the dataset bears it out."""
        if (job := self._jobs.last.get("capture")) is None or not job.ended:
            return None
        order = msgspec.convert(job.about, Order)
        item = next((item for item in items.values() if item.code == order.code), None)
        folder = item and self._dataset.path / item.folder
        if job.result:
            is_same = item and folder and _identity(stance_folder(folder, order.pose)) == job.result["identity"]
            return {"name": readable(item.name), "folder": readable(item.folder)} if item and is_same else None
        kept = unfinished_views(folder, order.pose) if folder else None
        captured_since = item and folder and item.finished and order.pose == 1 and _written(folder) > job.number
        if kept is None and (job.state == "stopped" or captured_since):
            return None
        return {"name": order.name, "kept": kept or 0}


def unfinished_views(item: Path, pose: int) -> int | None:
    """How many views a stopped capture of this pose has left, whether its first or a replacement."""
    home = stance_folder(item, pose)
    for folder in (staging(home), home):
        with suppress(MinimarketError, OSError):
            if not (draft := open_item(folder)).record.complete:
                return len(draft.views)
    return None


def _identity(folder: Path) -> str:
    """Stays as it is over a renaming, and changes if another capture takes the folder's place."""
    return str(stamp(str(folder))[:1])


def _written(folder: Path) -> float:
    """When the item's record was, in the milliseconds that jobs are numbered by."""
    return max(item_stamp(folder)[-1:], default=0) / 1e6


def _replacing(pose: int) -> Choice:
    if pose == 1:
        return Choice("Replace all its views. The old ones are kept under Removed", 1, True)
    return Choice(f"Replace the views of pose {pose}. The old ones are kept", pose, True)


def _stopped(what: str, views: int) -> str:
    return f"{what} was stopped after {counted(views, 'view')}, and will go on from there if it can."


def _outcome(captured: Captured) -> dict[str, Any]:
    item, verdict = captured.item, captured.verdict
    flagged = [(index, view) for index, view in enumerate(item.views) if view.flags and view.stance == captured.pose]
    spread = flagged[:: -(-len(flagged) // _MOST_FLAGGED) or 1]
    return {
        "identity": _identity(stance_folder(item.folder, captured.pose)),
        "views": verdict.views,
        "flagged": verdict.flagged,
        "depth_share": verdict.depth_share,
        "advice": [for_operator(line) for line in verdict.advice],
        "flagged_views": [{"index": index, "caption": caption(view), "flags": view.flags} for index, view in spread],
    }
