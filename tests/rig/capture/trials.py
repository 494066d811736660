"""Short captures with seeded faults and kills. Each run is a process, and the world reports every frame it made."""

import functools
import multiprocessing
import os
import random
import resource
import signal
import threading
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from minimarket.core.camera import spin
from minimarket.core.errors import MinimarketError
from minimarket.core.files import checksum
from minimarket.core.pcd import encode_pcd
from minimarket.dataset.check import check
from minimarket.dataset.item import open_item
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.capture.cutting import Cutter
from minimarket.rig.sim.faults import Fault, Faults
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET, catalogue
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, small_config

CAMERA_FAULTS = ("drop", "stale", "lag", "blank", "glare", "unplug")
TABLE_FAULTS = ("timeout", "reset", "stall")
ACCIDENTS = ("slip", "fall", "knock")
STOPS = ("SIGKILL", "SIGKILL", "SIGKILL", "SIGINT", "SIGTERM", "full disk")
MOST_RUNS = 6


@dataclass
class Outcome:
    wrong: list = field(default_factory=list)
    happened: Counter = field(default_factory=Counter)
    worst_degrees: float = 0.0


@dataclass
class Scenery:
    """What outlasts a run."""

    item: str
    place: np.ndarray
    poses: dict
    calibrated: dict


def trial(seed, dataset):
    """Run the capture again and again, as an operator would, until it ends well; then audit it."""
    draw, outcome, frames = random.Random(seed), Outcome(), {}
    config = small_config(
        cameras=draw.randint(1, 3), steps=draw.randint(5, 8), levels=draw.choice([(0.4, 1), (0.3, 0.6, 1)])
    )
    poses = World(config).poses
    scenery = Scenery(draw.choice([PAPER_TARGET, *(p.code for p in catalogue(7))]), np.eye(4), poses, poses)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for run in range(MOST_RUNS):
        inbox, outbox = context.Pipe(duplex=False)
        troubles = _troubles(draw, config, calm=run >= 3, stop=run == 0 or draw.random() < 0.3)
        process = context.Process(target=_run, args=(config, scenery, troubles, 100 * seed + run, dataset, outbox))
        process.start()
        outbox.close()
        ending = _listen(inbox, frames, scenery, outcome)
        process.join()
        if ending is None and process.exitcode != -signal.SIGKILL:
            outcome.wrong.append(f"run {run} crashed")
        if ending == "done" or "already captured" in str(ending):
            _audit(config, dataset, frames, scenery.item, outcome)
            return outcome
        if "calibrate" in str(ending):
            scenery.calibrated = scenery.poses
        if draw.random() < 0.5:
            outcome.happened["table turned between runs"] += 1
            scenery.place = spin(draw.uniform(0, 360)) @ scenery.place
        if draw.random() < 0.15 and not ((dataset / CODE).exists() and open_item(dataset / CODE).record.complete):
            outcome.happened["item replaced between runs"] += 1
            scenery.item = PAPER_DISTRACTOR if scenery.item == PAPER_TARGET else PAPER_TARGET
    outcome.wrong.append(f"unfinished after {MOST_RUNS} runs: {ending}")
    return outcome


