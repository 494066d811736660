"""What a fit says about the table's drive, the print and each camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from minimarket.calibration.board import COLUMNS, Board
from minimarket.calibration.solve import PoorCalibration


@dataclass(frozen=True)
class Turning:
    ratio: float
    """Degrees turned anticlockwise for each degree asked."""
    unevenness: float
    """The largest miss, in degrees, that the ratio does not explain."""
    span: float
    """Degrees from the first stop to the last, as asked."""


def measure_turning(asked: Sequence[float], angles: Mapping[int, float]) -> Turning:
    """`asked` is in degrees, by stop. The shortest move tells how many whole turns lie in each of the others."""
    stops = sorted(angles)
    commanded = np.array([asked[stop] - asked[stops[0]] for stop in stops])
    turned = np.degrees([angles[stop] - angles[stops[0]] for stop in stops])
    gaps, moves = np.diff(commanded), np.diff(turned)
    expected = gaps * ((moves[gaps.argmin()] + 180) % 360 - 180) / gaps.min()
    turned[1:] = np.cumsum(moves + 360 * np.round((expected - moves) / 360))
    line = np.polyfit(commanded, turned, 1)
    return Turning(float(line[0]), float(np.abs(turned - np.polyval(line, commanded)).max()), float(commanded[-1]))


def check_motor(turning: Turning, pulses_per_turn: float, reverse: bool) -> None:
    # A stop may lie half a pulse to either side of its angle.
    allowed = 0.3 + 360 / pulses_per_turn
    size, faults = abs(turning.ratio), []
    if turning.unevenness > allowed * max(1, size):
        raise PoorCalibration(
            f"the table turns unevenly, by up to {turning.unevenness:.1f}°. Tape the board down and tighten the "
            "coupling. If the motor skips, raise its current or lower the table's `acceleration`."
        )
    if turning.ratio < 0:
        faults.append(f"the table turns clockwise. Set the table's `reverse: {str(not reverse).lower()}`.")
    if abs(size - 1) * turning.span > allowed:
        faults.append(
            f"the table turns {360 * size:.1f}° when asked for 360°. Its `pulses_per_turn` should be about "
            f"{pulses_per_turn / size:.0f}: the motor's steps, times its microsteps, times the gear ratio."
        )
    if faults:
        raise PoorCalibration("\n  and ".join(faults))


def check_hand(turning: Turning, tolerance: float) -> None:
    if turning.ratio < 0:
        raise PoorCalibration("the table was turned clockwise. Turn it anticlockwise, as seen from above.")
    if (miss := max(turning.unevenness, abs(turning.ratio - 1) * turning.span / 2)) > tolerance:
        raise PoorCalibration(f"the table missed an angle by {miss:.0f}°. Mark the degrees on its rim, and try again.")


def check_cameras(
    errors: Mapping[str, float], ratios: Mapping[str, float], ranges: Mapping[str, float], board: Board, limit: float
) -> None:
    """`ratios` has each camera's `depth_ratio`, and `ranges` its distance. Lengths are metres."""
    offsets = {name: (ratio - 1) * ranges[name] for name, ratio in ratios.items()}
    measured = np.array([offset for offset in offsets.values() if np.isfinite(offset)])
    if len(measured) and abs(np.median(measured)) > limit and (measured * np.median(measured) > 0).all():
        scale = np.nanmedian(list(ratios.values()))
        raise PoorCalibration(
            f"by depth, the board's squares measure {1000 * board.square * scale:.1f} mm and not "
            f"{1000 * board.square:.1f} mm, so it was printed at the wrong size. Print it at 100%, or measure its "
            f"{COLUMNS} squares and pass a {COLUMNS}th of that as --square. If the print is right, the depth is "
            "wrong: run the tare calibration in RealSense Viewer."
        )
    faults = []
    for name, offset in offsets.items():
        if np.isnan(offset):
            faults.append(
                f'camera "{name}" has no depth on the board. Move it further away, or switch its projector on.'
            )
        elif errors[name] > limit / 2:
            faults.append(
                f'camera "{name}" is off by {1000 * errors[name]:.1f} mm. Tighten its mount, and check that the board '
                "is flat and cannot slide."
            )
        elif abs(offset) > limit:
            faults.append(
                f'camera "{name}" reads depth {1000 * offset:+.1f} mm from where the board is. '
                "Run its on-chip and tare calibrations in RealSense Viewer."
            )
    if faults:
        raise PoorCalibration("\n  and ".join(faults))
