"""The segmenter alone: how many labelled copies it proposes a mask for, and how quickly.

python -m benchmarks.proposals [SCENES ...] [--weights FILE] [--threads 1]

Simulated tables and shelves of built-in items that it was not trained on are always scored. Copies count if more than
300 of their pixels have depth, and IoU is over pixels with depth. Times are medians, with pre- and post-processing.
"""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

import minimarket
from minimarket.core.machine import cores
from minimarket.core.scene import Scene, find_scenes
from minimarket.pipeline.metrics import FEWEST_POINTS, Overlaps
from minimarket.pipeline.result import Result, make_things
from minimarket.pipeline.spotter.proposals import propose
from minimarket.pipeline.spotter.runtime import SHIPPED_SEGMENTER, Network, open_onnx
from minimarket.rig.sim.products import catalogue

SIMULATED_SCENES = 20


def best_overlaps(scene: Scene, labels: np.ndarray) -> np.ndarray:
    """For each labelled copy that counts, its IoU with the proposal that fits it best."""
    if scene.labels is None:
        return np.empty(0)
    detections = make_things(scene.cloud, labels.ravel(), dict.fromkeys(range(1, labels.max() + 1), ("", 1.0)), {})
    overlaps = Overlaps(Result(scene, labels.ravel(), detections))
    return overlaps.iou[:-1, :-1].max(axis=1, initial=0)[overlaps.true_sizes[:-1] > FEWEST_POINTS]


def simulated(kind: str, count: int = SIMULATED_SCENES) -> list[Scene]:
    codes = [item.code for item in catalogue(30)]
    return [minimarket.make_scene(codes, seed, kind) for seed in range(count)]


def report(name: str, scenes: Iterable[Scene], segmenter: Network) -> None:
    overlaps, counts, times = [], [], []
    for scene in scenes:
        start = np.array([time.perf_counter(), time.process_time()])
        proposals = propose(scene.data, segmenter)
        times.append((time.perf_counter(), time.process_time()) - start)
        overlaps += best_overlaps(scene, proposals.labels).tolist()
        counts.append(len(proposals))
    recalls = [f"{np.mean(np.array(overlaps) >= least):.1%}" if overlaps else "–" for least in (0.5, 0.75)]
    wall, cpu = 1000 * np.median(times, axis=0)
    print(f"| {name} | {len(overlaps)} | {' | '.join(recalls)} | {np.mean(counts):.1f} | {wall:.0f} | {cpu:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="*")
    parser.add_argument("--weights", type=Path, default=SHIPPED_SEGMENTER)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if options.threads:
        cv2.setNumThreads(options.threads)
    segmenter = open_onnx(options.weights, options.threads or cores())
    print("| Scenes | Copies | IoU 0.5 | IoU 0.75 | Proposals a frame | ms | CPU ms |\n|" + " --- |" * 7)
    for folder in options.scenes:
        report(str(folder), map(minimarket.read_scene, find_scenes([folder])), segmenter)
    for kind in ("table", "shelf"):
        report(f"simulated {kind}", simulated(kind), segmenter)


if __name__ == "__main__":
    main()
