"""Build a benchmark's data, and do the rows that are not done."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from minimarket.core.errors import MinimarketError, Progress
from minimarket.core.files import checksum, visible
from minimarket.core.scene import read_scene
from minimarket.dataset.index import Listed
from minimarket.dataset.lookup import choose_item
from minimarket.pipeline.benchmark.pictures import draw_truth
from minimarket.pipeline.benchmark.plan import COLORS, Plan
from minimarket.pipeline.benchmark.records import STUDY, Folder, Job, Judging, Row, Study
from minimarket.pipeline.benchmark.report import Report, write_report
from minimarket.pipeline.benchmark.scoring import most_alike
from minimarket.pipeline.benchmark.supervisor import supervise
from minimarket.pipeline.chunk import chunk, remove_other_chunks
from minimarket.pipeline.evaluate import read_labelled
from minimarket.pipeline.points.samples import Fresh
from minimarket.pipeline.runs import locked, open_run

_PAPERS_LOOK_ALIKE = {"5410126116953": "5034660021445"}


@contextmanager
def claimed(path: Path, parent: Path | None = None) -> Iterator[Folder]:
    """A benchmark's folder, new or begun, locked against a second benchmark."""
    with locked(path, STUDY, "benchmark's folder"):
        if not (path / STUDY).is_file():
            Folder(path).save_study(None)
        yield Folder(path, parent)


def check_scenes(scenes: Sequence[Path]) -> None:
    """Nobody may be watching by the time the first network comes to them."""
    for path in scenes:
        if (scene := read_scene(path)).labels is not None:
            read_labelled(path)
        if scene.cloud.colors is None:
            raise MinimarketError(f"{path}: has no colours, which the networks need. Export it with rgb.")


def choose_pair(target: str, look_alike: str | None, names: dict[str, str], where: Path) -> tuple[str, str | None]:
    """The keys of the target and of its look-alike, if one is named."""
    target, look_alike = choose_item(target, names, where), look_alike and choose_item(look_alike, names, where)
    if len(names) < 2:
        raise MinimarketError(f"{where}: holds only the target. Add other items, to serve as aliens.")
    if look_alike == target:
        raise MinimarketError("--look-alike is the target itself. Name another item, or leave it out.")
    return target, look_alike


def check_runs(runs: Sequence[Path], targets: Sequence[str], has_scenes: bool) -> None:
    if runs and not has_scenes:
        raise MinimarketError("--compare scores a run on scenes. Give some with --scenes.")
    for path in runs:
        if unknown := [target for target in targets if target not in open_run(path).record.items]:
            raise MinimarketError(f"{path}: never learnt the target {unknown[0]}. Give --compare a run that did.")
    if len(set(map(_run_name, runs))) < len(set(runs)):
        raise MinimarketError(
            "--compare has two runs in folders of one name, which their rows are called by. Rename one."
        )


def _run_name(path: Path) -> str:
    return f"{open_run(path).record.model}@{path.name}"


def item_names(listing: dict[Path, Listed]) -> dict[str, str]:
    return {item.key: item.name for item in listing.values()}


def run_plan(
    plan: Plan,
    folder: Folder,
    listing: dict[Path, Listed],
    *,
    target: str,
    look_alike: str | None,
    scenes: Sequence[Path],
    runs: Sequence[Path],
    minutes: float | None,
    seed: int,
    workers: int,
    overwrite: bool,
    progress: Progress,
) -> Report:
    """Without `look_alike` or `scenes`, those of the last call stand."""
    study = Study(name=plan.name, size=plan.size, target=target, seed=seed, samples=plan.shared)
    before, cut = folder.study(), plan.baseline.samples
    if before and not overwrite:
        _refuse_changes(folder, before, replace(study, data=before.data))
    chunk(listing, folder.chunks, points=cut.points, voxel=cut.voxel, workers=workers, progress=progress)
    remove_other_chunks(folder.chunks, names := item_names(listing))
    samples = Fresh(folder.chunks, target, cut, seed, progress)
    for other in {entry.recipe.samples for entry in plan.entries} - {cut}:
        Fresh(folder.chunks, target, other, seed, progress)  # It refuses data that cannot serve.
    study = replace(
        study, data=samples.fingerprint, items=names, simulated=samples.simulated, grouping=samples.grouping
    )
    if before and not overwrite:
        _refuse_changes(folder, before, study)
    elif before and _changes(before, study):
        _forget(folder, *(row.job.name for row in folder.rows()))
        before = None

    last = before.judging if before else None
    usual = last.look_alike if last else _PAPERS_LOOK_ALIKE.get(target)
    scenes = scenes or [Path(scene) for scene in (last.scenes if last else ()) if Path(scene).exists()]
    judging = Judging(
        look_alike=look_alike or (usual if usual in names else most_alike(samples)),
        samples=plan.test_samples,
        scenes=tuple(str(scene.resolve()) for scene in scenes),
        scenes_state=_state(scenes),
    )
    rows = _rows_to_do(plan, folder, judging, runs, minutes, overwrite)
    folder.save_study(study := replace(study, judging=judging, dataset=str(next(iter(listing)).parent.resolve())))
    for at, scene in enumerate(scenes):
        draw_truth(folder.truth(at), read_scene(scene), target)
    for row in rows:
        write_report(folder, plan, study)
        supervise(folder, row, progress)
    return write_report(folder, plan, study)


