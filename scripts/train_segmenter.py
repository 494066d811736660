"""Train the segmenter that the package ships, on built-in and made-up products alone.

python scripts/train_segmenter.py OUT.safetensors [--minutes 5] [--resume WEIGHTS] [--seed 0]

Worker processes synthesise scenes into a replay pool while a GPU trains, on a schedule by the clock. It
leaves OUT.onnx too, which goes into pipeline/spotter/assets as segmenter.onnx.
"""

import argparse
import itertools
import queue
import threading
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from minimarket.core.imaging import resized
from minimarket.core.machine import cores
from minimarket.core.processes import in_processes
from minimarket.models.spotter.segmenter import Segmenter
from minimarket.pipeline.spotter.training.segmenter import (
    SegmenterTrainer,
    load_segmenter,
    save_segmenter,
    write_weights,
)
from minimarket.pipeline.spotter.training.segmenter_data import SCENE_SIDE, ReplayPool, Sample, training_sample
from minimarket.pipeline.synth import distractors, textures
from minimarket.pipeline.synth.mesh_scenes import mesh_scene
from minimarket.pipeline.synth.meshes import Mesh, joined
from minimarket.pipeline.synth.scenes import Props, staged
from minimarket.pipeline.synth.shapes import made_up_mesh
from minimarket.rig.sim.groceries import build
from minimarket.rig.sim.products import catalogue

SCENES_PER_JOB = 24
MADE_UP_PER_JOB = 70
BUILT_IN_PER_JOB = 4
BUILT_IN_ITEMS = 1000
HELD_OUT_ITEMS = 40
"""The first built-in items, which the tests and the benchmark use, are not trained on."""
CUTOUTS_EVERY = 8
"""One job in so many pastes cut-outs, as tuning does, instead of rendering meshes."""
REPORT_SECONDS = 20

stock_photos, products = cache(textures.stock_photos), cache(catalogue)


def built_in_mesh(rng: np.random.Generator) -> Mesh:
    item = build(products(BUILT_IN_ITEMS)[rng.integers(HELD_OUT_ITEMS, BUILT_IN_ITEMS)])
    mesh = Mesh(item.vertices, item.faces, item.normals, item.uv, item.tint, item.texture)
    return joined([mesh], resized(item.texture, 320, 320)).grounded()


def synthesise(seed: int, job: int) -> list[Sample]:
    """A few scenes, of products and surfaces that no other job has."""
    cv2.setNumThreads(1)
    rng, photos = np.random.default_rng([seed, job]), stock_photos()
    surfaces = [textures.surface(rng, photos) for _ in range(SCENES_PER_JOB)]
    if job % CUTOUTS_EVERY == CUTOUTS_EVERY - 1:
        props = Props(photos, surfaces, (), [distractors.made_up(rng, photos) for _ in range(MADE_UP_PER_JOB // 2)])
        return [training_sample(*staged(rng, (), props, SCENE_SIDE)) for _ in range(SCENES_PER_JOB)]
    prints = [textures.packaging(rng, photos, side, side) for side in rng.integers(96, 200, MADE_UP_PER_JOB // 2)]
    meshes = [made_up_mesh(rng, texture) for texture in (*prints, *prints, *surfaces[:4])]
    meshes += [built_in_mesh(rng) for _ in range(BUILT_IN_PER_JOB)]
    props = Props(photos, surfaces, (), ())
    return [training_sample(*mesh_scene(rng, meshes, props, SCENE_SIDE)) for _ in range(SCENES_PER_JOB)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--resume", type=Path, help="weights to go on from; give another --seed too")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, default=1, help="a factor on the learning rates")
    parser.add_argument("--batch", type=int, default=48)
    parser.add_argument("--pool", type=int, default=60_000, help="scenes kept on the device, at 0.54 MB each")
    parser.add_argument("--workers", type=int, default=max(cores() - 1, 2))
    options = parser.parse_args()
    end = time.monotonic() + 60 * options.minutes

    jobs = [(options.seed, job) for job in range(int(options.minutes * 600 * options.workers) + 100)]
    made = in_processes(synthesise, jobs, options.workers, ahead=3 * options.workers)
    first = next(made)  # This forks the workers, before there are threads or a CUDA context.
    arrivals: queue.Queue[list[Sample]] = queue.Queue()

    def receive() -> None:
        for samples in itertools.takewhile(lambda _: time.monotonic() < end, made):
            arrivals.put(samples)

    (receiver := threading.Thread(target=receive, daemon=True)).start()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    network = load_segmenter(options.resume) if options.resume else Segmenter()
    pool = ReplayPool(options.pool, first, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    trainer = SegmenterTrainer(network, pool, options.batch, options.rate)

    def save() -> None:
        notes = {"steps": trainer.steps, "scenes": pool.added, "loss": round(trainer.loss.item(), 4)}
        print(f"{end - time.monotonic():4.0f} s left", notes, flush=True)
        if not np.isfinite(notes["loss"]):
            raise SystemExit("The training diverged. Resume it with a lower --rate.")
        write_weights(options.out, network, notes)

    start, saved = time.monotonic(), -np.inf
    while (now := time.monotonic()) < end:
        for _ in range(arrivals.qsize()):
            pool.add(arrivals.get())
        trainer.step((now - start) / (end - start))
        if now > saved + REPORT_SECONDS:
            save()
            saved = now
    save()
    save_segmenter(options.out.with_suffix(".onnx"), network)
    receiver.join()


if __name__ == "__main__":
    main()
