"""spotter's accuracy on real frames and in simulation, what each stage adds and costs, and its speed.

python -m benchmarks.spotter DATA WORK [PART ...]

DATA has `meshes`, `scenes`, `scenes-none` and `hope`. The parts are real, stages, simulated, speed, bare and seeds.
Run `benchmarks.spotter.fit` first: each real frame is then scored by weights that were fitted without its source.
"""

import json
import sys
import time
import timeit
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from benchmarks.spotter import fit, inputs
from minimarket.pipeline.evaluate import score_result, summarise
from minimarket.pipeline.metrics import SWEEP
from minimarket.pipeline.spotter import detector, recognise, resolve, score, verify

FIRST_SEED = 10_000
"""Of the simulated scenes, none of which the score was fitted on."""


def scored(lab, spotter, scenes):
    file = lab.work / fit.LEFT_OUT_FILE
    left_out, scores = json.loads(file.read_text()) if file.is_file() else {}, []
    for scene in scenes:
        with fit.using(left_out.get(inputs.source_of(scene.name)) or score.weights()):
            scores.append(score_result(spotter.label(scene, min_score=SWEEP[0]), spotter.names, spotter.min_score))
    return summarise(scores)


def line(title, one):
    text = f"{title:44}{one.found:4} of {one.copies:3} found, {one.wrong:3} of {one.detections:3} wrong"
    text += f", mask IoU {one.mask_iou:.2f}" if one.found else ""
    print(
        text + (f", AUC of ADD {one.add_auc:.1f}, ADD-S {one.add_s_auc:.1f} over {one.posed}" if one.posed else ""),
        flush=True,
    )


def real(lab):
    judged = []
    for name in inputs.FRAMES:
        scores = scored(lab, lab.spotter(name), lab.frames(name))
        line(name, scores.instances)
        print(
            "  min_score: found/wrong",
            *(f"{row.min_score:g}: {row.found}/{row.wrong}" for row in scores.sweep),
            sep="  ",
        )
        judged += [one for scene in scores.scenes for one in scene.detections]
    for low, high in ((0.05, 0.3), (0.3, 0.6), (0.6, 0.8), (0.8, 0.95), (0.95, 1.01)):
        if own := [one for one in judged if low <= one.score < high]:
            right = fmean(not one.wrong for one in own)
            print(f"  {len(own)} with a mean score of {fmean(one.score for one in own):.2f}: {right:.0%} right")


def stages(lab):
    """Each row takes one stage away. Where that takes a measure away, the score's weights are not fitted again."""

    def unaligned(*_):
        return np.eye(4)

    def own_mask(candidate):
        return candidate.region.box, candidate.region.inside > 0

    changes = {
        "All stages": [],
        "No dense alignment": [patch("minimarket.pipeline.spotter.align._aligned", unaligned)],
        "No patch matches for the pose": [patch("minimarket.pipeline.spotter.pose.ransac", lambda *_: [])],
        "No check for another flavour or size": [patch.object(score, "weaker", partial(score.odds, "product"))],
        "No parting of proposals": [patch.object(detector, "parted", lambda *_: [])],
        "No mending of masks": [patch.object(resolve, "mended_mask", own_mask)],
    }
    spotters = {name: lab.spotter(name) for name in inputs.FRAMES}
    for title, patches in changes.items():
        with ExitStack() as stack:
            for each in patches:
                stack.enter_context(each)
            scenes = [one for name, own in spotters.items() for one in scored(lab, own, lab.frames(name)).scenes]
        line(title, summarise(scenes).instances)


def simulated(lab):
    spotter = lab.spotter("sim")
    for title, codes, kind, offset, count in (
        ("80 items, on tables", inputs.KNOWN, "table", 0, 30),
        ("80 items, on shelves", inputs.KNOWN, "shelf", 0, 12),
        ("Only items left out of training", inputs.LEFT_OUT, "table", 100, 20),
        ("Only unknown flavours of known packs", inputs.OTHER_FLAVOURS, "table", 200, 20),
        ("Only unknown sizes of known packs", inputs.OTHER_SIZES, "table", 300, 20),
    ):
        scenes = lab.simulated(codes, kind, FIRST_SEED + offset, count)
        scores = scored(lab, spotter, scenes).instances
        line(f"{title} ({sum(len(scene.items) for scene in scenes)})", scores)


def speed(lab):
    import torch

    from minimarket.pipeline.spotter.training.pretrained import read_backbone

    spotter = lab.spotter("ycb")
    frames = [scene.data for scene in lab.frames("ycb") if scene.cloud.grid == (480, 640)]

    def best(work):
        return min(timeit.repeat(work, number=1, repeat=3))

    def find(frame):
        return spotter.find(frame.color, frame.depth, frame.camera)

    times = [best(lambda frame=frame: find(frame)) for frame in frames]
    backbone = read_backbone(spotter.folder / "backbone.safetensors")[0]
    with torch.inference_mode():
        plain = best(lambda: backbone(torch.tensor(frames[0].color[None, :476, :630]), torch.arange(34 * 45)))
    print(
        f"{len(frames)} frames of 640×480: {fmean(times):.3f} s ({min(times):.3f} to {max(times):.3f}), which is "
        f"{plain / fmean(times):.1f} times as fast as one float32 pass of the backbone over a frame ({plain:.3f} s)"
    )
    spent = Counter()

    def timed(owner, name, title):
        def run(*arguments, work=getattr(owner, name), **options):  # noqa: B008
            start = time.perf_counter()
            answer = work(*arguments, **options)
            spent[title] += 1000 * (time.perf_counter() - start) / len(frames)
            return answer

        return patch.object(owner, name, run)

    with ExitStack() as stack:
        for stage in (
            (detector, "refuse_unaligned", "check the frame"),
            (detector, "refuse_mistaken", "check the frame"),
            (detector.Spotter, "propose", "propose"),
            (recognise, "extract", "embed"),
            (type(spotter.recogniser.catalogue), "retrieve", "retrieve"),
            (recognise, "estimate_pose", "estimate the pose"),
            (recognise, "align", "align"),
            (recognise, "Comparison", "compare pixels"),
            (verify.Comparison, "pixel_measures", "compare pixels"),
            (verify.Comparison, "token_similarity", "compare tokens"),
            (detector, "resolve", "resolve"),
        ):
            stack.enter_context(timed(*stage))
        for frame in frames:
            find(frame)
    print(
        "  Milliseconds a frame, added over the threads:", ", ".join(f"{name} {ms:.0f}" for name, ms in spent.items())
    )


def bare(lab):
    line("ycb, learnt from bare views", scored(lab, lab.spotter("ycb-bare"), lab.frames("ycb")).instances)
    rng = np.random.default_rng(0)
    clouds = (inputs.scrambled(scene, rng) for scene in lab.frames("ycb"))
    line("ycb, in shuffled and moved clouds", scored(lab, lab.spotter("ycb"), clouds).instances)


def seeds(lab):
    for name in inputs.FRAMES:
        for seed in (1, 2):
            line(f"{name}, seed {seed}", scored(lab, lab.spotter(name, seed), lab.frames(name)).instances)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, stages, simulated, speed, bare, seeds)}
    for name in sys.argv[3:] or parts:
        parts[name](inputs.Lab(Path(sys.argv[1]), Path(sys.argv[2])))
