"""The paper's method on real frames: capture meshes, chunk, compose, train PointNet++, segment and evaluate.

python -m benchmarks.point_scenes MESHES SCENES WORK

MESHES has a `catalogue.csv` of code, name and mesh. Whatever WORK already holds, its `dataset` included, is reused.
"""

import csv
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean

import minimarket
from minimarket.core.scene import find_scenes
from minimarket.pipeline.evaluate import summarise
from minimarket.pipeline.points.recipe import RECIPES

TARGETS = 6
"""A run finds one item, so only those that the most scenes show are trained."""
STEPS, SAMPLES, EPOCHS = 20, 5000, 3


def capture_meshes(meshes: Path, dataset: Path) -> list[str]:
    """Capture what the dataset lacks of the catalogue, and return its codes."""
    with (meshes / "catalogue.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if not (dataset / row["code"]).exists():
            minimarket.capture(row["code"], dataset, "sim", name=row["name"], mesh=meshes / row["mesh"], steps=STEPS)
    return [row["code"] for row in rows]


def main(meshes: Path, scenes: Path, work: Path) -> None:
    dataset, chunks = work / "dataset", work / "chunks"
    codes = capture_meshes(meshes, dataset)
    minimarket.chunk(dataset, chunks, points=512, voxel=0.006)
    shown = Counter(code for path in find_scenes([scenes]) for code in set(minimarket.read_scene(path).items.values()))
    targets = sorted(shown.keys() & codes, key=lambda code: (-shown[code], code))[:TARGETS]

    scores, validation = [], []
    for code in targets:
        samples = minimarket.compose(
            chunks, work / f"{code}.h5", target=code, samples=SAMPLES, aliens=3, negatives=10, refresh=True
        )
        run = minimarket.train(
            samples.file, work / "runs" / code, recipe=RECIPES / "pointnet2-small.yaml", epochs=EPOCHS
        )
        minimarket.segment(run.folder, scenes, work / "results" / code, overwrite=True)
        evaluation = minimarket.evaluate(run.folder, scenes)
        scores += evaluation.scenes
        validation.append(run.metrics.scores["iou"])
        name = run.record.items[code]
        print(f"{name}: validation IoU {validation[-1]:.2f}, in {evaluation.present} frames {evaluation.iou:.2f}")
    total = summarise(scores)
    print(
        f"Validation IoU {fmean(validation):.2f}. Real frames, {total.present} sightings: IoU {total.iou:.2f}, "
        f"precision {total.precision:.2f}, recall {total.recall:.2f}, found {total.found:.0%}, "
        f"false alarms {total.false_alarms:.0%} of {total.absent}."
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
