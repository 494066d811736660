"""`benchmark`, on a dataset of ours or on any folder that `import` takes, such as the published MiniMarket80."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, visible
from minimarket.dataset.folders import is_item
from minimarket.dataset.index import finished_listing
from minimarket.dataset.schema import RECORD
from minimarket.exchange.importing import Arrival, import_data
from minimarket.pipeline.benchmark.plan import FULL, read_plan
from minimarket.pipeline.benchmark.report import Report
from minimarket.pipeline.benchmark.running import check_scenes, choose_pair, claimed, item_names, run_plan
from minimarket.pipeline.segment import scene_paths
from minimarket.pipeline.torchrun import refuse_torchrun
from minimarket.pipeline.train import check_budget


def benchmark(
    name: PathLike,
    dataset: PathLike,
    out: PathLike,
    *,
    target: str,
    look_alike: str | None = None,
    scenes: PathLike | Iterable[PathLike] = (),
    networks: str | Sequence[str] | None = None,
    size: PathLike = FULL,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    workers: int = 1,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Report:
    """Train each network of a benchmark, score all alike, and write the tables. Called again, it resumes.

    `name` is a benchmark that ships, such as `suodo-20480`, or a YAML file. `size` is `full`, `reduced` or a YAML
    file. `minutes` is the most that each network trains. A network that fails is a row of the report, not an error.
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
    target, look_alike = choose_pair(target, look_alike, names, source)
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
        return run_plan(
            plan,
            folder,
            listing,
            target=target,
            look_alike=look_alike,
            scenes=paths,
            minutes=minutes,
            seed=seed,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )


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
