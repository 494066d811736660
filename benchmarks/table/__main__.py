"""Time every feature on a small input and a large one, beside its floor, and print the table as Markdown.

The first run also makes the inputs, about 8 GB. Delete the folder to start afresh.
"""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.table.actions import SESSIONS, time_session
from benchmarks.table.commands import COMMANDS
from benchmarks.table.floors import Machine, measure_machine
from benchmarks.table.inputs import Inputs
from benchmarks.table.meter import BUSY
from benchmarks.table.timing import Line, time_command

FAR = 3
REASONS = yaml.safe_load(Path(__file__).with_name("reasons.yaml").read_text())
COLUMNS = "Feature", "Input", "Time", "In its function", "Peak memory", "Floor", "Mostly", "× floor", "Peer", "Why"


def lines(feature: str, large: bool, inputs: Inputs, machine: Machine) -> list[Line]:
    if feature in SESSIONS:
        return time_session(feature, inputs, large, machine)
    command = COMMANDS[feature](inputs, large)
    return [time_command(feature, command, inputs, machine)] if command else []


def reason(line: Line) -> str:
    """The name of the reason why a line is far from its floor."""
    if line.ratio <= FAR:
        return ""
    return next((name for name, why in REASONS.items() if line.feature in why["features"]), "unexplained")


def cells(line: Line) -> list[str]:
    parts = line.floor | {"hardware's delays": line.delays}
    return [
        line.feature,
        line.size,
        _duration(line.seconds) + f" + {_duration(line.delays)} of delays" * bool(line.delays),
        "" if line.function is None else _duration(line.function),
        f"{line.peak / 1e6:,.0f} MB",
        _duration(sum(parts.values())),
        max(parts, key=parts.__getitem__),
        f"{line.ratio:.1f}",
        f"{line.peer[0]}: {line.peer[1] / line.seconds:.1f}× as long" if line.peer else "",
        reason(line),
    ]


def _duration(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 0.1 else f"{seconds:.{1 if seconds >= 10 else 2}f} s"


def _print_row(row) -> None:
    print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    known = [*COMMANDS, *SESSIONS]
    parser = argparse.ArgumentParser("python -m benchmarks.table", description=__doc__, epilog="; ".join(known))
    parser.add_argument("words", nargs="*", help="time only the features whose names hold one of these")
    parser.add_argument("--size", choices=["small", "large"], help="time only this size")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "minimarket-table"), help="for inputs")
    parser.add_argument("--spotter", type=Path, help="a trained run, in place of one that has hardly learnt")
    parser.add_argument("--busy", action="store_true", help="count processor time, on a machine that has other work")
    options = parser.parse_args()
    if unknown := [word for word in options.words if not any(word in feature for feature in known)]:
        parser.error(f"no feature's name holds {unknown[0]!r}. --help lists them.")
    if options.busy:
        os.environ[BUSY] = "1"
    features = [feature for feature in known if any(word in feature for word in options.words or [""])]
    sizes = [options.size == "large"] if options.size else [False, True]
    inputs = Inputs(options.work.resolve(), options.spotter and options.spotter.resolve())
    print(machine := measure_machine(inputs.out), end="\n\n")
    _print_row(COLUMNS)
    _print_row(["---"] * len(COLUMNS))
    far, failed = [], False
    for feature, large in itertools.product(features, sizes):
        try:
            for line in lines(feature, large, inputs, machine):
                _print_row(cells(line))
                far += [line] * bool(reason(line))
        except RuntimeError as error:  # The other rows are still worth the wait.
            failed = True
            print(f"{feature} failed: {error}", file=sys.stderr)
    if far:
        print(f"\nOver {FAR} times the floor, the furthest first:\n")
    for name in dict.fromkeys(map(reason, sorted(far, key=lambda line: -line.ratio))):
        print(f"- **{name}**: {REASONS[name]['text'] if name in REASONS else 'profile these.'}")
    sys.exit(failed or "unexplained" in map(reason, far))


if __name__ == "__main__":
    main()
