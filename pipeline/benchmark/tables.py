"""A benchmark's rows as figures, ranked, and the tables that show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from minimarket.pipeline.benchmark.plan import COLORS, Published
from minimarket.pipeline.benchmark.records import ALARM_SHARE, Row

Figures = dict[str, Any]
"""One line of the CSV file. What is not known is None."""
INSTANCE_COUNTS = ("copies", "found", "detections", "wrong")
INSTANCE_COLUMNS = [
    ("Copies found", "{instance_found} of {instance_copies}"),
    ("Wrong detections", "{instance_wrong} of {instance_detections}"),
]
BY_INSTANCE = "A copy is found at mask IoU 0.5, and a detection is wrong if under half of it is on the target."


@dataclass(frozen=True)
class Table:
    title: str
    text: str
    headings: list[str]
    cells: list[list[str]]


def figures_of(rows: Sequence[Row], paper: dict[str, Published]) -> list[Figures]:
    """Best target IoU first, then the rows that have none."""
    ranked = sorted(rows, key=lambda row: (-row.scores.iou if row.scores else 1, row.job.name))
    return [_figures(rank, row, paper.get(row.job.name)) for rank, row in enumerate(ranked, 1)]


def _figures(rank: int, row: Row, paper: Published | None) -> Figures:
    def of(record: object, *keys: str, prefix: str = "") -> Figures:
        return {prefix + key: getattr(record, key, None) for key in keys}

    def scaled(value: float | None, factor: float) -> float | None:
        return value * factor if value else None

    effort, scores, scenes = row.effort, row.scores, row.scenes and row.scenes.evaluation
    figures = {
        "rank": rank if scores else None,
        "name": row.job.name,
        "network": row.job.recipe["model"],
        "variant": row.job.variant,
        "status": row.status,
        **of(scores, "iou", "iou_error", "mean_iou", "precision", "recall", "look_alike", "false_alarms"),
        "peak_gb": scaled(effort.peak_bytes, 1e-9),
        "gpu_gb": scaled(effort.gpu_bytes, 1e-9),
        "cpu_minutes": scaled(effort.cpu_seconds, 1 / 60),
        "parameters": scaled(effort.parameters, 1e-6),
        **of(effort, "epoch_seconds", "best_epoch", "epochs", "device"),
        "miou": scores and 100 * scores.paper_style,
        "miou_floor": scores and 100 * scores.paper_floor,
        **of(scores, "seconds_per_million"),
        **of(paper, *Published.model_fields, prefix="paper_"),
        **of(scenes, "iou", "precision", "recall", "found", "present", "false_alarms", "absent", prefix="scene_"),
        **of(scenes and scenes.instances, *INSTANCE_COUNTS, "mask_iou", prefix="instance_"),
        **of(row.scenes, "seconds", prefix="scene_"),
        "note": " ".join(row.note.split())[:400] or None,
    }
    return {key: round(value, 6) if isinstance(value, float) else value for key, value in figures.items()}


def table_of(title: str, text: str, figures: Sequence[Figures], columns: list[tuple[str, str]]) -> Table:
    """`columns` has a format for each heading. A cell with no figure is a dash, and a column of them is left out."""

    def cell(form: str, row: Figures) -> str:
        try:
            return form.format_map({key: value for key, value in row.items() if value is not None})
        except KeyError:
            return "–"

    kept = [(heading, form) for heading, form in columns if any(cell(form, row) != "–" for row in figures)]
    return Table(
        title, text, [heading for heading, _ in kept], [[cell(form, row) for _, form in kept] for row in figures]
    )


def tables_of(figures: Sequence[Figures], full_size: bool) -> list[Table]:
    scored = [row for row in figures if row["iou"] is not None]
    trained = [row for row in scored if row["name"] != COLORS]
    floor = f' Answering "alien" everywhere scores {trained[0]["miou_floor"]:.1f}.' if trained else ""
    against = ""
    if any(row["paper_miou"] for row in trained):
        against = " The paper's figures are from an RTX 3090 and its own data"
        against += "." if full_size else ", at full size, so ours are not comparable with them."
    tables = [
        table_of(
            "Ranking",
            "Over the real points of the test samples. ± is one standard error over those samples, for one seed. "
            "Look-alike is the share of its points that are taken for the target. A false alarm is a sample without "
            f"the target in which over {ALARM_SHARE:.0%} of the points are taken for it. Memory and CPU time are of "
            "training.",
            scored,
            [
                ("Network", "{name}"),
                ("Target IoU", "{iou:.3f} ± {iou_error:.3f}"),
                ("Two-class mIoU", "{mean_iou:.3f}"),
                ("Precision", "{precision:.3f}"),
                ("Recall", "{recall:.3f}"),
                ("Look-alike", "{look_alike:.1%}"),
                ("False alarms", "{false_alarms:.0%}"),
                ("Peak GB", "{peak_gb:.2f}"),
                ("GPU GB", "{gpu_gb:.2f}"),
                ("CPU minutes", "{cpu_minutes:.1f}"),
            ],
        ),
        table_of(
            "The paper's columns",
            "mIoU here is a / (2 − a), as in the paper's authors' scripts, where a is the share of rows that are "
            f"right, padding included, on fresh samples of the training views.{floor}{against}",
            trained,
            [
                ("Network", "{name}"),
                ("Parameters, M", "{parameters:.2f}"),
                ("Paper", "{paper_parameters:g}"),
                ("s per epoch", "{epoch_seconds:,.1f}"),
                ("Paper", "{paper_epoch_seconds:,g}"),
                ("mIoU", "{miou:.1f}"),
                ("Paper", "{paper_miou:.1f}"),
                ("Best epoch", "{best_epoch:.4g}/{epochs:.4g}"),
                ("Paper", "{paper_best_epoch}/{paper_epochs}"),
                ("s per million points", "{seconds_per_million:.2f}"),
                ("Paper", "{paper_seconds_per_million:.2f}"),
            ],
        ),
        table_of(
            "Scenes",
            "Over the pixels that have depth. IoU, precision and recall are means over the labelled scenes that show "
            f"the target. A false alarm is anything reported in the others. {BY_INSTANCE}",
            [row for row in figures if row["scene_seconds"] is not None],
            [
                ("Network", "{name}"),
                ("IoU", "{scene_iou:.3f}"),
                ("Precision", "{scene_precision:.3f}"),
                ("Recall", "{scene_recall:.3f}"),
                *INSTANCE_COLUMNS,
                ("Their mask IoU", "{instance_mask_iou:.2f}"),
                ("False alarms", "{scene_false_alarms:.0%} of {scene_absent}"),
                ("s per scene", "{scene_seconds:.1f}"),
            ],
        ),
        table_of(
            "Not finished",
            "Run the command again to go on with these.",
            [row for row in figures if row["status"] != "done"],
            [("Network", "{name}"), ("Status", "{status}"), ("Peak GB", "{peak_gb:.2f}"), ("Cause", "{note}")],
        ),
    ]
    return [table for table in tables if table.cells]
