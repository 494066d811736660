"""What a folder is: an item, a scene, a run or something else. Every command asks here."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from pathlib import Path

import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.files import own_name, visible_names
from minimarket.core.formats import CLOUD_SUFFIXES, read_scene_cloud

ITEM_RECORD = "item.json"
SCENE_RECORD = "scene.json"
RUN_RECORD = "run.json"
EXPORT_RECORD = "export.json"
PICTURES = "pictures"

_LARGEST_ITEM = 0.5
"""Metres along any axis. A cloud that spans more is a scene."""
_SCENE_WORDS = frozenset({"scene", "scenes", "inference"})
_FILLER_WORDS = frozenset(
    {"real", "test", "testing", "eval", "val", "sample", "samples", "data", "pcd", "ply", "labelled", "labeled"}
)
_CAPTURED_VIEW = re.compile(r"_s[0-9]{3}_l[0-9]+\.pcd$")
_RESULT = re.compile(rb'\{\s*"format": *[0-9]+,\s*"scene":')

Opener = Callable[[str], AbstractContextManager[Path]]
"""Gives a file of the folder under a real path, even if it is in an archive."""


class Kind(Enum):
    """Each value completes "it is"."""

    ITEM = "an item"
    VIEWS = "a folder of views"
    UNRECORDED = f"a capture that has lost its {ITEM_RECORD}"
    BROKEN_LINK = "a link that leads nowhere"
    SCENE = "a scene"
    SCENES = "a folder of scenes"
    RESULTS = "a folder of results"
    RUN = "a run"
    EXPORT = "an export"
    OTHER = "without views"


def kind_of(path: Path) -> Kind:
    if (path / ITEM_RECORD).is_file():
        return Kind.ITEM
    if not path.is_dir():
        return Kind.BROKEN_LINK if os.path.lexists(path) and not path.exists() else Kind.OTHER
    return classify(visible_names(path), [own_name(path)], lambda name: nullcontext(path / name))


def classify(names: Sequence[str], titles: Sequence[str], opened: Opener) -> Kind:
    """From the `names` in a folder. `titles` are its own name, and any others that may say that it holds scenes."""
    lowered = {name.lower() for name in names}
    clouds = [name for name in names if name.lower().endswith(CLOUD_SUFFIXES)]
    if ITEM_RECORD in names:
        return Kind.ITEM
    if SCENE_RECORD in lowered or ("depth.png" in lowered and not clouds):
        return Kind.SCENE
    if RUN_RECORD in names:
        return Kind.RUN
    if EXPORT_RECORD in names:
        return Kind.EXPORT
    if not clouds:
        return Kind.SCENES if any(map(_says_only_scenes, titles)) else Kind.OTHER
    if PICTURES in names and any(map(_CAPTURED_VIEW.search, clouds)):
        return Kind.UNRECORDED
    if _are_results(names, opened):
        return Kind.RESULTS
    if any(map(_says_only_scenes, titles)):
        return Kind.SCENES
    # `kitchen scenes` may be what it says, and `autumn scenes calendar` a product.
    hinted = any(_words(title) & _SCENE_WORDS for title in titles)
    return Kind.SCENES if hinted and _is_wider_than_an_item(clouds[0], opened) else Kind.VIEWS


def _words(title: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", title.casefold()))


def _says_only_scenes(title: str) -> bool:
    return bool((words := _words(title) - _FILLER_WORDS) and words <= _SCENE_WORDS)


def _are_results(names: Sequence[str], opened: Opener) -> bool:
    record = next((name for name in names if name.endswith(".json") and f"{name[:-5]}.pcd" in names), None)
    if record is None:
        return False
    with opened(record) as path:
        return bool(_RESULT.match(path.read_bytes()))


def _is_wider_than_an_item(cloud: str, opened: Opener) -> bool:
    try:
        with opened(cloud) as path:
            points = read_scene_cloud(path).spread()
    except MinimarketError:  # Taken for a view, it is reported. Taken for a scene, it would be passed over.
        return False
    return bool(len(points) and np.ptp(np.percentile(points, (1, 99), axis=0), axis=0).max() > _LARGEST_ITEM)
