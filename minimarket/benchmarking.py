"""`benchmark`, on a dataset of ours or on any folder that `import` takes, such as the published MiniMarket80."""

import os
import shutil
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, visible
from minimarket.dataset.folders import is_item
from minimarket.dataset.index import finished_listing
from minimarket.dataset.schema import RECORD
from minimarket.exchange.importing import Arrival, import_data
from minimarket.pipeline.benchmark.plan import FULL, read_plan
from minimarket.pipeline.benchmark.report import Report
from minimarket.pipeline.benchmark.running import check_runs, check_scenes, choose_pair, claimed, item_names, run_plan
from minimarket.pipeline.benchmark.trials import trial_folder, write_summary
from minimarket.pipeline.segment import scene_paths
from minimarket.pipeline.torchrun import refuse_torchrun
from minimarket.pipeline.train import check_budget


def benchmark(
    name: PathLike,
    dataset: PathLike,
    out: PathLike,
    *,
    target: str | Sequence[str],
    look_alike: str | None = None,
    scenes: PathLike | Iterable[PathLike] = (),
    compare: PathLike | Iterable[PathLike] = (),
    networks: str | Sequence[str] | None = None,
    size: PathLike = FULL,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int | Sequence[int] = 0,
    workers: int = 1,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Report:
    """Train each network of a benchmark, score all alike, and write the tables. Called again, it resumes.

    `name` is a benchmark that ships, such as `suodo-20480`, or a YAML file. `size` is `full`, `reduced` or a YAML
    file. `minutes` is the most that each network trains. A network that fails is a row of the report, not an error.
    With several targets or seeds there is a trial for each pair, and the report has their mean and spread. `compare`
    names trained runs, of any model, to score on the scenes beside the rows.
    """
    refuse_torchrun("A benchmark")
    check_budget(epochs, minutes)
    listed = [networks] if isinstance(networks, str) else networks or []
    plan = read_plan(name, size, " ".join(listed).replace(",", " ").split(), epochs)
    source, path, paths = Path(dataset), Path(out), scene_paths(scenes)
    if path.resolve().is_relative_to(source.resolve()):
        raise MinimarketError(f"{path}: is inside the dataset, where it would pass for items. Choose another --out.")
    check_scenes(paths)

    # Bare views are imported, which reads codes, turntable steps and light levels from their names.
    copy, shelf, offered = path / "dataset", path / "scenes", []
    if _is_recorded(source):
        names = item_names(listing := finished_listing(source))
    else:
        offered = _sound(source, import_data(source, copy, scenes=shelf, dry_run=True, progress=progress))
        names = {arrival.key: arrival.name or arrival.key for arrival in offered if arrival.kind == "item"}
    wanted = [target] if isinstance(target, str) or not isinstance(target, Iterable) else target
    pairs = dict(choose_pair(own, look_alike, names, source) for own in wanted)
    trials = list(product(pairs, dict.fromkeys(seed if isinstance(seed, Iterable) else [seed])))
    if not trials:
        raise MinimarketError("A benchmark needs at least one --target and one --seed.")
    runs = [Path(run).resolve() for run in ([compare] if isinstance(compare, str | os.PathLike) else compare)]
    check_runs(runs, list(pairs), bool(paths) or any(arrival.kind == "scene" for arrival in offered))
    with claimed(path) as folder:
        if any(arrival.outcome != "already there" for arrival in offered):
            _sound(
                source,
                import_data(source, copy, scenes=shelf, on_conflict="replace", workers=workers, progress=progress),
            )
        if offered:
            listing = finished_listing(copy)
            for own in [own for own, item in listing.items() if item.key not in names]:  # They have left the source.
                shutil.rmtree(own)
                del listing[own]
        if not paths:
            check_scenes(paths := [shelf / arrival.key for arrival in offered if arrival.kind == "scene"])
        reports = {}
        for key, own_seed in trials:
            with trial_folder(folder, (key, own_seed), alone=len(trials) == 1) as own_folder:
                reports[key, own_seed] = run_plan(
                    plan,
                    own_folder,
                    listing,
                    target=key,
                    look_alike=pairs[key],
                    scenes=paths,
                    runs=runs,
                    minutes=minutes,
                    seed=own_seed,
                    workers=workers,
                    overwrite=overwrite,
                    progress=progress,
                )
        return write_summary(path, reports, names) if len(trials) > 1 else reports[trials[0]]


def _is_recorded(source: Path) -> bool:
    """Whether it is a dataset in which every item has its record."""
    items = [folder for folder in visible(source) if is_item(folder)] if source.is_dir() else []
    return bool(items) and all((folder / RECORD).is_file() for folder in items)


def _sound(source: Path, arrivals: list[Arrival]) -> list[Arrival]:
    if faulty := [arrival for arrival in arrivals if arrival.outcome in ("failed", "skipped")]:
        raise MinimarketError(
            "".join(f"{arrival}\n" for arrival in faulty[:5])
            + f"{source}: cannot be used whole. Mend or move those, or make a dataset of it with `minimarket import`."
        )
    return arrivals
