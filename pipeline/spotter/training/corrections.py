"""Learn from corrected scenes: each labelled copy is one more view, and every other object in them is no item."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from minimarket.core.errors import Progress
from minimarket.core.files import PathLike, checksum
from minimarket.core.frame import Frame
from minimarket.dataset.view_frames import ViewFrame
from minimarket.pipeline.evaluate import read_labelled, score_result, summarise
from minimarket.pipeline.metrics import FEWEST_POINTS
from minimarket.pipeline.segment import scene_paths
from minimarket.pipeline.spotter.catalogue import Manifest
from minimarket.pipeline.spotter.detector import Spotter
from minimarket.pipeline.spotter.embed import extract
from minimarket.pipeline.spotter.gallery import versioned, write_gallery
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.surface import Surface
from minimarket.pipeline.spotter.training.reconstruct import from_one_view
from minimarket.pipeline.spotter.training.templates import build_gallery
from minimarket.pipeline.tensors import write_tensors

_TEMPLATES_A_VIEW = 4
_MOST_VIEWS = 40
"""Of one item. The latest are kept."""
_LABELLED_SHARE = 0.2
"""A proposal with this much of it on a label may be part of an item, and so is not taken as a negative."""


def read_corrected(scenes: PathLike | None) -> list[Path]:
    """The scenes' paths, once each has been found to be a labelled frame."""
    paths = [] if scenes is None else scene_paths(scenes)
    for path in paths:
        read_labelled(path)
    return paths


def learn_corrections(
    folder: Path, manifest: Manifest, paths: Sequence[Path], progress: Progress
) -> tuple[Manifest, dict[str, Any] | None]:
    """What the run learnt from scenes before is replaced, so a label that is mended or deleted is unlearnt."""
    if not paths:
        return manifest, None
    before = Spotter(folder, folder, replace(manifest, target=None))
    catalogue, backbone = before.recogniser.catalogue, before.recogniser.backbone
    views: dict[str, list[Surface]] = defaultdict(list)
    negatives, scored, prints = [], [], []
    for done, scene in enumerate(map(read_labelled, paths), 1):
        frame = scene.data
        assert isinstance(frame, Frame) and scene.labels is not None
        truth = scene.labels.reshape(frame.depth.shape)
        prints.append(checksum(frame.color.tobytes() + truth.tobytes() + repr((scene.items, scene.ignore)).encode()))
        scored.append(score_result(before.label(scene), before.names))
        known = {label: key for label, key in scene.items.items() if key in before.names and label not in scene.ignore}
        for label, key in known.items():
            if np.count_nonzero(frame.depth[truth == label]) > FEWEST_POINTS:
                views[key] += filter(None, [from_one_view(_view_of(Region.of(frame, truth == label)))])
        # A labelled product that the run does not know yet may be learnt later, so it is no negative.
        labelled = np.isin(truth, [*scene.items, *scene.ignore])
        for region in before.propose(frame)[0]:
            if labelled[region.box][region.inside > 0].mean() < _LABELLED_SHARE:
                negatives.append(extract(region, backbone, catalogue.config.crop_patches).summary)
        progress("Learning from the scenes", done, 2 * len(paths))

    entries = []
    for entry in manifest.items:
        name = None
        if surfaces := views[entry.code][-_MOST_VIEWS:]:
            name, count = versioned("gallery", entry.code, prints), _TEMPLATES_A_VIEW * len(surfaces)
            how = backbone, catalogue.projection, catalogue.config.crop_patches, (zlib.crc32(entry.code.encode()),)
            write_gallery(folder / name, build_gallery(surfaces, None, count, *how))
        entries.append(replace(entry, corrections=name))
    manifest = replace(manifest, items=entries, negatives=versioned("negatives", prints) if negatives else None)
    if manifest.negatives:
        embeddings = catalogue.projection.embedding(np.array(negatives)).astype(np.float16)
        write_tensors(folder / manifest.negatives, {"embeddings": embeddings})

    after, rescored = Spotter(folder, folder, replace(manifest, target=None)), []
    for done, scene in enumerate(map(read_labelled, paths), len(paths) + 1):
        rescored.append(score_result(after.label(scene), after.names))
        progress("Learning from the scenes", done, 2 * len(paths))
    counts = {"before": summarise(scored).instances, "after": summarise(rescored).instances}
    return manifest, {
        when: {"copies": own.copies, "found": own.found, "wrong": own.wrong} for when, own in counts.items() if own
    }


def _view_of(region: Region) -> ViewFrame:
    color, depth = region.frame.color[region.box], region.frame.depth[region.box] * region.measured
    return ViewFrame(Frame(color, depth, region.camera), region.inside > 0, None)
