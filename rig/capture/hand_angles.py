"""Measuring where a hand-turned table really stood at each step, by registering each step's views to the next's."""

import numpy as np
from msgspec.structs import replace

from minimarket.core.camera import moved, spin
from minimarket.core.cloud import Cloud
from minimarket.dataset.item import Item
from minimarket.dataset.register import small_turn
from minimarket.dataset.schema import View, as_matrix


def with_measured_angles(item: Item, tolerance: float) -> list[View]:
    """The views with corrected poses, each with the error that is left. `tolerance` is how far a hand may miss.

    The turns between neighbouring steps, round the whole circle, are fitted together with the marks themselves as a
    prior. So an item that looks the same from all sides keeps the marks' angles, and their error.
    """
    steps = sorted({view.step for view in item.views if view.step is not None})
    # The first step defines the item's frame, so it is exact.
    information, pull = np.diag([1e6] + [3 / tolerance**2] * (len(steps) - 1)), np.zeros(len(steps))
    first = before = _seen(item, steps[0])
    for at in range(1, len(steps) + (len(steps) > 2)):
        here = at % len(steps)
        now = _seen(item, steps[here]) if here else first
        if measured := small_turn(now, before, 2 * tolerance):
            turn, error = measured
            link = np.zeros(len(steps))
            link[here], link[at - 1] = 1, -1
            information += np.outer(link, link) / error**2
            pull += link * turn / error**2
        before = now
    covariance = np.linalg.inv(information)
    turns, errors = covariance @ pull, np.sqrt(np.diag(covariance)).round(2).tolist()

    def corrected(view: View) -> View:
        at = steps.index(view.step or 0)
        return replace(view, pose=as_matrix(spin(turns[at]) @ np.array(view.pose)), angle_error=errors[at])

    return list(map(corrected, item.views))


def _seen(item: Item, step: int) -> list[Cloud]:
    clouds = [(item.read(view), np.array(view.pose)) for view in item.brightest() if view.step == step]
    return [Cloud(moved(cloud.points, pose), cloud.colors) for cloud, pose in clouds]