def _troubles(draw, config, calm, stop):
    if calm:
        return []
    steps, shots = config.plan.steps, (config.plan.steps + 1) * len(config.plan.levels)
    troubles = [
        (draw.choice(config.cameras).name, draw.randrange(shots), draw.choice(CAMERA_FAULTS))
        for _ in range(draw.randint(0, 3))
    ]
    for chance, device, calls, kinds in (
        (0.4, "table", steps, TABLE_FAULTS),
        (0.2, "light", shots, TABLE_FAULTS),
        (0.25, "table", steps, ACCIDENTS),
        (stop, "light", shots, STOPS),
    ):
        if draw.random() < chance:
            troubles.append((device, draw.randrange(calls // 3 if kinds is STOPS else 0, calls), draw.choice(kinds)))
    return troubles


def _listen(inbox, frames, scenery, outcome):
    ending = None
    while True:
        try:
            kind, *content = inbox.recv()
        except (EOFError, OSError):
            return ending
        if kind == "frame":
            frames[content[0]] = content[1]
        elif kind == "room":
            scenery.place, scenery.poses = content
        elif kind == "happened":
            outcome.happened[content[0]] += 1
        else:
            ending, level = content
            if level:
                outcome.wrong.append(f"the light was left on after {ending}")


def _audit(config, dataset, frames, item_code, outcome):
    item = open_item(dataset / CODE)
    plan, wrong = config.plan, outcome.wrong
    wanted = {(c.name, step, level) for c in config.cameras for step in range(plan.steps) for level in plan.levels}
    if Counter((view.camera, view.step, view.level) for view in item.views) != Counter(wanted):
        wrong.append("views are lost or doubled")
    wrong += map(str, check(dataset).findings)
    standing = None
    for view in item.views:
        sight = frames[view.checksum]
        if (sight.item, sight.camera, sight.level) != (item_code, view.camera, view.level):
            wrong.append(f"{view.file} shows {sight.item} from {sight.camera} at level {sight.level}")
        on_table = np.array(view.pose) @ np.linalg.inv(sight.pose) @ sight.place
        standing = on_table if standing is None else standing
        error = np.linalg.inv(standing) @ on_table
        degrees = np.degrees(np.arccos(np.clip((np.trace(error[:3, :3]) - 1) / 2, -1, 1)))
        outcome.worst_degrees = max(outcome.worst_degrees, degrees)
        if degrees > 1 or np.linalg.norm(error[:3, 3]) > 0.001:
            wrong.append(f"{view.file} is filed {degrees:.1f}° and {1000 * np.linalg.norm(error[:3, 3]):.1f} mm off")


class _Witness(World):
    """Reports, under the checksum that its view would have, what each frame really showed."""

    def render(self, sight):
        snapshot = super().render(sight)
        self.tell(
            "frame",
            checksum(encode_pcd(self.cutters[sight.camera].cut(snapshot).cloud)),
            replace(sight, item=self.code),
        )
        return snapshot

    def sight(self, *given):
        sight = super().sight(*given)
        self.tell("room", sight.place, self.poses)
        return sight


def _run(config, scenery, troubles, seed, dataset, outbox):
    lock, draw = threading.Lock(), random.Random(seed)

    def tell(*message):
        with lock:
            outbox.send(message)

    calibration = World(config, poses=scenery.calibrated).calibration()
    calibration = replace(calibration, made=checksum(np.array(list(scenery.calibrated.values())).tobytes()))
    world = _Witness(config, built_in(scenery.item), seed, scenery.poses)
    world.item_pose, world.code, world.tell = scenery.place, scenery.item, tell
    world.cutters = {
        name: Cutter(camera, calibration.volume, world.optics[name]) for name, camera in calibration.cameras.items()
    }

    faults = []
    for device, call, kind in troubles:
        faults.append(Fault(device, call, lambda _, kind=kind: tell("happened", kind)))
        own = kind in CAMERA_FAULTS + TABLE_FAULTS
        lasts = draw.choice((1, 3, 60)) if kind == "unplug" else 1
        faults.append(Fault(device, call, kind if own else functools.partial(_befall, kind, draw), lasts))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        rig = simulated_rig(world, faults=Faults(faults))
        record_item(CODE, dataset, rig, calibration, listen=lambda event: tell("happened", type(event).__name__))
        ending = "done"
    except (MinimarketError, KeyboardInterrupt, SystemExit) as stop:
        ending = repr(stop)
    tell("ended", ending, world.level)


def _befall(kind, draw, world):
    if kind == "slip":
        slip = spin(draw.choice((0, draw.uniform(8, 40))))
        slip[0, 3] = draw.uniform(0.004, 0.015)
        world.item_pose = slip @ world.item_pose
    elif kind == "fall":
        _, depth, height = world.item.size
        world.item_pose = np.array([[1, 0, 0, 0], [0, 0, 1, -height / 2], [0, -1, 0, depth / 2], [0, 0, 0, 1.0]])
    elif kind == "knock":
        name, pan = draw.choice(list(world.poses)), spin(draw.uniform(1, 3))[[1, 2, 0, 3]][:, [1, 2, 0, 3]]
        world.poses = world.poses | {name: world.poses[name] @ pan}
    elif kind == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    elif kind == "SIGKILL":  # A moment later, so that it can land in the middle of a write.
        threading.Timer(draw.uniform(0, 0.02), os.kill, (os.getpid(), signal.SIGKILL)).start()
    else:
        os.kill(os.getpid(), getattr(signal, kind))
