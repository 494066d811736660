"""Label scenes, and write a cloud, a record and a picture for each."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from minimarket.core.errors import MinimarketError, Progress, silent
from minimarket.core.files import PathLike, refuse_overwrite
from minimarket.core.parallel import in_order
from minimarket.core.scene import Scene, find_scenes, read_scene, scene_name
from minimarket.pipeline.detection import Detection
from minimarket.pipeline.finder import Finder, Items, as_finder, chosen_keys
from minimarket.pipeline.result import Result, result_files, write_result


def scene_paths(scenes: PathLike | Iterable[PathLike]) -> list[Path]:
    """The scenes that one path or several name, each once."""
    paths = find_scenes(scenes if isinstance(scenes, Iterable) and not isinstance(scenes, str) else [scenes])
    return list({path.resolve(): path for path in paths}.values())


def segment(
    run: PathLike | Finder,
    scenes: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    item: Items = None,
    min_score: float | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, list[Detection]]:
    """Write `out/<scene>.pcd`, `.json` and `.png`, and return each scene's detections, less their masks."""
    paths, folder = scene_paths(scenes), Path(out)
    _check_outputs(paths, folder, overwrite)
    finder = as_finder(run)
    keys = chosen_keys(item, finder.names, finder.folder)

    def results() -> Iterator[Result]:
        for done, scene in enumerate(read_ahead(paths), 1):
            yield finder.label(scene, keys, min_score=min_score)
            progress("Segmenting", done, len(paths))

    def write(result: Result) -> tuple[str, list[Detection]]:
        write_result(folder, result)
        return result.scene.name, [thing.without_points() for thing in result.things]

    return dict(in_order(write, results(), workers=1, ahead=1))


def read_ahead(paths: Iterable[Path], read: Callable[[Path], Scene] = read_scene) -> Iterator[Scene]:
    """The scenes in turn, the next being read while the caller works on this one."""
    return in_order(read, paths, workers=1, ahead=1)


def _check_outputs(paths: list[Path], folder: Path, overwrite: bool) -> None:
    inputs = {path.resolve() for path in paths}
    named: dict[str, Path] = {}
    for path in paths:
        if (other := named.setdefault(scene_name(path).casefold(), path)) is not path:
            raise MinimarketError(f"{other} and {path} would give results of one name. Give each its own --out.")
        for file in result_files(folder, scene_name(path)):
            if file.resolve() in inputs or (file.exists() and folder.resolve() in inputs):
                raise MinimarketError(f"{file}: a result would replace this scene. Choose another --out.")
            refuse_overwrite(file, overwrite)
