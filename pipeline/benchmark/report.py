"""A benchmark's results as CSV, Markdown and an HTML page."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from minimarket.core.files import write_bytes
from minimarket.core.pictures import read_color
from minimarket.core.scene import scene_name
from minimarket.pipeline import page as html
from minimarket.pipeline.benchmark.plan import COLORS, FULL, Plan
from minimarket.pipeline.benchmark.records import Folder, Job, Row, Study
from minimarket.pipeline.benchmark.tables import Figures, Table, figures_of, tables_of

_TINT = "Green is the target: first as labelled, if it is, and then as each row sees it."


@dataclass(frozen=True)
class Report:
    title: str
    summary: str
    rows: list[Figures]
    """The lines of the CSV file, best first."""
    tables: list[Table]
    page: Path
    markdown: Path
    csv: Path


def write_report(folder: Folder, plan: Plan, study: Study) -> Report:
    """Of all the rows in the folder, whichever call trained them, and those of the plan that have not begun."""
    assert study.judging
    waiting = (Job(name=own.name, recipe={"model": own.recipe.model}, judging=study.judging) for own in plan.entries)
    rows = {job.name: Row(job=job) for job in waiting}
    for row in folder.rows():  # Scores against another look-alike or other scenes do not belong in this table.
        stale = Row(
            job=row.job, effort=row.effort, note=row.note, status="unfinished" if row.status == "done" else row.status
        )
        rows[row.job.name] = row if row.job.judging == study.judging else stale
    figures = figures_of(list(rows.values()), plan.benchmark.paper)
    marks = [f"{study.size} size"] * (study.size != FULL) + ["simulated data"] * bool(study.simulated)
    report = Report(
        plan.benchmark.title + f" ({', '.join(marks)})" * bool(marks),
        _summary(plan, study, figures),
        figures,
        tables_of(figures, study.size == FULL),
        folder.path / "report.html",
        folder.path / "table.md",
        folder.path / "table.csv",
    )
    about = {"benchmark": study.name, "size": study.size, "simulated": study.simulated, "seed": study.seed}
    page = _page(report, folder, study, [rows[row["name"]] for row in figures])
    write_files(report, [row | about for row in figures], page)
    return report


def write_files(report: Report, lines: list[Figures], page: str) -> None:
    for path, text in ((report.csv, _csv(lines)), (report.markdown, _markdown(report)), (report.page, page)):
        write_bytes(path, text.encode())


def table_sections(report: Report) -> list[html.Html]:
    return [html.section(own.title, own.text, html.table(own.headings, own.cells)) for own in report.tables]


def _summary(plan: Plan, study: Study, figures: list[Figures]) -> str:
    def called(key: str) -> str:
        return key if study.items[key] == key else f"{study.items[key]} ({key})"

    assert study.judging
    samples = plan.baseline.samples
    thinned = f", averaged in {1000 * samples.voxel:g} mm voxels" if samples.voxel else ""
    epoch = f"An epoch is {samples.per_epoch:,} fresh samples. " if samples.per_epoch else ""
    devices = " and ".join(sorted({row["device"] for row in figures if row["epochs"]}))
    return (
        f"The target is {called(study.target)}, one of {len(study.items)} items, and its look-alike is "
        f"{called(study.judging.look_alike)}. A sample has up to {samples.aliens + 1} chunks of {samples.points:,} "
        f"points{thinned}. {epoch}Views are split by {study.grouping}: the {study.judging.samples:,} test samples are "
        f"from a fifth that neither trained a network nor chose its epoch. Seed {study.seed}"
        + (f", on {devices}." if devices else ".")
    )


def _csv(rows: list[Figures]) -> str:
    def as_text(value: object) -> object:
        """A spreadsheet would run a cell that begins like a formula."""
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([rows[0].keys(), *(map(as_text, row.values()) for row in rows)])
    return text.getvalue()


def _markdown(report: Report) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(html.as_markdown, cells))} |"

    parts = [f"# {html.as_markdown(report.title)}", html.as_markdown(report.summary)]
    for table in report.tables:
        rule = "| --- |" + " --: |" * (len(table.headings) - 1)
        parts += [
            f"## {table.title}",
            html.as_markdown(table.text),
            "\n".join([line(table.headings), rule, *map(line, table.cells)]),
        ]
    return "\n\n".join(parts) + "\n"


def _page(report: Report, folder: Folder, study: Study, rows: list[Row]) -> str:
    headlines = {}
    best = next((row for row in report.rows if row["iou"] is not None and row["name"] != COLORS), None)
    colors = next((row for row in report.rows if row["iou"] is not None and row["name"] == COLORS), None)
    if best:
        headlines[f"target IoU of {best['name']}, the best network"] = f"{best['iou']:.2f}"
    if colors:
        headlines["target IoU from each point's colour alone"] = f"{colors['iou']:.2f}"
    if best and best["scene_iou"] is not None:
        headlines[f"IoU of {best['name']} in scenes"] = f"{best['scene_iou']:.2f}"
    sections = table_sections(report)
    for at, scene in enumerate(study.judging.scenes if study.judging else ()):
        pictures = [
            html.figure(read_color(path), f"{row.job.name}: {row.scenes.captions[at]}")
            for row in rows
            if row.scenes and (path := folder.picture(row.job.name, at)).is_file()
        ]
        if pictures:
            grid = html.tag("div", html.figure(read_color(folder.truth(at)), "The scene"), *pictures, class_="grid")
            sections.append(html.section(scene_name(Path(scene)), _TINT, grid))
    return html.page(report.title, report.summary, headlines, sections)
