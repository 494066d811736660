"""The runs and scenes that spotter is measured on. Whatever the work folder already holds is reused."""

import itertools
import re
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import minimarket
from benchmarks.point_scenes import capture_meshes
from minimarket.core.cloud import Cloud
from minimarket.core.code import with_check_digit
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import Scene, find_scenes
from minimarket.pipeline.spotter.catalogue import MANIFEST
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET, catalogue

CODES = [product.code for product in catalogue(160)]
KNOWN, LEFT_OUT, LEFT_OUT_FOR_FITTING = CODES[:80], CODES[80:120], CODES[120:]
OTHER_FLAVOURS = [with_check_digit(f"{code[:10]}5{code[11]}") for code in KNOWN[2:]]
"""Of the known packs. Half of the families keep their colours, and change only a word and a small picture."""
OTHER_SIZES = [with_check_digit(f"{code[:11]}{size}") for code, size in zip(KNOWN[2:], itertools.cycle("3478"))]
"""The known packs with every side 15% or 22% longer, or 12% or 18% shorter."""
SIMULATED_STEPS = 12
BARE_VIEWS = 160
MESHES = {"ycb": "meshes", "hope": "hope/meshes"}
FRAMES = {"ycb": ("scenes", "scenes-none"), "hope": ("hope/scenes",)}


@dataclass(frozen=True)
class Lab:
    data: Path
    work: Path

    def dataset(self, name: str) -> Path:
        folder = self.work / name
        if name in MESHES:
            capture_meshes(self.data / MESHES[name], folder)
        elif name == "sim":
            for code in KNOWN:
                if not (folder / code).exists():
                    minimarket.capture(code, folder, "sim", steps=SIMULATED_STEPS)
        elif not folder.exists():
            _strip(self.dataset(name.removesuffix("-bare")), folder)
        return folder

    def spotter(self, name: str, seed: int = 0):
        run = self.work / (f"run-{name}-{seed}" if seed else f"run-{name}")
        if not (run / MANIFEST).is_file():
            dataset, start = self.dataset(name), time.monotonic()
            items = minimarket.train(dataset, run, seed=seed).record.items
            print(f"Trained {len(items)} items ({name}, seed {seed}) in {time.monotonic() - start:.0f} s")
        return minimarket.load_run(run)

    def frames(self, name: str) -> list[Scene]:
        return [
            _read(path) for path in find_scenes(self.data / folder for folder in FRAMES[name.removesuffix("-bare")])
        ]

    def simulated(self, codes: list[str], kind: str, first_seed: int, count: int) -> list[Scene]:
        scenes = []
        for seed in range(first_seed, first_seed + count):
            if not (folder := self.work / "scenes" / f"{kind}-{seed}").exists():
                minimarket.write_scene(folder, minimarket.make_scene(codes, seed, kind))
            scenes.append(minimarket.read_scene(folder))
        return scenes


_read = cache(minimarket.read_scene)


def source_of(scene: str) -> str:
    """Who recorded it. Frames of one source are not independent, so they are left out together."""
    return re.match("[a-z0-9]+", scene)[0]


def are_twins(a: str, b: str) -> bool:
    """Whether two built-in items are one design in two flavours or sizes."""
    return a != b and ({a, b} == {PAPER_TARGET, PAPER_DISTRACTOR} or (a[:2] == "29" and a[:10] == b[:10]))


def moved_at_random(cloud: Cloud, rng: np.random.Generator) -> Cloud:
    return Cloud((Rotation.random(rng=rng).apply(cloud.points) + rng.normal(size=3)).astype(np.float32), cloud.colors)


def scrambled(scene: Scene, rng: np.random.Generator) -> Scene:
    """Only the points with depth, shuffled and rigidly moved."""
    order = rng.permutation(np.flatnonzero(scene.cloud.measured()))
    return replace(scene, data=moved_at_random(scene.cloud.select(order), rng), labels=scene.labels[order], poses={})


def _strip(dataset: Path, bare: Path) -> None:
    """Move the views at random, and put them in folders with nothing else."""
    rng = np.random.default_rng(1)
    for item in minimarket.open_dataset(dataset):
        for number, index in enumerate(rng.permutation(len(item.views))[:BARE_VIEWS]):
            write_pcd(bare / item.key / f"{number}.pcd", moved_at_random(item.read(item.views[index]), rng))
