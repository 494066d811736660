"""Run one command as `minimarket` does, with a stopwatch round its public function.

python -m benchmarks.table.probe REPORT FUNCTION LIBRARIES time|count WORD...
"""

import inspect
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import minimarket
from benchmarks.table.meter import now, peak_bytes


def stopwatch(name: str, report: dict) -> None:
    """Commands import their function when they run, so they get this one."""
    function = getattr(minimarket, name)

    def timed(*arguments, **options):
        start = now()
        answer = function(*arguments, **options)
        answer = list(answer) if inspect.isgenerator(answer) else answer
        report["function"] = now() - start
        return answer

    setattr(sys.modules[function.__module__], function.__name__, timed)


def add_up_delays(report: dict) -> None:
    """The twins do not wait, but their clock knows how long the hardware would have."""
    from minimarket.rig.sim.twins import SimClock

    sleep = SimClock.sleep

    def counted(clock, seconds):
        report["delays"] = report.get("delays", 0) + seconds
        sleep(clock, seconds)

    SimClock.sleep = counted


def plug_in_cameras() -> None:
    from minimarket.rig.drivers.usb import CameraBus, Plugged

    CameraBus.__init__ = lambda bus: None
    CameraBus.plugged = lambda bus: [Plugged(str(number), "D435", "3.2", str(number // 2)) for number in range(8)]


def main(file: str, function: str, libraries: str, mode: str, *words: str) -> None:
    report: dict = {}
    for library in libraries.split():  # The command would import them too. This keeps them out of the function's time.
        import_module(library)
    if function:
        stopwatch(function, report)
    if "--rig" in words and words[0] != "console":
        add_up_delays(report)
    if function == "init_rig":
        plug_in_cameras()
    if words[0] == "console":
        import_module("minimarket.console.serving").Console.wait = lambda console: None
    sys.argv = ["minimarket", *words]
    with ExitStack() as stack:
        stack.callback(lambda: Path(file).write_text(repr(report | {"peak": peak_bytes()})))
        if mode == "count":
            from torch.utils.flop_counter import FlopCounterMode

            counter = stack.enter_context(FlopCounterMode(display=False))
            stack.callback(lambda: report.update(flops=counter.get_total_flops()))
        import_module("minimarket.cli").main()


if __name__ == "__main__":
    main(*sys.argv[1:])
