"""`batch`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimarket.commands.capturing import Steps, codes_in, stopped, tell
from minimarket.commands.terminal import Json, MixSimulated, RigFile, Seed, example, print_json, progress_bars

if TYPE_CHECKING:
    from minimarket.rig.capture.shopping import ShoppingList, Wanted
    from minimarket.rig.scanner import SerialScanner

app = typer.Typer()


@app.command(
    epilog=example(
        "batch shopping.csv --dataset groceries --scanner /dev/ttyACM1",
        "batch shopping.csv --dataset groceries --left",
    )
)
def batch(
    file: Annotated[Path, typer.Argument(metavar="LIST", help="A CSV file with the columns code, name and mesh.")],
    dataset: Annotated[Path, typer.Option(metavar="DIR", help="The dataset that the items join.")],
    rig: RigFile = "rig.yaml",
    left: Annotated[bool, typer.Option("--left", help="Only show what is left.")] = False,
    scanner: Annotated[str | None, typer.Option(metavar="PORT", help="A serial scanner, not one that types.")] = None,
    baud: Annotated[int, typer.Option(min=1, help="The serial scanner's speed.")] = 9600,
    steps: Steps = None,
    mix_simulated: MixSimulated = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Capture the items of a shopping list as you scan them. Run again, it does what is left."""
    from minimarket.rig.capture.shopping import read_shopping_list

    shopping, faults = read_shopping_list(file, codes_in(dataset)), []
    if not left:
        for problem in shopping.problems:
            print(problem, file=sys.stderr)
        faults = _capture_list(shopping, dataset, rig, scanner, baud, steps, mix_simulated, seed)
    todo = shopping.left(dataset)
    if json:
        print_json({"items": len(shopping.items), "left": todo, "problems": shopping.problems, "faults": faults})
    else:
        print(f"{len(shopping.items) - len(todo):,} of {len(shopping.items):,} captured." + " Left:" * bool(todo))
        for wanted in todo:
            print(f"  {wanted.code:14} {wanted.name}".rstrip())
    if shopping.problems or (faults and todo):
        sys.exit("\n".join(shopping.problems if left else [f"{file}: some of its lines need attention: see above."]))


def _capture_list(
    shopping: "ShoppingList",
    dataset: Path,
    rig: str,
    port: str | None,
    baud: int,
    steps: int | None,
    mix_simulated: bool,
    seed: int,
) -> list[str]:
    from minimarket.rig.capture.batch import capture_list
    from minimarket.rig.config import read_rig
    from minimarket.rig.scanner import SerialScanner

    faults, unattended = [], read_rig(rig).simulated and not port
    with ExitStack() as stack:
        scanner = stack.enter_context(SerialScanner(port, baud)) if port else None
        bars = stack.enter_context(ExitStack())
        showing = [bars.enter_context(progress_bars())] if unattended else []

        def scan(left: list["Wanted"]) -> str | None:
            bars.close()  # They would draw over what is typed.
            given = _next_scan(left, scanner)
            showing[:] = [bars.enter_context(progress_bars())]
            return given

        try:
            for attempt in capture_list(
                shopping,
                dataset,
                rig,
                scan=None if unattended else scan,
                steps=steps,
                mix_simulated=mix_simulated,
                seed=seed,
                progress=lambda *state: showing[0](*state),
                listen=tell,
            ):
                done = attempt.captured
                print(f"{done.item.key} ({done.item.name}): {done.verdict}" if done else attempt.fault, file=sys.stderr)
                faults += [attempt.fault] if attempt.fault else []
        except KeyboardInterrupt:
            raise stopped() from None
    return faults


def _next_scan(left: list["Wanted"], scanner: "SerialScanner | None") -> str | None:
    """What was scanned during a capture is dropped: it would start the next with the last item still on the table."""
    from minimarket.rig.drivers.by_hand import forget_typing

    if scanner:
        scanner.forget()
    else:
        forget_typing()
    names = ", ".join(wanted.name or wanted.code for wanted in left[:5]) + ", …" * (len(left) > 5)
    how = "scan it" if scanner else "scan it or type its name"
    print(f"{len(left):,} left: {names}\nPut an item on the table, then {how}. Ctrl-C ends.", file=sys.stderr)
    return scanner.read() if scanner else next((line for line in sys.stdin if line.strip()), None)
