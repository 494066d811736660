"""An item's views as the RGB-D frames that their cameras saw."""

from dataclasses import dataclass

import cv2
import numpy as np

from minimarket.core.camera import moved
from minimarket.core.errors import MinimarketError
from minimarket.core.estimate_camera import MIN_POINTS, find_viewpoint
from minimarket.core.frame import Frame
from minimarket.core.reproject import photograph, seen_through
from minimarket.dataset.item import Item
from minimarket.dataset.schema import View

_UNUSABLE = {"empty", "stale"}
_SPOILT = {"clipped", "overexposed", "underexposed"}
_LARGEST_GLARE = 0.03
"""The share of the item that a hole in its depth may cover. A larger hole is a handle's."""


@dataclass(frozen=True)
class ViewFrame:
    frame: Frame
    """It has depth on the item alone."""
    mask: np.ndarray
    """The item's pixels, with depth or without."""
    to_table: np.ndarray | None
    """4×4, from this camera's frame to the table's, if the view has a pose."""


def best_lit(item: Item) -> list[View]:
    """One view from each viewpoint, as far as that is known: the brightest that is not flagged."""
    viewpoints: dict[object, list[View]] = {}
    for view in item.views:
        if _UNUSABLE.isdisjoint(view.flags):
            viewpoints.setdefault(view.file if view.step is None else (view.camera, view.group), []).append(view)
    views = [max(group, key=lambda view: (not view.flags, view.level or 0)) for group in viewpoints.values()]
    # A clipped or badly exposed view is used only where most are, as they are for a white or a very long pack.
    sound = [view for view in views if _SPOILT.isdisjoint(view.flags)]
    return sound if 2 * len(sound) > len(views) else views


def view_frame(item: Item, view: View) -> ViewFrame | None:
    """None if the view shows too little."""
    cloud = item.read(view)
    if len(cloud) and cloud.colors is None:
        raise MinimarketError(
            f"{item.folder / view.file}: has no colour, and items are known by it. Export it with rgb."
        )
    if view.picture:
        to_camera = np.array(view.picture.from_view)
        depth = seen_through(moved(cloud.points, to_camera), None, view.picture.camera)[0].depth
        frame = Frame(item.color(view.picture), depth, view.picture.camera)
        mask = item.mask(view.picture) > 0
    elif len(cloud) >= MIN_POINTS:
        viewpoint = find_viewpoint(cloud.points, one_item=True)
        to_camera = np.linalg.inv(viewpoint.pose)
        frame = photograph(cloud, viewpoint)[0]
        mask = _without_small_holes(frame.depth > 0)
    else:
        return None
    to_table = None if view.pose is None else np.array(view.pose) @ np.linalg.inv(to_camera)
    return ViewFrame(frame, mask, to_table) if mask.any() else None


def _without_small_holes(mask: np.ndarray) -> np.ndarray:
    _, holes, stats, _ = cv2.connectedComponentsWithStats(np.pad(~mask, 1, constant_values=True).view(np.uint8))
    small = stats[:, cv2.CC_STAT_AREA] < _LARGEST_GLARE * np.count_nonzero(mask)
    small[holes[0, 0]] = False
    return mask | small[holes[1:-1, 1:-1].astype(np.intp)]
