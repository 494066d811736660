"""From an item's views to its surfaces: one whole one where they have poses, and else one for each view."""

from dataclasses import replace

import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.dataset.item import Item
from minimarket.dataset.view_frames import ViewFrame, best_lit, view_frame
from minimarket.pipeline.spotter.gallery import Shape
from minimarket.pipeline.spotter.surface import Surface
from minimarket.pipeline.spotter.training.reconstruct import from_one_view, fuse
from minimarket.pipeline.spotter.training.resting_poses import register
from minimarket.pipeline.spotter.training.shape import shape_of
from minimarket.pipeline.synth.seeded import make

_FEWEST_TO_FUSE = 3
_TABLE = np.array([0, 0, 1.0, 0])


def item_surfaces(item: Item, most_views: int, seed: tuple[int, ...]) -> tuple[list[Surface], Shape | None]:
    """The first surface is whole if there is a shape, and then in the frame of the first resting pose that fuses."""
    usable, whole = best_lit(item), None
    fused: list[ViewFrame] = []
    loose: list[ViewFrame] = []
    floors = [_TABLE]
    for stance in item.stances:
        own = [view for view in usable if view.stance == stance]
        own = [own[index] for index in np.random.default_rng(seed).permutation(len(own))[:most_views]]
        views = list(filter(None, make(lambda _, index, own=own: view_frame(item, own[index]), len(own), seed)))  # type: ignore[misc]
        posed = [view for view in views if view.to_table is not None]
        surface = fuse(posed, [_TABLE]) if len(posed) >= _FEWEST_TO_FUSE else None
        if surface and whole is None:
            whole, fused = surface, posed
        elif surface and whole and (motion := register(surface, whole)) is not None:
            fused += [replace(view, to_table=motion @ view.to_table) for view in posed]
            floors.append(_TABLE @ np.linalg.inv(motion))
        else:
            loose += views
    if len(floors) > 1:
        whole = fuse(fused, floors) or whole
    surfaces = list(filter(None, [whole, *map(from_one_view, _equally_lit(loose))]))
    if not surfaces:
        raise MinimarketError(f"{item.folder}: no view shows enough of the item. Capture it again, or move it away.")
    return surfaces, shape_of(whole) if whole else None


def _equally_lit(views: list[ViewFrame]) -> list[ViewFrame]:
    """Where light levels are not recorded, bring the dim views up to the bright ones."""
    lights = np.array([np.percentile(view.frame.color[view.mask][::3].max(axis=1), 95) + 1 for view in views])
    gains = (np.percentile(lights, 85) / lights).clip(1, 2) if views else []
    return [
        replace(view, frame=replace(view.frame, color=(view.frame.color * gain).clip(0, 255).astype(np.uint8)))
        for view, gain in zip(views, gains, strict=True)
    ]
