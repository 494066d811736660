"""The settings of recognition. A run stores them, so that it answers as it did when it was made."""

from minimarket.core.settings import Settings


class SpotterConfig(Settings):
    crop_patches: tuple[int, int] = (10, 8)
    """Rows and columns of backbone patches in an instance's crop."""
    max_proposals: int = 60
    """The cap on a frame's work. Those of the highest objectness are kept."""
    min_objectness: float = 0.8
    min_pixels: int = 400
    max_size_ratio: float = 2.2
    """A proposal that is so much wider than an item is more than a few copies of it."""
    candidates: int = 4
    """The most items whose pose is estimated for a proposal."""
    min_lead: float = -0.1
    """The least that a candidate's cosine may be, less that of the nearest made-up products."""
    margin: float = 0.07
    """Items within this cosine of the nearest are candidates too."""
    look_alike: float = 0.68
    """Two items whose templates are on average so near each other's are look-alikes."""
    look_alike_margin: float = 0.25
    size_weight: float = 0.15
    """Taken off a template's cosine for each unit of log ratio between its size and the proposal's."""
    min_fit: float = 0.07
    """A pose that fits worse than this, from 0 to 1, is not worth verifying."""
    tolerance: float = 0.008
    """Metres that a camera's depth may lie off the surface, at a distance of one metre."""
    min_chance: float = 0.04
    """A candidate with less after its pixels are compared is not worth a pass of the backbone."""
    rounds: int = 3
    """How often a proposal may be recognised and parted, so the most touching copies that one can give."""
    min_visible: float = 0.3
    """With less of an item in view, such as a cap, what shows is too often shared with other products."""
    min_score: float = 0.75
    """The lowest at which 97% of the detections in our real frames are right."""
