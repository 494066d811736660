"""What `spotter` learns from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from minimarket.core.files import PathLike
from minimarket.core.settings import Settings, read_yaml, validate

NAME = "spotter"
BACKBONE = "facebook/dinov2-small"
PARAMETERS = 22_056_576 + 2_909_564
"""The default backbone's and the segmenter's."""


class Recipe(Settings):
    model: Literal["spotter"] = "spotter"
    target: str | None = None
    """The one item to report. The others are still learnt, so that they are not taken for it."""
    backbone: str = BACKBONE
    backgrounds: str | None = None
    """A folder of pictures of the workplace."""
    views: Annotated[int, Field(ge=1, le=2000)] = 64
    """The most views of each of an item's resting poses to use."""
    examples: Annotated[int, Field(ge=25, le=5000)] = 240
    """Templates of each item."""
    strangers: Annotated[int, Field(ge=25, le=50_000)] = 2000
    """Made-up products on which the projection is fitted, for another backbone than the default."""
    scenes: Annotated[int, Field(ge=8, le=30_000)] | None = None
    """Composed scenes on which to tune the segmenter, which take half a megabyte of memory each."""
    epochs: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Passes over those scenes."""

    @property
    def tuning(self) -> tuple[int, int] | None:
        """Scenes and epochs, if anything asks for the shipped segmenter to be tuned."""
        return (self.scenes or 1000, self.epochs or 2) if self.scenes or self.epochs or self.backgrounds else None


def read_recipe(changes: PathLike | Mapping[str, Any] | None, before: Mapping[str, Any], **options: Any) -> Recipe:
    """The settings of the run `before`, under a recipe's, under the options that were given."""
    source: object = "the recipe"
    if changes is not None and not isinstance(changes, Mapping):
        source, changes = changes, read_yaml(Path(changes))
    given = {name: value for name, value in options.items() if value is not None}
    return validate(Recipe, {**before, **(changes or {}), **given}, source)
