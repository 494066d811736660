"""A benchmark's folder, and the records in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from minimarket.core.files import FORMAT, read_json, visible, write_json
from minimarket.pipeline.evaluate import Evaluation

STUDY = "benchmark.json"
ALARM_SHARE = 0.05
"""A sample without the target raises a false alarm if more of its points than this are taken for it."""


class Judging(msgspec.Struct, frozen=True, kw_only=True):
    """What every row is scored on. It can change with no training lost."""

    look_alike: str
    samples: int
    scenes: tuple[str, ...]
    scenes_state: str
    """Changes when a scene's files do."""


class Study(msgspec.Struct, frozen=True, kw_only=True):
    """What all rows share."""

    name: str
    size: str
    target: str
    seed: int
    samples: dict[str, Any]
    data: str = ""
    """A fingerprint of the chunks."""
    items: dict[str, str] = {}
    simulated: bool | None = None
    grouping: str = ""
    judging: Judging | None = None
    dataset: str = ""
    """Where the views were last, for the rows that compose scenes of them."""


class _StudyFile(msgspec.Struct):
    format: int = FORMAT
    study: Study | None = None


class Job(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    variant: str = ""
    recipe: dict[str, Any]
    minutes: float | None = None
    run: str | None = None
    """A run that was trained elsewhere, and is only scored on the scenes."""
    run_state: str = ""
    judging: Judging


class Effort(msgspec.Struct, kw_only=True):
    parameters: int | None = None
    epochs: float | None = None
    best_epoch: float | None = None
    epoch_seconds: float | None = None
    cpu_seconds: float = 0.0
    peak_bytes: int = 0
    """Of the process, until training ended."""
    gpu_bytes: int | None = None
    device: str = "cpu"


class Scores(msgspec.Struct, frozen=True, kw_only=True):
    """Over the real points of test samples, but for the two in the paper's measure."""

    iou: float
    iou_error: float
    """One standard error, from resampling the test samples. Another seed of training may differ by more."""
    mean_iou: float
    precision: float
    recall: float
    look_alike: float | None
    """The share of the look-alike's points that are taken for the target."""
    false_alarms: float | None
    paper_style: float
    paper_floor: float
    """The paper-style score of answering "alien" everywhere."""
    seconds_per_million: float


class SceneScores(msgspec.Struct, frozen=True):
    seconds: float
    """For a scene, on average."""
    evaluation: Evaluation
    """Of those that are labelled."""
    captions: list[str]


class Row(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    job: Job
    status: Literal["done", "unfinished", "out of memory", "killed", "failed"] = "unfinished"
    note: str = ""
    effort: Effort = msgspec.field(default_factory=Effort)
    scores: Scores | None = None
    scenes: SceneScores | None = None


@dataclass(frozen=True)
class Folder:
    path: Path
    parent: Path | None = None
    """For one of several trials, the benchmark's folder, whose chunks they share."""

    @property
    def chunks(self) -> Path:
        return (self.parent or self.path) / "chunks"

    def run(self, row: str) -> Path:
        return self.path / "runs" / row

    def results(self, row: str) -> Path:
        return self.path / "rows" / row

    def picture(self, row: str, scene: int) -> Path:
        return self.results(row) / f"scene-{scene + 1}.jpg"

    def truth(self, scene: int) -> Path:
        return self.path / "truth" / f"scene-{scene + 1}.jpg"

    def study(self) -> Study | None:
        return read_json(self.path / STUDY, _StudyFile).study

    def save_study(self, study: Study | None) -> None:
        write_json(self.path / STUDY, _StudyFile(study=study))

    def row(self, name: str) -> Row | None:
        return read_json(file, Row) if (file := self.results(name) / "row.json").is_file() else None

    def rows(self) -> list[Row]:
        folders = visible(self.path / "rows") if (self.path / "rows").is_dir() else []
        return [row for folder in folders if (row := self.row(folder.name))]

    def save_row(self, row: Row) -> None:
        write_json(self.results(row.job.name) / "row.json", row)
