"""Try each newly studied item on augmented renderings, and find out which others it is confused with."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import replace

from minimarket.core.errors import Progress
from minimarket.pipeline.spotter.catalogue import Catalogue, Entry, Manifest
from minimarket.pipeline.spotter.gallery import Gallery, read_gallery
from minimarket.pipeline.spotter.recognise import Recogniser
from minimarket.pipeline.spotter.runtime import open_backbone
from minimarket.pipeline.spotter.score import alone
from minimarket.pipeline.spotter.training.augment import augmented
from minimarket.pipeline.spotter.training.templates import from_ahead, from_all_round, shoot
from minimarket.pipeline.synth.seeded import make

_TRIALS = 12


def validated(folder: Path, manifest: Manifest, keys: Sequence[str], progress: Progress) -> Manifest:
    if not keys:
        return manifest
    recogniser = Recogniser(Catalogue.read(folder, manifest), open_backbone(folder))
    entries = {entry.code: entry for entry in manifest.items}
    for done, key in enumerate(keys, 1):
        entries[key] = _tried(entries[key], read_gallery(folder / entries[key].gallery)[2](), recogniser)
        progress("Telling the items apart", done, len(keys))
    return replace(manifest, items=list(entries.values()))


def scores_of(manifest: Manifest) -> dict[str, Any]:
    known = {entry.code for entry in manifest.items}
    confusions = [
        {"item": entry.code, "taken_for": other, "share": share}
        for entry in manifest.items
        for other, share in entry.taken_for.items()
        if other in known
    ]
    scores: dict[str, Any] = {"confusions": sorted(confusions, key=lambda pair: pair["share"], reverse=True)}  # type: ignore[arg-type, return-value]
    if tried := [entry.named_rightly for entry in manifest.items if entry.named_rightly is not None]:
        scores["named_rightly"] = fmean(tried)
    if unverified := [entry.code for entry in manifest.items if not any(entry.effort)]:
        scores["unverified"] = unverified
    return scores


def _tried(entry: Entry, gallery: Gallery, recogniser: Recogniser) -> Entry:
    config = recogniser.catalogue.config

    def scores(rng: np.random.Generator, index: int) -> tuple[float, set[str]]:
        """Its own score, and the other items that fit so well that it is not reported."""
        number = 0 if gallery.shape else index % len(gallery.surfaces)
        rotation = from_all_round(rng, index, 3 * _TRIALS // 2) if gallery.shape else from_ahead(rng)
        if not (shot := shoot(gallery.surfaces[number], rotation, config.crop_patches)):
            return 0, set()
        region = augmented(rng, shot.region)
        labels = np.zeros(region.frame.depth.shape, np.int16)
        labels[region.box] = region.inside
        candidates = recogniser.recognise(region, labels).candidates
        own = max((one.score for one in candidates if one.key == entry.code), default=0)
        return own, {one.key for one in candidates if one.key != entry.code and own < config.min_score <= alone(one)}

    trials = make(scores, _TRIALS, (0,))
    rivals = Counter(key for _, others in trials for key in sorted(others))
    return replace(
        entry,
        named_rightly=round(fmean(own >= config.min_score for own, _ in trials), 3),
        taken_for={key: round(count / _TRIALS, 3) for key, count in rivals.items()},
    )
