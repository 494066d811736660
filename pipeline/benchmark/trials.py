"""A benchmark over several targets and seeds: a trial for each pair, and the mean and spread of their figures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, stdev

from minimarket.pipeline import page as html
from minimarket.pipeline.benchmark.records import Folder
from minimarket.pipeline.benchmark.report import Report, table_sections, write_files
from minimarket.pipeline.benchmark.running import claimed
from minimarket.pipeline.benchmark.tables import BY_INSTANCE, INSTANCE_COLUMNS, INSTANCE_COUNTS, Figures, table_of

ALL = "all"
_AVERAGED = (
    *("iou", "mean_iou", "precision", "recall", "look_alike", "false_alarms", "miou", "epochs", "cpu_minutes"),
    *("scene_iou", "scene_precision", "scene_recall", "scene_false_alarms"),
)
_SHOWN = {
    "Target IoU": ("iou", ".3f"),
    "Look-alike": ("look_alike", ".0%"),
    "Paper-style mIoU": ("miou", ".1f"),
    "IoU in scenes": ("scene_iou", ".3f"),
}

Trial = tuple[str, int]
"""A target's key and a seed."""


@contextmanager
def trial_folder(folder: Folder, trial: Trial, alone: bool) -> Iterator[Folder]:
    """A trial that the benchmark's own folder already holds stays there, so adding a seed repeats no training."""
    target, seed = trial
    study, path = folder.study(), folder.path / "trials" / f"{target}-seed-{seed}"
    if (study and (study.target, study.seed) == trial) or (alone and not path.is_dir()):
        yield folder
    else:
        with claimed(path, folder.path) as own:
            yield own


def write_summary(folder: Path, reports: Mapping[Trial, Report], names: Mapping[str, str]) -> Report:
    targets, seeds = (list(dict.fromkeys(own)) for own in zip(*reports, strict=True))
    lines = [row | {"target": target} for (target, _), report in reports.items() for row in report.rows]
    networks = dict.fromkeys(line["name"] for line in lines)
    pooled = [_pooled(ALL, [line for line in lines if line["name"] == name]) for name in networks]
    pooled.sort(key=lambda row: -(row["iou"] or 0))
    by_target = [
        _pooled(target, own)
        for row in pooled
        for target in targets
        if len(targets) > 1 and (own := [one for one in lines if (one["name"], one["target"]) == (row["name"], target)])
    ]
    shown = [[_shown(row, names) for row in rows] for rows in (pooled, by_target)]
    columns = [("Trials", "{done} of {trials}"), *((heading, f"{{{key}}}") for heading, (key, _) in _SHOWN.items())]
    columns += INSTANCE_COLUMNS
    tables = [
        table_of(
            "All trials",
            f"The mean ± the standard deviation over the trials that are done. Counts are their sums. {BY_INSTANCE}",
            shown[0],
            [("Network", "{name}"), *columns],
        ),
        table_of(
            "By target",
            "The same over seeds alone.",
            shown[1],
            [("Network", "{name}"), ("Target", "{target}"), *columns],
        ),
    ]
    items = ", ".join(names[key] for key in targets)
    pages = ", ".join(report.page.relative_to(folder).as_posix() for report in reports.values())
    report = Report(
        next(iter(reports.values())).title,
        f"A trial for each target ({items}) and seed ({', '.join(map(str, seeds))}). "
        f"Each has its own tables and pictures: {pages}.",
        pooled + by_target,
        [table for table in tables if table.cells],
        *(folder / f"summary.{suffix}" for suffix in ("html", "md", "csv")),
    )
    write_files(report, report.rows, html.page(report.title, report.summary, {}, table_sections(report)))
    return report


def _pooled(target: str, lines: Sequence[Figures]) -> Figures:
    done = [line for line in lines if line["status"] == "done"]
    status = next((line["status"] for line in lines if line["status"] != "done"), "done")
    row = {key: lines[0][key] for key in ("name", "network", "variant")}
    row |= {"target": target, "status": status, "trials": len(lines), "done": len(done)}
    for key in _AVERAGED:
        values = [line[key] for line in done if line[key] is not None]
        row[key] = round(fmean(values), 6) if values else None
        row[f"{key}_sd"] = round(stdev(values), 6) if len(values) > 1 else None
    for key in (f"instance_{count}" for count in INSTANCE_COUNTS):
        values = [line[key] for line in done if line[key] is not None]
        row[key] = sum(values) if values else None
    return row


def _shown(row: Figures, names: Mapping[str, str]) -> Figures:
    cells = {"target": names.get(row["target"], ALL)}
    for key, form in _SHOWN.values():
        if figures := [format(row[own], form) for own in (key, f"{key}_sd") if row[own] is not None]:
            cells[key] = " ± ".join(figures)
    return row | cells