def _rows_to_do(
    plan: Plan, folder: Folder, judging: Judging, runs: Sequence[Path], minutes: float | None, overwrite: bool
) -> list[Row]:
    """The baseline and the plan's rows, unless done, then finished rows of earlier calls that must be scored again."""
    jobs = [
        Job(
            name=own.name,
            variant=own.variant,
            recipe=own.recipe.model_dump(mode="json"),
            minutes=minutes,
            judging=judging,
        )
        for own in plan.entries
    ]
    for path in runs:
        recipe = {"model": open_run(path).record.model}
        jobs.append(Job(name=_run_name(path), recipe=recipe, run=str(path), run_state=_state([path]), judging=judging))
    if overwrite:
        _forget(folder, *(job.name for job in jobs))
    earlier = {row.job.name: row for row in folder.rows()}
    for job in jobs:
        if (row := earlier.get(job.name)) and (keys := _changed_keys(row.job, job)):
            if row.status == "done":
                raise MinimarketError(
                    f"{folder.run(job.name)}: was trained with another {keys[0]}. Choose another --out, "
                    f"or pass --networks {job.recipe['model']} --overwrite to train it afresh."
                )
            _forget(folder, earlier.pop(job.name).job.name)
    jobs.insert(0, Job(name=COLORS, recipe=plan.baseline.model_dump(mode="json"), judging=judging))
    others = earlier.keys() - {job.name for job in jobs}
    jobs += [replace(earlier[name].job, judging=judging) for name in sorted(others) if earlier[name].status == "done"]
    rows = []
    for job in jobs:
        if (row := earlier.get(job.name)) is None:
            rows.append(Row(job=job))
        elif row.job != job or row.status != "done":
            same_scores = _without_scenes(row.job) == _without_scenes(job)
            rows.append(Row(job=job, effort=row.effort, scores=row.scores if same_scores else None))
    return rows


def _changed_keys(before: Job, now: Job) -> list[str]:
    return [key for key, value in now.recipe.items() if key != "epochs" and before.recipe.get(key, value) != value]


def _without_scenes(job: Job) -> Job:
    return replace(job, judging=replace(job.judging, scenes=(), scenes_state=""))


def _state(scenes: Sequence[Path]) -> str:
    files = (file for scene in scenes for file in (visible(scene) if scene.is_dir() else [scene]))
    return checksum(repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]).encode())


def _changes(before: Study, now: Study) -> list[str]:
    told = [
        f"its {key} ({getattr(before, key)})"
        for key in ("name", "size", "target", "seed")
        if getattr(before, key) != getattr(now, key)
    ]
    return told or ["its samples"] * (before.samples != now.samples) + ["its dataset"] * (before.data != now.data)


def _refuse_changes(folder: Folder, before: Study, now: Study) -> None:
    if changes := _changes(before, now):
        raise MinimarketError(
            f"{folder.path}: holds a benchmark that differs in {', '.join(changes)}. "
            "Choose another --out, or pass --overwrite to start it afresh."
        )


def _forget(folder: Folder, *names: str) -> None:
    for name in names:
        for path in (folder.run(name), folder.results(name)):
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
