"""A run on a live camera. The frame that is frozen is the one that the page showed, not the newest."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from minimarket.console.dataset_cache import DatasetCache
from minimarket.console.jobs import Job
from minimarket.console.live import LARGE_WIDTH
from minimarket.console.previews import placed
from minimarket.console.store import new_number
from minimarket.console.wording import counted, readable
from minimarket.core.code import as_code
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.pictures import encode_picture
from minimarket.following import CAMERA
from minimarket.pipeline.finder import Finder
from minimarket.pipeline.result import Result
from minimarket.rig.config import read_rig

SIMULATED = "simulated"
FOLLOW_SECONDS = 600
SIMULATED_SECONDS = 2.0
"""For which each simulated frame shows."""
_SENT_KEPT = 8
_SAME_SURFACE = 0.004
"""Metres."""
_CATALOGUE = 200
"""So many of the built-in items' codes are known for theirs without a capture in the dataset."""


class Stream:
    def __init__(self) -> None:
        self._newest: tuple[int, Result] | None = None
        self._sent: deque[tuple[int, Result]] = deque(maxlen=_SENT_KEPT)
        self._lock = threading.Lock()

    def watch(self, results: Generator[Result, None, None], job: Job) -> None:
        end = time.monotonic() + FOLLOW_SECONDS
        with closing(results):
            for result in results:
                self._newest = new_number(), result
                job.rest(0)
                if time.monotonic() > end:
                    return

    def newest(self, after: int) -> tuple[int, bytes] | None:
        """A frame's number and its JPEG, if there is one newer than `after`."""
        if (newest := self._newest) is None or newest[0] <= after:
            return None
        with self._lock:
            if not self._sent or self._sent[-1] is not newest:
                self._sent.append(newest)
        image = newest[1].picture()
        if (scale := LARGE_WIDTH / image.shape[1]) < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return newest[0], encode_picture(image, ".jpg", 80)

    def sent(self, number: int | None = None) -> Result | None:
        """The frame with this number, or else the last that a page was sent."""
        with self._lock:
            return next((result for sent, result in reversed(self._sent) if number in (sent, None)), None)


def cameras(rig: PathLike) -> dict[str, str]:
    """Sources of frames, and what the page calls them."""
    config = read_rig(rig)
    own = {f"{CAMERA}:{each.serial}": f'Camera "{each.name}"' for each in config.cameras if each.driver == "realsense"}
    simulated = {SIMULATED: "A simulated camera"} if config.simulated else {}
    return own or simulated | {CAMERA: "The camera that is plugged in"}


def simulated_results(
    finder: Finder, dataset: DatasetCache, mesh_of: Callable[[str], Path | None], job: Job, seed: int
) -> Generator[Result, None, None]:
    """Scenes of those of the run's items whose shapes are known: a made-up pack under a real code would be a lie."""
    from minimarket.rig.sim.products import catalogue
    from minimarket.rig.sim.scenes import make_scene

    listed = {item.code: item for item in dataset.read().values()}
    meshes: dict[str, PathLike | None] = {}
    for code in filter(as_code, finder.names):
        if mesh := mesh_of(code):
            meshes |= {code: mesh} if mesh.is_file() else {}
        elif item := listed.get(code):
            meshes |= {code: None} if item.finished and _is_built_in(dataset, readable(item.folder)) else {}
        elif code in (product.code for product in catalogue(_CATALOGUE)):
            meshes[code] = None
    if not meshes:
        raise MinimarketError(
            "The simulated camera shows only items that a simulated rig captured into this dataset, and the run "
            "knows none of those. Choose a scene, or a real camera."
        )
    if lacking := len(finder.names) - len(meshes):
        job.note(
            f"The simulator does not know the shape of {counted(lacking, 'item')} of this run, and leaves them out."
        )
    for number in itertools.count(seed):
        yield finder.label(make_scene(meshes, number))
        job.rest(SIMULATED_SECONDS)


def _is_built_in(dataset: DatasetCache, folder: str) -> bool:
    """By its points, since an imported or older record does not say what was filmed."""
    import open3d as o3d

    from minimarket.rig.sim.groceries import built_in

    item = dataset.open(folder)
    if not (item.record.simulated and item.record.code and (views := item.brightest())):
        return False
    points = o3d.core.Tensor.from_numpy(placed(item, views[0]).points[::10].astype(np.float32))
    distances = built_in(item.record.code).raycaster.compute_distance(points, nthreads=1).numpy()
    return bool(len(distances)) and float(np.quantile(distances, 0.9)) < _SAME_SURFACE
