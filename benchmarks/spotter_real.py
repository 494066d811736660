"""spotter on real frames, having learnt from simulated captures of scanned meshes.

python -m benchmarks.spotter_real MESHES SCENES WORK [--bare] [--partly-labelled SCENE]

MESHES has a `catalogue.csv` of code, name and mesh. Whatever WORK already holds is reused. With --bare, the views
are first moved at random and put in folders with nothing else.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import minimarket
from benchmarks.point_scenes import capture_meshes
from minimarket.core.cloud import Cloud
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import Scene, find_scenes
from minimarket.pipeline.evaluate import score_result, summarise

BARE_VIEWS = 160


def moved_at_random(cloud: Cloud, rng: np.random.Generator) -> Cloud:
    return Cloud((Rotation.random(rng=rng).apply(cloud.points) + rng.normal(size=3)).astype(np.float32), cloud.colors)


def scrambled(scene: Scene, rng: np.random.Generator) -> Scene:
    """Only the points with depth, shuffled and rigidly moved."""
    order = rng.permutation(np.flatnonzero(scene.cloud.measured()))
    return replace(scene, data=moved_at_random(scene.cloud.select(order), rng), labels=scene.labels[order])


def strip(dataset: Path, bare: Path, rng: np.random.Generator) -> None:
    for item in minimarket.open_dataset(dataset):
        for number, index in enumerate(rng.permutation(len(item.views))[:BARE_VIEWS]):
            write_pcd(bare / item.key / f"{number}.pcd", moved_at_random(item.read(item.views[index]), rng))


def trained(dataset: Path, run: Path, recipe: dict | None = None):
    start = time.monotonic()
    minimarket.train(dataset, run, recipe=recipe)
    wall, processor = (time.monotonic() - start) / 60, time.process_time() / 60
    print(f"Training, less whatever was done before: {wall:.1f} min; processor time so far {processor:.1f} min")
    return minimarket.load_run(run)


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("meshes", "scenes", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--bare", action="store_true")
    parser.add_argument("--partly-labelled", nargs="*", default=["ycbv-0049"], help="Not counted for false alarms.")
    given, rng = parser.parse_args(), np.random.default_rng(0)
    dataset = given.work / "dataset"
    capture_meshes(given.meshes, dataset)
    if given.bare:
        if not (given.work / "bare").exists():
            strip(dataset, given.work / "bare", np.random.default_rng(1))
        dataset = given.work / "bare"
    spotter = trained(dataset, given.work / f"spotter-{dataset.name}")

    frames = [minimarket.read_scene(path) for path in find_scenes([given.scenes])]
    for kind, scenes in (("Frames", frames), ("Shuffled, moved clouds", [scrambled(one, rng) for one in frames])):
        scores = [score_result(spotter.label(scene), spotter.names) for scene in scenes]
        whole, counted = summarise(scores), [score for score in scores if score.scene not in given.partly_labelled]
        alarms, absent = sum(len(score.false_alarms) for score in counted), sum(score.absent for score in counted)
        print(
            f"{kind}: IoU {whole.iou:.3f}, precision {whole.precision:.3f}, recall {whole.recall:.3f}, "
            f"found {round(whole.found * whole.present)} of {whole.present}, false alarms {alarms} of {absent}"
        )


if __name__ == "__main__":
    main()
