"""The tiny lab in which the manual's examples run. They are written at full size, and shrunk on their way in.

It has `rig.yaml`, the dataset `groceries`, the labelled `scenes/table` and `scenes/shelf`, and the spotter `runs/shop`.
The rig's devices are simulated twins. `init` and `camera` see one of the RealSense SDK's software cameras.
"""

import inspect
import sys
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from pathlib import Path
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

import numpy as np
import yaml

import minimarket
from minimarket.console.serving import Console
from minimarket.core.settings import read_yaml
from minimarket.demo.spotter import _QUICK as BRIEF_SPOTTER
from minimarket.pipeline.benchmark import running, worker
from minimarket.pipeline.benchmark.plan import BENCHMARKS
from minimarket.pipeline.points.recipe import laid_over
from minimarket.rig.devices import Optics, Snapshot
from minimarket.rig.drivers import camera_bus
from minimarket.rig.drivers.usb import arduino_ports
from minimarket.rig.emulated.cameras import EmulatedBus, EmulatedCamera
from minimarket.rig.emulated.mechanics import Mechanics
from minimarket.rig.sim.products import catalogue

NAMES = ("Biscuit spread", "Chocolate spread", "Cereal")
PLACEMENT = {"elevation": 35, "distance": 0.55, "aim": 0.08}
RIG = {
    "plan": {"steps": 5, "levels": [0.5, 1.0]},
    "cameras": [{"name": "a", "driver": "sim", "depth": "424x240", "color": "848x480", "placement": PLACEMENT}],
    "table": {"driver": "sim"},
    "light": {"driver": "sim"},
}
REDUCED = read_yaml(BENCHMARKS / "reduced.size.yaml")
BRIEF_POINTS = {"epochs": 1, "batch_size": 4, "samples": {"points": 128, "per_epoch": 4, "validation": 4}}


def furnish(folder):
    (folder / "rig.yaml").write_text(yaml.safe_dump(RIG))
    codes = [product.code for product in catalogue(len(NAMES))]
    for code, name in zip(codes, NAMES, strict=True):
        minimarket.capture(code, folder / "groceries", folder / "rig.yaml", name=name)
    for kind in ("table", "shelf"):
        minimarket.write_scene(folder / "scenes" / kind, minimarket.make_scene(codes, kind=kind))
    minimarket.train(folder / "groceries", folder / "runs/shop")


@contextmanager
def shrunk(scratch, backbone):
    """While this lasts, long work is short, and nothing reaches the computer's own devices or its network."""
    (scratch / "rigs").mkdir()
    (scratch / "rigs/paper.yaml").write_text(yaml.safe_dump(RIG))
    size = laid_over(REDUCED, {"recipe": laid_over(REDUCED["recipe"], BRIEF_POINTS), "test_samples": 4})
    (scratch / "size.yaml").write_text(yaml.safe_dump(size))
    changes = {
        "benchmark": lambda _: {"size": scratch / "size.yaml", "networks": "pointnet2", "epochs": 1, "workers": 1},
        "capture": lambda given: {"steps": given["steps"] and min(given["steps"], 2)},
        "chunk": lambda given: {"points": min(given["points"], 128), "workers": 1},
        "compose": lambda _: {"samples": 10, "workers": 1},
        "export_scenes": lambda _: {"scenes": 2, "size": 128},
        "follow": lambda _: {"frames": 2},
        "import_data": lambda _: {"workers": 1},
        "make_scene": lambda _: {"size": (160, 120)},
        "open_console": lambda _: {"host": "127.0.0.1", "port": 0, "scanner": None},
        "run_demo": lambda _: {"quick": True},
        "train": lambda given: _brief(given, backbone),
    }
    with ExitStack() as stack:
        for name, change in changes.items():
            function = getattr(minimarket, name)
            stack.enter_context(_replaced(function, _with_arguments(function, change)))
        stack.enter_context(_replaced(minimarket.init_rig, _then_twins(minimarket.init_rig)))
        stack.enter_context(patch("minimarket.rig.config.files", lambda _: scratch))
        stack.enter_context(patch.object(running, "supervise", worker.work))  # A process would import torch again.
        stack.enter_context(patch.object(Console, "wait", _visit))
        yield


@contextmanager
def plugged_in(frame):
    """One software camera that shows `frame` once somebody looks for it, and no Arduino."""
    optics = Optics(frame.camera, frame.camera, np.eye(4), 0.001)
    snapshot = Snapshot(np.rint(1000 * frame.depth).astype(np.uint16), frame.color, optics)
    with ExitStack() as stack:

        @cache
        def bus():
            return stack.enter_context(EmulatedBus([EmulatedCamera("001", optics, lambda *_: snapshot, Mechanics())]))

        stack.enter_context(_replaced(camera_bus, bus))
        stack.enter_context(_replaced(arduino_ports, list))
        yield


def _brief(given, backbone):
    recipe, data = given["recipe"] or {}, Path(given["data"])
    recipe = read_yaml(Path(recipe)) if isinstance(recipe, str | Path) else recipe
    cut_up = data.is_file() or any(data.glob("*.h5"))
    model = given["model"] or recipe.get("model") or ("pointnet2" if cut_up else "spotter")
    if model == "spotter":
        return {"recipe": recipe | BRIEF_SPOTTER, "backbone": backbone, "epochs": None}
    return {"recipe": laid_over(recipe, REDUCED["networks"].get(model, {}), BRIEF_POINTS), "epochs": None}


def _with_arguments(function, change):
    @wraps(function)
    def call(*arguments, **options):
        bound = inspect.signature(function).bind(*arguments, **options)
        bound.apply_defaults()
        return function(**bound.arguments | change(bound.arguments))

    return call


def _then_twins(init_rig):
    """`init` writes a full-size rig that runs in real time, so the lab's own file takes its place afterwards."""

    def call(out="rig.yaml", *arguments, **options):
        Path(out).unlink(missing_ok=True)
        found = init_rig(out, *arguments, **options)
        Path(out).write_text(yaml.safe_dump(RIG))
        return found

    return call


def _visit(console):
    with build_opener(ProxyHandler({})).open(console.url, timeout=60) as page:
        assert b"minimarket" in page.read()


@contextmanager
def _replaced(function, replacement):
    """In every module that has imported it by name, before or meanwhile."""

    def swap(old, new):
        for name, module in list(sys.modules.items()):
            if name.startswith("minimarket.") and vars(module).get(function.__name__) is old:
                setattr(module, function.__name__, new)

    swap(function, replacement)
    try:
        yield
    finally:
        swap(replacement, function)
