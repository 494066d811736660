"""A line of the table, and how a command becomes one."""

import ast
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.table import floors
from benchmarks.table.floors import Floor, Machine, files_in, python
from benchmarks.table.inputs import Inputs
from benchmarks.table.meter import seconds
from minimarket import exchange, models, pipeline, rig
from minimarket.core.files import checksum

_PACKAGES = [Path(package.__file__).parent for package in (exchange, models, pipeline, rig)]


@dataclass(frozen=True)
class Line:
    feature: str
    size: str
    seconds: float
    peak: int
    floor: Floor
    function: float | None = None
    delays: float = 0
    """What real hardware would have added. It counts on both sides, as if no work were done while it moves."""
    peer: tuple[str, float] | None = None

    @property
    def ratio(self) -> float:
        return (self.seconds + self.delays) / (sum(self.floor.values()) + self.delays)


@dataclass(frozen=True)
class Command:
    """What it leaves in `Inputs.out` counts as written."""

    size: str
    words: Sequence[object]
    function: str = ""
    """The public name that it calls."""
    libraries: str = "numpy"
    looks_at: Sequence[Path] = ()
    reads: Sequence[Path] = ()
    hashes: Sequence[Path] = ()
    flops: "float | Command | None" = 0
    """None has torch count those of its matrix products, in a run of its own, and a command those of that one."""
    peer: tuple[str, str, object] | None = None
    """What to call it, its name in `peers`, and its input."""
    before: Callable[[], object] = lambda: None
    finds_faults: bool = False
    opens: Sequence[Path] = ()
    """Files of which it reads only parts, which the floor does not count."""


def time_command(feature: str, command: Command, inputs: Inputs, machine: Machine) -> Line:
    libraries = f"typer {command.libraries}".strip()
    flops = _counted(command.flops or command, inputs) if isinstance(command.flops, Command | None) else command.flops
    start = floors.start(libraries)
    runs = floors.repeated(lambda: _compiled_run(command, inputs), lambda run: run["seconds"])
    best = min(runs, key=lambda run: run["seconds"])
    floor = start | machine.look(command.looks_at) | machine.read(command.reads)
    floor |= machine.hash(command.hashes) | machine.multiply(flops) | machine.write(files_in(inputs.out))
    peer = None
    if command.peer:
        shutil.rmtree(inputs.out, ignore_errors=True)
        title, *words = command.peer
        floors.warm(command.reads)
        peer = title, seconds(lambda: python("-m", "benchmarks.table.peers", *words, inputs.out))
    shutil.rmtree(inputs.out, ignore_errors=True)
    times = best.get("function"), best.get("delays", 0)
    return Line(feature, command.size, best["seconds"], best["peak"], floor, *times, peer)


def _counted(command: Command, inputs: Inputs) -> int:
    note = inputs.folder / f".flops-{checksum(repr(command.words).encode())[:16]}"
    if not note.exists():
        note.write_text(str(_run(command, inputs, "count")["flops"]))
    return int(note.read_text())


def _compiled_run(command: Command, inputs: Inputs) -> dict:
    """numba compiles a kernel once for each installation, so a run in which it did is taken again."""

    def kernels() -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for folder in _PACKAGES for file in folder.rglob("*.nbi")}

    before, run = kernels(), _run(command, inputs, "time")
    return run if kernels() == before else _run(command, inputs, "time")


def _run(command: Command, inputs: Inputs, mode: str) -> dict:
    shutil.rmtree(inputs.out, ignore_errors=True)
    command.before()
    floors.warm(command.reads or command.opens)
    (file := inputs.folder / ".report").unlink(missing_ok=True)
    words = "-m", "benchmarks.table.probe", file, command.function, command.libraries, mode, *command.words
    taken = seconds(lambda: python(*words, check=not command.finds_faults))
    report = ast.literal_eval(file.read_text())
    if command.function and "function" not in report:
        raise RuntimeError(f"`{command.words[0]}` did not come back from minimarket.{command.function}")
    return report | {"seconds": taken}
