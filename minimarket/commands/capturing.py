"""`capture`, `batch` and `check`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimarket.commands.terminal import Json, Seed, example, print_json, progress_bars

if TYPE_CHECKING:
    from minimarket.rig.capture.events import Event
    from minimarket.rig.capture.shopping import ShoppingList, Wanted
    from minimarket.rig.scanner import SerialScanner

app = typer.Typer()

_RigFile = Annotated[str, typer.Option("--rig", metavar="RIG", help="A rig file, or the word sim.")]
_Steps = Annotated[int | None, typer.Option(help="Steps in one turn, instead of the rig file's.")]


@app.command(
    epilog=example(
        "capture 5410126116953 --dataset groceries --name 'Biscuit spread'",
        "capture 5410126116953 --dataset trial --rig sim --steps 8",
        "capture 5410126116953 --dataset groceries --pose 2",
    )
)
def capture(
    code: Annotated[str, typer.Argument(metavar="CODE", help="The digits under the item's barcode.")],
    dataset: Annotated[Path, typer.Option(metavar="DIR", help="The dataset that the item joins.")],
    rig: _RigFile = "rig.yaml",
    name: Annotated[str | None, typer.Option(help="What to call the item.")] = None,
    steps: _Steps = None,
    mesh: Annotated[Path | None, typer.Option(help="A textured mesh for a simulated rig to film.")] = None,
    pose: Annotated[int, typer.Option(help="From 2 on: add views of the item put down another way.")] = 1,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a finished item, or one --pose, once the new capture is whole.")
    ] = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Go on if the item shows another barcode.")] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Record one item's views. Run again, it resumes."""
    from minimarket.core.scanned import typed_code
    from minimarket.rig.capture import capturing

    try:
        with progress_bars() as progress:
            done = capturing.capture(
                typed_code(code, _codes_in(dataset)),
                dataset,
                rig,
                name=name,
                steps=steps,
                mesh=mesh,
                pose=pose,
                overwrite=overwrite,
                trust_code=trust_code,
                seed=seed,
                progress=progress,
                listen=_tell,
            )
    except KeyboardInterrupt:
        raise _stopped() from None
    item = done.item
    if json:
        print_json(
            {
                "code": item.key,
                "name": item.name,
                "folder": item.folder,
                "contact_sheet": done.contact_sheet,
                "verdict": done.verdict,
            }
        )
    else:
        print(f"{item.folder} ({item.name}): {done.verdict}\nContact sheet: {done.contact_sheet}")


@app.command(
    epilog=example(
        "batch shopping.csv --dataset groceries --scanner /dev/ttyACM1",
        "batch shopping.csv --dataset groceries --left",
    )
)
def batch(
    file: Annotated[Path, typer.Argument(metavar="LIST", help="A CSV file with the columns code, name and mesh.")],
    dataset: Annotated[Path, typer.Option(metavar="DIR", help="The dataset that the items join.")],
    rig: _RigFile = "rig.yaml",
    left: Annotated[bool, typer.Option("--left", help="Only show what is left.")] = False,
    scanner: Annotated[str | None, typer.Option(metavar="PORT", help="A serial scanner, not one that types.")] = None,
    baud: Annotated[int, typer.Option(min=1, help="The serial scanner's speed.")] = 9600,
    steps: _Steps = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Capture the items of a shopping list as you scan them. Run again, it does what is left."""
    from minimarket.rig.capture.shopping import read_shopping_list

    shopping, faults = read_shopping_list(file, _codes_in(dataset)), []
    if not left:
        for problem in shopping.problems:
            print(problem, file=sys.stderr)
        faults = _capture_list(shopping, dataset, rig, scanner, baud, steps, seed)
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
    shopping: "ShoppingList", dataset: Path, rig: str, port: str | None, baud: int, steps: int | None, seed: int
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
                seed=seed,
                progress=lambda *state: showing[0](*state),
                listen=_tell,
            ):
                done = attempt.captured
                print(f"{done.item.key} ({done.item.name}): {done.verdict}" if done else attempt.fault, file=sys.stderr)
                faults += [attempt.fault] if attempt.fault else []
        except KeyboardInterrupt:
            raise _stopped() from None
    return faults


def _next_scan(left: list["Wanted"], scanner: "SerialScanner | None") -> str | None:
    """What was scanned during a capture is dropped: it would start the next with the last item still on the table."""
    if scanner:
        scanner.forget()
    elif sys.stdin.isatty() and sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    names = ", ".join(wanted.name or wanted.code for wanted in left[:5]) + ", …" * (len(left) > 5)
    how = "scan it" if scanner else "scan it or type its name"
    print(f"{len(left):,} left: {names}\nPut an item on the table, then {how}. Ctrl-C ends.", file=sys.stderr)
    return scanner.read() if scanner else next((line for line in sys.stdin if line.strip()), None)


def _codes_in(dataset: Path) -> set[str]:
    return {folder.name for folder in dataset.iterdir()} if dataset.is_dir() else set()


def _tell(event: "Event") -> None:
    from minimarket.rig.capture.events import Saved

    if not isinstance(event, Saved):
        print(event, file=sys.stderr)


def _stopped() -> typer.Exit:
    print("Stopped, with the light off. Run the same command again to go on.", file=sys.stderr)
    return typer.Exit(130)


@app.command(epilog=example("check groceries"))
def check(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset, or one item's folder.")],
    json: Json = False,
) -> None:
    """Find missing, damaged and duplicate views, and one product under two codes."""
    from minimarket.rig.capture import checking

    with progress_bars() as progress:
        checked = checking.check(dataset, progress)
    if json:
        print_json(checked)
    else:
        for finding in checked.findings:
            print(finding)
    counted = f"{checked.views:,} views of {checked.items:,} item{'s' * (checked.items != 1)}"
    if checked.findings:
        sys.exit(f"{dataset}: {len(checked.findings):,} to repair among {counted}.")
    if not json:
        print(f"{dataset}: all {counted} are sound.")
