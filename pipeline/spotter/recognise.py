"""Name proposals: embed, retrieve, estimate the pose, verify, and weigh the candidates against each other."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from minimarket.pipeline.spotter.align import align
from minimarket.pipeline.spotter.candidate import Candidate
from minimarket.pipeline.spotter.catalogue import Catalogue, Match
from minimarket.pipeline.spotter.embed import Features, extract
from minimarket.pipeline.spotter.pose import Observation, estimate_pose
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.spotter.score import odds, ranked
from minimarket.pipeline.spotter.verify import Comparison


@dataclass(frozen=True)
class Recognition:
    region: Region
    features: Features
    matches: list[Match]
    candidates: list[Candidate]
    """The items that it may be, the likeliest first."""

    @property
    def score(self) -> float:
        return self.candidates[0].score if self.candidates else 0.0


@dataclass(frozen=True)
class Recogniser:
    catalogue: Catalogue
    backbone: Network

    def recognise(self, region: Region, labels: np.ndarray) -> Recognition:
        """`labels` has all of the frame's proposals, some of which may be other pieces of this copy."""
        catalogue, config = self.catalogue, self.catalogue.config
        features = extract(region, self.backbone, config.crop_patches)
        matches = catalogue.retrieve(features.summary, region.size if region.measured.any() else None)
        candidates = [Candidate(region, match, match.measures) for match in matches if not match.gallery.surfaces]
        if posable := [match for match in matches if match.gallery.surfaces]:
            seen = Observation(region, features, catalogue.projection.descriptors(features.tokens), config.tolerance)
            candidates += filter(None, (self._verified(seen, match, labels) for match in posable))
        return Recognition(region, features, matches, ranked(candidates))

    def _verified(self, seen: Observation, match: Match, labels: np.ndarray) -> Candidate | None:
        config = self.catalogue.config
        estimate = estimate_pose(seen, match.gallery, match.similarities)
        if not estimate.fit >= config.min_fit:
            return None
        posed = align(seen.region, labels, match.gallery.surfaces[estimate.number], estimate.pose, seen.tolerance)
        if not posed.shows_enough:
            return None
        comparison = Comparison(posed, seen)
        measures = match.measures | comparison.pixel_measures()
        measures["one_view"] = float(estimate.number > 0 or match.gallery.shape is None)
        # One that is hopeless as it stands is kept all the same, since it may show how to part the proposal.
        hopeful = expit(odds("before_tokens", measures)) >= config.min_chance
        measures["tokens"] = comparison.token_similarity(self.backbone, self.catalogue.projection) if hopeful else 0.0
        return Candidate(seen.region, match, measures, estimate.number, comparison)
