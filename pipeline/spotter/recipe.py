"""How much `spotter` learns from. The defaults take up to half an hour on two cores, for 29 items."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from minimarket.core.files import PathLike
from minimarket.core.settings import Settings, read_yaml, validate

NAME = "spotter"
PARAMETERS = 22_056_576 + 729_936
"""The default backbone's, which are frozen, and the outliner's."""


class Recipe(Settings):
    model: Literal["spotter"] = "spotter"
    target: str | None = None
    """The one item to report. The others are still learnt, so that they are not taken for it."""
    backbone: str = "facebook/dinov2-small"
    backgrounds: str | None = None
    """A folder of pictures of the workplace."""
    views: Annotated[int, Field(ge=1, le=2000)] = 160
    """The most views of an item to use."""
    examples: Annotated[int, Field(ge=25, le=5000)] = 600
    """Close-ups of each item, a third of them of made-up things that resemble it."""
    strangers: Annotated[int, Field(ge=25, le=50_000)] = 2000
    """Close-ups of made-up products and of background."""
    scenes: Annotated[int, Field(ge=8, le=30_000)] = 3600
    """Composed scenes for the outliner, which take half a megabyte of memory each."""
    epochs: Annotated[int, Field(ge=1, le=1000)] = 6
    """Passes over those scenes."""


def read_recipe(changes: PathLike | Mapping[str, Any] | None, before: Mapping[str, Any], **options: Any) -> Recipe:
    """The settings of the run `before`, under a recipe's, under the options that were given."""
    source: object = "the recipe"
    if changes is not None and not isinstance(changes, Mapping):
        source, changes = changes, read_yaml(Path(changes))
    given = {name: value for name, value in options.items() if value is not None}
    return validate(Recipe, {**before, **(changes or {}), **given}, source)
