"""Hand a camera's frames, live or recorded, to a run."""

import itertools
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from minimarket.core.files import PathLike, refuse_overwrite
from minimarket.core.formats import RECORDINGS
from minimarket.core.scene import Scene
from minimarket.pipeline.finder import Finder, Items, as_finder, chosen_keys
from minimarket.pipeline.result import Result, result_files, write_result

CAMERA = "camera"


def is_stream(source: PathLike) -> bool:
    path = Path(source)
    return path.suffix.lower() in RECORDINGS or (str(source).partition(":")[0] == CAMERA and not path.exists())


def follow(
    run: PathLike | Finder,
    source: PathLike = CAMERA,
    out: PathLike | None = None,
    *,
    item: Items = None,
    min_score: float | None = None,
    frames: int | None = None,
    overwrite: bool = False,
) -> Generator[Result, None, None]:
    """The result for each frame of `camera`, `camera:SERIAL` or a RealSense recording, up to `frames` of them.

    With `out`, a recording's results are all written there. A camera's replace each other, so the disk cannot fill.
    """
    from minimarket.rig.drivers.live import camera_frames, recorded_frames

    finder, recorded = as_finder(run), Path(source).suffix.lower() in RECORDINGS
    keys = chosen_keys(item, finder.names, finder.folder)
    stream = recorded_frames(Path(source)) if recorded else camera_frames(str(source).partition(":")[2] or None)
    with closing(stream):
        for number, frame in enumerate(itertools.islice(stream, frames)):
            scene = Scene(f"{Path(source).stem}-{number:06d}" if recorded else CAMERA, frame)
            arrived = time.time()
            result = replace(finder.label(scene, keys, min_score=min_score), frame=number, time=arrived)
            if out is not None:
                for file in result_files(Path(out), result.scene.name):
                    refuse_overwrite(file, overwrite or (number > 0 and not recorded))
                write_result(Path(out), result)
            yield result
