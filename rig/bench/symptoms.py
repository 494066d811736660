"""What pictures tell about the cameras, the light and the table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from minimarket.rig.devices import Snapshot

Snapshots = Mapping[str, Snapshot]


@dataclass(frozen=True)
class Finding:
    part: str
    verdict: Literal["ok", "note", "fault"]
    text: str
    """For a fault, the cause and the remedy."""


def judge_camera(name: str, snapshot: Snapshot, missed: int, tries: int, remark: str) -> Finding:
    """`snapshot` is taken at the brightest level."""
    color, measured = _middle(snapshot.color), np.mean(_middle(snapshot.depth) > 0)
    clipped = np.mean(color.min(axis=-1) >= 250)
    faults = []
    if missed > tries / 5:
        faults.append(
            f"dropped {missed} of {tries} frames. Use a shorter cable or a powered hub, "
            "move it to another USB controller, or lower its `fps`."
        )
    if measured < 0.05:
        faults.append("has almost no depth. Uncover it, aim it at the table, and keep 0.45 m (D415) or 0.2 m away.")
    if clipped > 0.05:
        faults.append(f"is overexposed: {clipped:.0%} of the middle is full white. Lower its `gain` or `exposure`.")
    if np.percentile(color[::4, ::4], 99) < 50:
        faults.append("sees a dark picture. Uncover it, check the lamps, or raise its `gain` or `exposure`.")
    if faults:
        return Finding(f'camera "{name}"', "fault", " Also, it ".join(faults))
    return Finding(f'camera "{name}"', "ok", f"{remark}depth on {measured:.0%} of the middle of its picture")


def judge_light(by_level: Mapping[float, Snapshots]) -> Iterator[Finding]:
    """`by_level` starts with the light off, and rises."""
    names = list(by_level[0])
    brightness = np.array([[_middle(seen[name].color).mean() for name in names] for seen in by_level.values()])
    typical, rise = np.median(brightness, axis=1), brightness[-1] - brightness[0]
    flat = [pair for pair, step in zip(pairwise(by_level), np.diff(typical), strict=True) if step < 1]
    if np.median(rise) < -3:
        yield Finding("light", "fault", "gets darker as the level rises. Invert the signal from pin D11.")
    elif rise.max() < 3:
        text = "does not change the picture. Check the LEDs' supply and the wire from pin D11, and dim the room."
        yield Finding("light", "fault", text)
    elif flat:
        text = f"looks the same at the levels {flat[0][0]:g} and {flat[0][1]:g}. Check that the LED driver can dim, "
        yield Finding("light", "fault", text + "dim the room, or spread the plan's `levels`.")
    else:
        steps = ", ".join(f"{value:.0f} at {level:g}" for level, value in zip(by_level, typical, strict=True))
        yield Finding("light", "ok", f"the picture's brightness is {steps}")
        for name in (name for name, change in zip(names, rise, strict=True) if change < 3):
            yield Finding(f'camera "{name}"', "fault", "does not see the light change. Aim it at the table.")


def judge_table(before: Snapshots, again: Snapshots, after: Snapshots) -> Finding:
    """`before` and `again` are at one angle, and so show how much the pictures change by themselves."""
    if any(_change(again[name], after[name]) > 0.001 + 3 * _change(before[name], again[name]) for name in before):
        return Finding("table", "ok", "turns")
    return Finding(
        "table",
        "fault",
        "does not turn, as far as the cameras can tell. If it is bare, put a box on it and try again. "
        "Otherwise check the motor's supply, the wires from pins D2, D5 and D8, and the coupling.",
    )


def _change(one: Snapshot, other: Snapshot) -> float:
    """The share of the picture that differs by more than noise."""
    small = [cv2.resize(_middle(shot.color), (160, 120), interpolation=cv2.INTER_AREA) for shot in (one, other)]
    return float(np.mean(cv2.absdiff(*small).max(axis=-1) > 20))


def _middle(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    return picture[height // 8 : -height // 8, width // 4 : -width // 4]
