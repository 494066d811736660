"""What is asked of a process that is already running: the console's actions, and spotter's `find`."""

import multiprocessing
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import minimarket
from benchmarks.table.commands import item_count, records, scene, view_count
from benchmarks.table.floors import Floor, Machine, backbone_flops, files_in, warm
from benchmarks.table.inputs import Inputs, made_up_code
from benchmarks.table.meter import forget_peak, peak_bytes, seconds
from benchmarks.table.probe import add_up_delays
from benchmarks.table.timing import Line
from minimarket.dataset.item import open_item
from minimarket.dataset.schema import RECORD
from minimarket.rig.sim.products import PAPER_TARGET
from tests.minimarket.console.helpers import Client

SCREEN = {"a screen's refresh": 1 / 60}
"""No page can show an answer sooner."""


def _action(feature: str, size: str, work: Callable[[], object], floor: Floor, repeats: int = 1) -> Line:
    forget_peak()
    return Line(feature, size, seconds(work, repeats), peak_bytes(), floor)


def _console(stack: ExitStack, dataset: Path, rig: object = "sim", **places) -> Client:
    client = Client(stack.enter_context(minimarket.open_console(dataset, rig, port=0, **places)))
    client.get("state")
    return client


def _dataset_page(inputs: Inputs, large: bool, machine: Machine) -> Iterator[Line]:
    (items, dataset), views = records(inputs, large), f"{view_count(large):,} views"
    jar, folder, code = open_item(dataset / PAPER_TARGET), f"folder={PAPER_TARGET}", made_up_code(2)
    look, record = SCREEN | machine.look(list(dataset.iterdir())), SCREEN | machine.read([jar.folder / RECORD])
    fused = SCREEN | machine.read([jar.folder / view.file for view in jar.brightest()[:48]])
    with ExitStack() as stack:
        client = _console(stack, dataset)
        warm(files_in(jar.folder))
        yield _action("console: list", items, partial(client.get, "dataset"), look, 3)
        yield _action("console: scan", items, partial(client.post, "capture/scan", text=code), look, 3)
        yield _action("console: thumbnail", views, partial(client.get, f"dataset/thumbnail?{folder}"), record)
        yield _action("console: open item", views, partial(client.get, f"dataset/item?{folder}"), record)
        yield _action("console: one view", views, partial(client.get, f"dataset/cloud?{folder}&view=9"), SCREEN, 3)
        yield _action("console: fused cloud", views, partial(client.get, f"dataset/cloud?{folder}"), fused, 2)
        remove, restore = (partial(client.post, f"dataset/{verb}") for verb in ("remove", "restore"))

        def last_ticket() -> str:
            return minimarket.removed_items(dataset)[0].ticket

        rounds = [
            (
                _action("console: remove", items, partial(remove, folder=code), look),
                _action(
                    "console: restore",
                    items,
                    partial(restore, ticket=last_ticket()),
                    look,
                ),
            )
            for _ in range(3)
        ]
        yield from (min(lines, key=lambda line: line.seconds) for lines in zip(*rounds, strict=True))


def _jobs(inputs: Inputs, large: bool, machine: Machine) -> Iterator[Line]:
    """The Rig page runs the same functions as the commands, so its jobs are timed on the small rig alone."""
    (_, dataset), code, clock = records(inputs, large), made_up_code(999), {}
    shutil.copytree(inputs.rig(2, 5), inputs.out)
    add_up_delays(clock)
    jobs = [("doctor", {}), ("calibrate", {"square": 35, "paper": "a4"})] * (not large)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, dataset / code, ignore_errors=True)
        client = _console(stack, dataset, inputs.out / "rig.yaml")
        minimarket.capture(code, inputs.out / "warm", inputs.out / "rig.yaml", steps=1)

        def finish(kind: str, body: dict) -> None:
            if kind == "capture":
                client.begin(**body)
            else:
                client.post(f"rig/{kind}", **body)
            if (job := client.job(kind))["state"] != "done":
                raise RuntimeError(job["error"])

        for kind, body in [("capture", {"code": code}), *jobs]:
            size = f"30 views, beside {item_count(large)} items" if kind == "capture" else "2 cameras"
            clock.clear()
            line = _action(f"console: {kind}", size, partial(finish, kind, body), SCREEN)
            yield Line(**vars(line) | clock)


def _try_page(inputs: Inputs, large: bool, machine: Machine) -> Iterator[Line]:
    (size, frame), run, zoom = scene(inputs, large, "frame"), inputs.spotter(), 5 if large else 1
    read = SCREEN | machine.read(files_in(frame))
    with ExitStack() as stack:
        client = _console(stack, inputs.products(), runs=[run], scenes=[frame], labelled=inputs.out)
        warm(files_in(frame))
        opened = partial(client.post, "try/open", scene=str(frame))
        yield _action("console: open scene", size, partial(opened, run=""), read)
        tried = read | machine.multiply(backbone_flops())
        yield _action("console: try a run", size, partial(opened, run=str(run)), tried, 2)
        sheet = opened(run="")
        edit, label = partial(client.post, sheet=sheet["number"]), sheet["instances"][0]["label"]
        box = {"code": PAPER_TARGET, "start": (20 * zoom, 20 * zoom), "end": (120 * zoom, 160 * zoom)}
        stroke = {"stroke": [(200 * zoom, 200 * zoom), (260 * zoom, 220 * zoom)], "radius": 9, "erase": False}
        yield _action("console: paint", size, partial(edit, "try/paint", label=label, **stroke), SCREEN, 2)
        yield _action("console: box a thing", size, partial(edit, "try/add", **box), SCREEN)
        written = SCREEN | machine.write(files_in(frame))
        yield _action("console: save scene", size, partial(edit, "try/save", name="saved"), written)


def _find(inputs: Inputs, large: bool, machine: Machine) -> Iterator[Line]:
    size, path = scene(inputs, large, "frame")
    frame, spotter = minimarket.read_scene(path).data, minimarket.load_run(inputs.spotter())
    find = partial(spotter.find, frame.color, frame.depth, frame.camera)
    yield _action("spotter.find", size, find, machine.multiply(backbone_flops()), 3)


SESSIONS = {"console dataset": _dataset_page, "console jobs": _jobs, "console try": _try_page, "spotter.find": _find}


def time_session(name: str, inputs: Inputs, large: bool, machine: Machine) -> list[Line]:
    """In a new process, so that its memory and caches are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        lines = pool.submit(_all_lines, name, inputs, large, machine).result()
    shutil.rmtree(inputs.out, ignore_errors=True)
    return lines


def _all_lines(name: str, *arguments) -> list[Line]:
    return list(SESSIONS[name](*arguments))
