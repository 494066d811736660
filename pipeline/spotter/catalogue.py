"""`spotter.json`, which says what a run knows, and the retrieval index over its galleries.

Training writes each item's gallery as a new file and then this one, so a run works as before until the update is whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from minimarket.core.errors import MinimarketError, NewerFormat
from minimarket.core.files import FORMAT, read_json
from minimarket.core.settings import validate
from minimarket.pipeline.spotter.config import SpotterConfig
from minimarket.pipeline.spotter.gallery import Gallery, read_gallery
from minimarket.pipeline.spotter.projection import PROJECTION, Projection, cosines, read_projection
from minimarket.pipeline.tensors import read_tensors

MANIFEST = "spotter.json"
LAYOUT = 2
"""Of a spotter run. A run with no manifest has layout 1."""
_NEAR_TEMPLATES = 32
"""The nearest one in so many templates count towards an item's lead, since a single near one may be chance."""
_PROBES = 20
_UNPACKED = 128
"""How many galleries are kept ready for rendering, at about 3 MB each."""


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    code: str
    name: str
    gallery: str
    """Its file in the run."""
    source: str = ""
    """A fingerprint of the views that it was made from."""
    dataset: str = ""
    """The name of the folder that those were in, and a hash of its path."""
    simulated: bool | None = None
    effort: tuple[int, int] = (0, 0)
    """How many views and templates were asked for. A format 1 item has none."""
    corrections: str | None = None
    """The gallery of its labelled copies in corrected scenes."""
    named_rightly: float | None = None
    taken_for: dict[str, float] = {}


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    layout: int = LAYOUT
    config: dict[str, Any] = {}
    target: str | None = None
    segmenter: str = ""
    tuning: str = ""
    """A fingerprint of what the segmenter was tuned on, if it was."""
    negatives: str | None = None
    """The file with embeddings of what corrected scenes show to be no item."""
    distractors: str | None = None
    """The file with embeddings of made-up products, by which an item with no surface is judged."""
    items: list[Entry] = []

    def files(self) -> set[str]:
        own = (name for entry in self.items for name in (entry.gallery, entry.corrections))
        return set(filter(None, (*own, self.segmenter, self.negatives, self.distractors)))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    manifest = read_json(path, Manifest)
    if manifest.layout > LAYOUT:
        raise NewerFormat(f"{path}: is of layout {manifest.layout}, and this one reads {LAYOUT}. Upgrade minimarket.")
    if odd := [name for name in manifest.files() if Path(name).name != name]:
        raise MinimarketError(f"{path}: names {odd[0]!r}, which is not in the run. Copy the whole run again.")
    return manifest


def read_embeddings(folder: Path, name: str | None) -> np.ndarray | None:
    return read_tensors(folder / name)[0]["embeddings"].astype(np.float32) if name else None


@dataclass(frozen=True)
class Known:
    """One gallery of an item, held in memory in its packed form."""

    key: str
    embeddings: np.ndarray
    sizes: np.ndarray
    unpack: Callable[[], Gallery]


@dataclass(frozen=True)
class Match:
    key: str
    gallery: Gallery
    similarities: np.ndarray
    """To each of its templates."""
    measures: dict[str, float]


class Catalogue:
    """Everything is read at once, so the files may be replaced while it is in use."""

    def __init__(
        self,
        names: dict[str, str],
        known: Sequence[Known],
        projection: Projection,
        config: SpotterConfig,
        negatives: np.ndarray | None = None,
        distractors: np.ndarray | None = None,
    ) -> None:
        self.names, self.projection, self.config = names, projection, config
        self._negatives, self._distractors = negatives, distractors
        self._keys = [one.key for one in known]
        self._embeddings = np.concatenate([one.embeddings for one in known])
        self._log_sizes = np.log(np.concatenate([one.sizes for one in known]))
        self.largest = float(np.exp(self._log_sizes.max()))
        """The root of the largest area that any item shows, in metres."""
        self._starts = np.cumsum([0, *(len(one.sizes) for one in known)])
        unpackers = [one.unpack for one in known]
        self._likeness = cache(self._likeness_to)
        self._gallery = lru_cache(_UNPACKED)(lambda number: unpackers[number]())

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> "Catalogue":
        for entry in manifest.items:
            if not (folder / entry.gallery).is_file():
                raise MinimarketError(
                    f"the run has lost its file of {entry.name} ({entry.code}). "
                    "Copy the whole run again, or train it again on data that has that item."
                )
        files = [(entry.code, name) for entry in manifest.items for name in (entry.gallery, entry.corrections) if name]
        return cls(
            {entry.code: entry.name for entry in manifest.items},
            [Known(key, *read_gallery(folder / name)) for key, name in files],
            read_projection(folder / PROJECTION),
            validate(SpotterConfig, manifest.config, folder / MANIFEST),
            read_embeddings(folder, manifest.negatives),
            read_embeddings(folder, manifest.distractors),
        )

    def similarity(self, summary: np.ndarray) -> float:
        """To the nearest template of any item."""
        return _nearest(self._embeddings, self.projection.embedding(summary), 1)

    def _likeness_to(self, number: int) -> np.ndarray:
        """For each gallery: the mean, over a few of this one's templates, of the cosine with its nearest template."""
        own = self._embeddings[self._starts[number] : self._starts[number + 1]]
        rows = (cosines(self._embeddings, one) for one in own[:: len(own) // _PROBES + 1])
        return np.mean([np.maximum.reduceat(row, self._starts[:-1]) for row in rows], axis=0)

    def retrieve(self, summary: np.ndarray, size: float | None) -> list[Match]:
        """The items that a proposal may be, the likeliest first. A size of None is not compared."""
        config, embedding = self.config, self.projection.embedding(summary)
        row = cosines(self._embeddings, embedding)
        if size is not None:
            row -= config.size_weight * np.abs(self._log_sizes - np.float32(np.log(size)))
        best = np.maximum.reduceat(row, self._starts[:-1])
        # An item that looks like the nearest one must be verified too, even if this view happens to favour that one.
        alike = self._likeness(int(best.argmax()))
        margins = np.where(alike >= config.look_alike, config.look_alike_margin, config.margin)
        within = np.flatnonzero(best >= best.max() - margins)
        matches: list[Match] = []
        # A dim or partial view is a little like everything, so made-up products are the yardstick.
        usual = _nearest(self.projection.distractors, embedding, 3)
        negative = _nearest(self._negatives, embedding, 1)
        for number in within[np.argsort(-best[within], kind="stable")][: config.candidates].tolist():
            gallery, own = self._gallery(number), row[self._starts[number] : self._starts[number + 1]]
            against = usual if gallery.surfaces else max(usual, _nearest(self._distractors, embedding, 3))
            measures = {
                "similarity": float(best[number]),
                "lead": float(np.sort(own)[-1 - len(own) // _NEAR_TEMPLATES :].mean()) - against,
                "nearer_negative": max(negative - float(best[number]), 0),
            }
            if measures["lead"] >= config.min_lead or (matches and alike[number] >= config.look_alike):
                matches.append(Match(self._keys[number], gallery, own, measures))
        return matches


def _nearest(known: np.ndarray | None, embedding: np.ndarray, count: int) -> float:
    """The mean cosine with the nearest few, or 0 if there are none."""
    return (
        float(np.partition(cosines(known, embedding), -count)[-count:].mean())
        if known is not None and len(known) >= count
        else 0.0
    )
