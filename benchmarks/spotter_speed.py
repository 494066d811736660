"""spotter's time for a frame, files included, beside one plain float32 pass of its backbone over that frame.

python -m benchmarks.spotter_speed RUN SCENES

SCENES holds frames. Those of 640×480 give the time for a frame; the first of 1280×720, that for a million points.
"""

import sys
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

import minimarket
from benchmarks.spotter_real import moved_at_random
from minimarket.core.scene import find_scenes
from minimarket.pipeline.spotter.weights import read_backbone

PAPER = 1.062
"""Seconds for a million points, on an RTX 3090."""


def best(work, repeats: int = 3) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def main(run: Path, folder: Path) -> None:
    spotter, scenes = minimarket.load_run(run), {path: minimarket.read_scene(path) for path in find_scenes([folder])}
    small = [path for path, scene in scenes.items() if scene.cloud.grid == (480, 640)]
    large = next(path for path, scene in scenes.items() if scene.cloud.grid == (720, 1280))
    with tempfile.TemporaryDirectory() as out:
        on_disk = {path: best(lambda p=path: minimarket.segment(spotter, p, out, overwrite=True)) for path in scenes}
    frames = [scenes[path].data for path in small]
    in_memory = fmean(best(lambda f=frame: spotter.find(f.color, f.depth, f.camera)) for frame in frames)
    cloud, rng = scenes[large].cloud.without_holes(), np.random.default_rng(0)
    loose = replace(scenes[large], data=moved_at_random(cloud.select(rng.permutation(len(cloud))), rng), labels=None)
    unorganised = best(lambda: spotter.label(loose)) * 1e6 / len(cloud)

    backbone, picture = read_backbone(run / "backbone.safetensors")[0], torch.tensor(frames[0].color[None, :476, :630])
    with torch.inference_mode():
        plain = best(lambda: backbone(picture, torch.arange(34 * 45)))
    times = [on_disk[path] for path in small]
    print(f"One float32 pass of the backbone over 640×480: {plain:.3f} s")
    print(
        f"A 640×480 frame with its files: {fmean(times):.3f} s ({min(times):.3f} to {max(times):.3f}), "
        f"{plain / fmean(times):.1f} times as fast; in memory {in_memory:.3f} s, {plain / in_memory:.1f} times"
    )
    million = on_disk[large] * 1e6 / len(scenes[large].cloud)
    print(f"A million points, as a frame with its files: {million:.3f} s, {million / PAPER:.2f} of the paper's time")
    print(f"As a shuffled, moved cloud in memory: {unorganised:.3f} s, {unorganised / PAPER:.2f} of the paper's time")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
