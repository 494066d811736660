"""An item that a proposal may be, with the evidence."""

from dataclasses import dataclass

from minimarket.pipeline.spotter.catalogue import Match
from minimarket.pipeline.spotter.region import Region
from minimarket.pipeline.spotter.verify import Comparison


@dataclass(frozen=True, eq=False)
class Candidate:
    region: Region
    match: Match
    measures: dict[str, float]
    surface: int = 0
    """Which of the gallery's surfaces was posed."""
    comparison: Comparison | None = None
    """None for an item of a format 1 run, which has no surface to pose."""
    score: float = 0.0

    @property
    def key(self) -> str:
        return self.match.key

    @property
    def is_whole(self) -> bool:
        """Whether its pose is that of the item's own frame."""
        return self.comparison is not None and self.match.gallery.shape is not None and self.surface == 0
