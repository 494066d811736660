"""What the demo gives a model to learn from, and what it wants back for the report."""

from dataclasses import dataclass
from pathlib import Path

from minimarket.pipeline.page import Html
from minimarket.pipeline.runs import Run


@dataclass(frozen=True)
class Course:
    out: Path
    """The demo's folder."""
    dataset: Path
    run: Path
    target: str
    look_alike: str
    seed: int
    quick: bool


@dataclass(frozen=True)
class Lesson:
    run: Run
    headlines: dict[str, str]
    """Figures for the top of the report, by what they measure."""
    before_curve: list[Html]
    after_curve: list[Html]
    scene_note: str
    scores: dict[str, object]
