"""Point networks on real frames: one that learns the whole catalogue in scenes, then chunks and scenes side by side.

python -m benchmarks.point_scenes MESHES SCENES WORK [RUN...]

MESHES has a `catalogue.csv` of code, name and mesh. Each RUN, such as a spotter's of the same items, is scored too.
Whatever WORK already holds, its `dataset` included, is reused.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import yaml

import minimarket
from minimarket.core.scene import find_scenes
from minimarket.core.settings import read_yaml
from minimarket.pipeline.points.recipe import RECIPES, laid_over

RECIPE = "pointnet2-scenes"
STEPS = 20
TARGETS = 3
"""From chunks a run learns one item, so only those that the most scenes show are compared."""
BRIEFLY = {
    "epochs": 2,
    "batch_size": 16,
    "loss": {"dice": True},
    "samples": {"points": 512, "voxel": 0.007, "aliens": 3, "per_epoch": 4000, "validation": 100},
    "scene_samples": {"views": 40, "distractors": 200},
}
"""What both kinds of sample get: one network, one optimizer, and as many samples of about as many points."""


def capture_meshes(meshes: Path, dataset: Path) -> list[str]:
    """Capture what the dataset lacks of the catalogue, and return its codes."""
    with (meshes / "catalogue.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if not (dataset / row["code"]).exists():
            minimarket.capture(row["code"], dataset, "sim", name=row["name"], mesh=meshes / row["mesh"], steps=STEPS)
    return [row["code"] for row in rows]


def score_catalogue(runs: list[Path], scenes: Path) -> None:
    print("| Run | IoU | Precision | Recall | Copies found | Wrong detections |\n| --- |" + " --: |" * 5)
    for run in runs:
        scores = minimarket.evaluate(run, scenes)
        counts = scores.instances
        print(
            f"| {run.name} | {scores.iou:.2f} | {scores.precision:.2f} | {scores.recall:.2f} "
            f"| {counts.found} of {counts.copies} | {counts.wrong} of {counts.detections} |",
            flush=True,
        )


def compare_samples(work: Path, targets: list[str], scenes: Path, runs: list[Path]) -> None:
    recipe = laid_over(read_yaml(RECIPES / f"{RECIPE}.yaml"), BRIEFLY)
    own = {key: recipe.pop(key) for key in ("model", "network")}
    size = {"test_samples": 200, "recipe": recipe, "networks": {own["model"]: own}}
    (file := work / "brief.yaml").write_text(yaml.safe_dump(size))
    options = {"target": targets, "networks": own["model"], "size": file, "scenes": scenes, "compare": runs}
    print(minimarket.benchmark("samples", work / "dataset", work / "samples", **options).markdown.read_text())


def main(meshes: Path, scenes: Path, work: Path, *others: Path) -> None:
    codes = capture_meshes(meshes, work / "dataset")
    runs = [minimarket.train(work / "dataset", work / "catalogue", recipe=RECIPE).folder, *others]
    score_catalogue(runs, scenes)
    shown = Counter(code for path in find_scenes([scenes]) for code in set(minimarket.read_scene(path).items.values()))
    targets = sorted(shown.keys() & codes, key=lambda code: (-shown[code], code))[:TARGETS]
    compare_samples(work, targets, scenes, runs)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
