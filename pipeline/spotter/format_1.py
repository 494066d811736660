"""Migrate a format 1 run, which holds no surfaces: the embeddings of its close-ups become its galleries."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from minimarket.core.files import checksum
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter.catalogue import Entry, Manifest
from minimarket.pipeline.spotter.gallery import Gallery, Templates, versioned, write_gallery
from minimarket.pipeline.spotter.projection import PROJECTION, Projection, fit_summaries, read_projection
from minimarket.pipeline.tensors import read_tensors, write_tensors

FILES = ("examples-*", "print-*", "identity.onnx", "outliner.*", "checkpoint.safetensors")
CONFIG = {"crop_patches": (8, 6), "min_score": 0.4}
"""Its crops were smaller. Without verification few scores are high, so the usual least score would find little."""
_LOOK_ALIKE_EVERY = 3
"""The last of every so many of an item's close-ups shows a made-up look-alike."""


def is_format_1(folder: Path) -> bool:
    return any(folder.glob(FILES[0]))


def write_migrated(run: Run, manifest: Manifest, out: Path) -> Manifest:
    """Write the galleries into `out`, and a projection unless that has one. An item whose file is lost gets none."""
    items, others = {}, []
    for key in ("", *run.record.items):
        if (file := run.folder / f"examples-{checksum(key.encode())[:16]}.safetensors").is_file():
            arrays, notes = read_tensors(file)
            summaries = np.hstack([arrays["looks"], arrays["colors"]], dtype=np.float32)
            real = (np.arange(1, len(summaries) + 1) % _LOOK_ALIKE_EVERY > 0) & bool(key)
            others.append(summaries[~real])
            if key:
                items[key] = summaries[real], np.exp(arrays["sizes"][real, 2].astype(np.float32)), notes["source"]
    if not (out / PROJECTION).is_file():
        write_tensors(out / PROJECTION, vars(_projection([own for own, *_ in items.values()])))
    projection, entries, none = read_projection(out / PROJECTION), [], np.empty(0, np.float32)
    for key, name in run.record.items.items():
        entry = Entry(key, name, versioned("gallery", key, "format 1"), simulated=run.record.simulated)
        if key in items:
            summaries, sizes, source = items[key]
            write_gallery(
                out / entry.gallery, Gallery(Templates(projection.embedding(summaries), none, none, none, sizes))
            )
            entries.append(replace(entry, source=source))
        elif run.record.finished:  # In an unfinished run it was still to be added.
            entries.append(entry)
    distractors = versioned("distractors", "format 1")
    write_tensors(out / distractors, {"embeddings": projection.embedding(np.concatenate(others)).astype(np.float16)})
    return replace(manifest, items=entries, target=run.record.settings.get("target"), distractors=distractors)


def _projection(summaries: list[np.ndarray]) -> Projection:
    """Fitted on pairs of close-ups of one item."""
    pairs = np.concatenate([[own[:-1], own[1:]] for own in summaries], axis=1)
    return Projection(fit_summaries(pairs), *np.empty((2, 0), np.float32))
