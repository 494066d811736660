"""`export` of composed scenes, for the training tools that people already use."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import FORMAT, PathLike, refuse_overwrite, write_json
from minimarket.core.replace import replaceable, replacing, settle
from minimarket.exchange.archive import chosen_items
from minimarket.exchange.bop import BopWriter
from minimarket.exchange.labelled import compose_scenes, split_views
from minimarket.exchange.layouts import CocoWriter, YoloWriter
from minimarket.pipeline.groups import VALIDATION_SHARE

MAX_SCENES = 1_000_000
SIDES = range(128, 2049)

_RECORD = "export.json"
_WRITERS: dict[str, type[BopWriter | CocoWriter | YoloWriter]] = {
    "bop": BopWriter,
    "coco": CocoWriter,
    "yolo": YoloWriter,
}


@dataclass(frozen=True)
class ExportedScenes:
    folder: Path
    scenes: dict[str, int]
    """How many each split has."""
    instances: int
    simulated: list[str]
    """The items that came from a simulator."""


def export_scenes(
    dataset: PathLike,
    out: PathLike,
    format: str,
    *,
    scenes: int = 1000,
    size: int = 640,
    items: Sequence[str] = (),
    seed: int = 0,
    workers: int = 1,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ExportedScenes:
    """Compose tables, piles and shelves of the items among made-up products, and write them as bop, coco or yolo.

    A fifth are for validation, and are made of turntable steps and backgrounds that the others do not use.
    `workers` are the processes that make BOP's models.
    """
    if format not in _WRITERS:
        raise MinimarketError(f"--format is {format!r}. For scenes, choose {', '.join(_WRITERS)}.")
    if not 0 < scenes <= MAX_SCENES or size not in SIDES:
        raise MinimarketError(f"--scenes must be 1 to {MAX_SCENES:,}, and --size {SIDES[0]} to {SIDES[-1]} pixels.")
    chosen = chosen_items(dataset, items)
    numbers = {item.key: number for number, item in enumerate(chosen, 1)}
    settle(home := replaceable(out))
    _refuse_others(Path(out), overwrite)
    with replacing(home) as folder:
        halves = split_views(chosen, seed, first_pose_only=format == "bop")
        held = min(max(1, round(VALIDATION_SHARE * scenes)), scenes - 1) if halves[1] else 0
        writer, done, instances = _WRITERS[format](folder, chosen, workers, progress), 0, 0
        counts = dict(zip(writer.splits, (scenes - held, held), strict=True))
        for part, (split, count) in enumerate(counts.items()):
            composed = compose_scenes(halves[part], numbers, count, size, (seed, part), progress) if count else ()
            for index, scene in enumerate(composed):
                writer.add(split, index, scene)
                instances += len(scene.instances)
                progress("Composing scenes", done := done + 1, scenes)
        writer.finish()
        listed = [
            {"number": numbers[item.key], "code": item.key, "name": item.name, "simulated": item.record.simulated}
            for item in chosen
        ]
        write_json(
            folder / _RECORD, {"format": FORMAT, "layout": format, "seed": seed, "scenes": counts, "items": listed}
        )
    return ExportedScenes(Path(out), counts, instances, [item.key for item in chosen if item.record.simulated])


def _refuse_others(out: Path, overwrite: bool) -> None:
    if out.is_file() or (out.is_dir() and any(file.name != ".DS_Store" for file in out.iterdir())):
        refuse_overwrite(out, overwrite)
        if not (out / _RECORD).is_file():
            raise MinimarketError(f"{out}: is not an earlier export, so it is not replaced. Choose another --out.")
