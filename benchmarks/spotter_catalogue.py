"""spotter on 80 built-in items with families of flavours and pack sizes, in simulated scenes.

python -m benchmarks.spotter_catalogue WORK

Whatever WORK already holds is reused.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import minimarket
from benchmarks.spotter_real import trained
from minimarket.pipeline.evaluate import score_result, summarise
from minimarket.pipeline.result import Result
from minimarket.rig.sim.products import PAPER_DISTRACTOR, PAPER_TARGET, catalogue

ITEMS, LEFT_OUT, STEPS = 80, 40, 12
FIRST_SEED = 10_000
RECIPE = {"examples": 300, "strangers": 1500, "scenes": 2000, "epochs": 4}


def without_cut_copies(result: Result) -> Result:
    """Their pixels lose their depth, and so are not scored."""
    frame = result.scene.data
    truth = result.scene.labels.reshape(frame.depth.shape)
    cut = np.isin(truth, np.concatenate([truth[[0, -1]].ravel(), truth[:, [0, -1]].ravel()])) & (truth > 0)
    return replace(result, scene=replace(result.scene, data=replace(frame, depth=frame.depth * ~cut)))


def main(work: Path) -> None:
    products = catalogue(ITEMS + LEFT_OUT)
    known = [product.code for product in products[:ITEMS]]
    for code in known:
        if not (work / "dataset" / code).exists():
            minimarket.capture(code, work / "dataset", "sim", steps=STEPS)
    spotter = trained(work / "dataset", work / "spotter", RECIPE)

    def results(codes, scenes, kind, **options):
        return [spotter.label(minimarket.make_scene(codes, FIRST_SEED + n, kind, **options)) for n in range(scenes)]

    def scored(found):
        return summarise([score_result(result, spotter.names) for result in found])

    for kind, count in (("table", 30), ("shelf", 12)):
        found = results(known, count, kind)
        scores, whole = scored(found), scored([without_cut_copies(result) for result in found])
        copies, uncut = (sum(one.copies for scene in each.scenes for one in scene.present) for each in (scores, whole))
        print(
            f"{count} {kind} scenes: IoU {scores.iou:.3f} over {scores.present} items, {scores.copies_matched:.1%} of "
            f"{copies} copies told apart, false alarms {scores.false_alarms:.2%}\n"
            f"  Without the copies that the picture cuts: IoU {whole.iou:.3f}, {whole.copies_matched:.1%} of {uncut}"
        )

    copies = taken = 0
    targets_seen = []
    for kind, count in (("table", 16), ("shelf", 10)):
        for result in results(known[:4], count, kind, count=8):
            targets_seen += [one for one in score_result(result, spotter.names).present if one.code == PAPER_TARGET]
            targets = np.isin(result.labels, [thing.label for thing in result.things if thing.code == PAPER_TARGET])
            for label, code in result.scene.items.items():
                if code == PAPER_DISTRACTOR:
                    copies, taken = copies + 1, taken + (targets[result.scene.labels == label].mean() > 0.5)
    print(f"The look-alike is taken for the target in {taken} of {copies} copies")
    print(f"The target is found in {sum(t.matched for t in targets_seen)} of {sum(t.copies for t in targets_seen)}")

    found = results([product.code for product in products[ITEMS:]], 20, "table")
    things, copies = sum(len(result.things) for result in found), sum(len(result.scene.items) for result in found)
    print(
        f"Only items left out of training: false alarms {scored(found).false_alarms:.2%} of absent items; "
        f"{things} things reported among {copies} copies"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
