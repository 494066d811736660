"""`train`, `segment`, `evaluate`, `run` and `models`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimarket.commands.terminal import (
    CORES,
    Json,
    Overwrite,
    Seed,
    Workers,
    example,
    print_columns,
    print_json,
    progress_bars,
    tell_skipped,
)
from minimarket.core.errors import MinimarketError

if TYPE_CHECKING:
    from minimarket.pipeline.detection import Detection
    from minimarket.pipeline.evaluate import Evaluation
    from minimarket.pipeline.metrics import Instances
    from minimarket.pipeline.runs import Run

app = typer.Typer()

_FAIR_TEST = "This is a fair test only if the file is composed of views that did not train the run."

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder made by `train`.")]
Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. By default cpu, but a point network takes a GPU if any.")
]
MinScore = Annotated[float | None, typer.Option(help="Report only detections with this score or more, from 0 to 1.")]
Scenes = Annotated[
    list[Path], typer.Argument(metavar="SCENE...", help="Scene folders, .pcd or .ply files, or folders of them.")
]


@app.command(
    epilog=example(
        "train dataset --out runs/shop",
        "train dataset --model pointnet2 --target 5410126116953 --minutes 10 --out runs/spread",
    )
)
def train(
    data: Annotated[Path, typer.Argument(help="A dataset, a chunk folder or a composed file.")],
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    model: Annotated[str | None, typer.Option(help="One of `minimarket models`; for a dataset, spotter.")] = None,
    target: Annotated[str | None, typer.Option(help="The one item to find, by code or name. Chunks need it.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Train this many epochs, in place of the recipe's.")] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Fit the training into this time, and count it as finished.")
    ] = None,
    recipe: Annotated[
        Path | None,
        typer.Option(help="Settings to lay over the model's own: a YAML file, or the name of one that ships."),
    ] = None,
    backbone: Annotated[str | None, typer.Option(help="A DINOv2 model for spotter: its name or its folder.")] = None,
    backgrounds: Annotated[Path | None, typer.Option(help="Pictures of your workplace, for spotter's scenes.")] = None,
    forget: Annotated[
        list[str] | None, typer.Option(help="An item for a spotter run to drop. Repeat for more.")
    ] = None,
    scenes: Annotated[Path | None, typer.Option(help="Corrected scenes for spotter to learn from too.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a model. Run again, it resumes, and spotter learns any items that are new."""
    from minimarket.pipeline.torchrun import leads
    from minimarket.pipeline.train import train

    with progress_bars() as progress:
        run = train(
            data,
            out,
            model=model,
            target=target,
            epochs=epochs,
            minutes=minutes,
            seed=seed,
            recipe=recipe,
            backbone=backbone,
            backgrounds=backgrounds,
            forget=forget or (),
            scenes=scenes,
            overwrite=overwrite,
            progress=progress,
        )
    if not leads():
        return
    if data.is_dir():
        tell_skipped(data)
    if json:
        print_json({"run": run.folder, "model": run.record.model, "scores": run.metrics.scores})
    else:
        _print_run(run)


@app.command(
    epilog=example("segment runs/shop scenes/shelf bin.pcd --out results", "segment runs/shop camera --out live")
)
def segment(
    run: RunFolder,
    scenes: Scenes,
    out: Annotated[Path, typer.Option(help="The folder for each scene's .pcd, .json and .png.")],
    item: Annotated[
        list[str] | None, typer.Option(help="Seek only the item with this code or name. Repeat for more.")
    ] = None,
    min_score: MinScore = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop a camera or recording after so many frames.")] = None,
    device: Device = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find items in scenes, or live.

    SCENE may also be a RealSense recording, `camera` or `camera:SERIAL`.
    """
    from minimarket.following import follow, is_stream
    from minimarket.pipeline.finder import load_run
    from minimarket.pipeline.runs import open_run
    from minimarket.pipeline.segment import segment

    def tell(scene: str, things: list["Detection"]) -> None:
        if not json:
            listed = ", ".join(f"{thing.name} ({thing.score:.2f})" for thing in things)
            print(f"{scene}: {listed or ('not here' if item else 'nothing found')}", flush=True)

    finder, found, streams = load_run(run, device), {}, list(filter(is_stream, scenes))
    if files := [scene for scene in scenes if scene not in streams]:
        with progress_bars() as progress:
            found = segment(
                finder, files, out, item=item or None, min_score=min_score, overwrite=overwrite, progress=progress
            )
        for scene, things in found.items():
            tell(scene, things)
    with suppress(KeyboardInterrupt):  # Ctrl-C is how a camera is stopped.
        for stream in streams:
            for result in follow(
                finder, stream, out, item=item or None, min_score=min_score, frames=frames, overwrite=overwrite
            ):
                found[result.scene.name] = [thing.without_points() for thing in result.things]
                tell(result.scene.name, result.things)
    if json:
        print_json({"out": out, "scenes": {name: [t.record() for t in things] for name, things in found.items()}})
    else:
        print(f"The clouds, records and pictures are in {out}")
        if open_run(run).record.simulated:
            print("The run has learnt from simulated captures.")


@app.command(epilog=example("evaluate runs/shop scenes --json", "evaluate runs/ycb ycbv/test --objects objects.yaml"))
def evaluate(
    run: RunFolder,
    scenes: Scenes,
    objects: Annotated[Path | None, typer.Option(help="YAML from a BOP folder's object numbers to items.")] = None,
    min_score: MinScore = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Score a run on labelled scenes. One BOP test folder is scored by mask AP, and one samples file by point."""
    from minimarket.pipeline.bop import bop_scenes, evaluate_bop
    from minimarket.pipeline.evaluate import Evaluation, evaluate
    from minimarket.pipeline.finder import load_run
    from minimarket.pipeline.hdf5 import is_hdf5

    if len(scenes) == 1 and is_hdf5(scenes[0]):
        _evaluate_samples(run, scenes[0], device, json, bool(objects) or min_score is not None)
        return
    finder, is_bop = load_run(run, device), bool(objects) or any(map(bop_scenes, scenes))
    if is_bop and len(scenes) > 1:
        raise MinimarketError("Mask AP is of one BOP folder. Give the split that holds the scenes, such as ycbv/test.")
    with progress_bars() as progress:
        scores = (
            evaluate_bop(finder, scenes[0], objects=objects, progress=progress)
            if is_bop
            else evaluate(finder, scenes, min_score=min_score, progress=progress)
        )
    if json:
        print_json(scores)
    elif isinstance(scores, Evaluation):
        _print_evaluation(scores)
    else:
        print(f"Mask AP {scores.ap:.3f}, AP50 {scores.ap50:.3f}, AP75 {scores.ap75:.3f}, on {scores.frames} frames")
        if scores.unknown:
            print(f"Objects {', '.join(map(str, scores.unknown))} are no item of the run, and score 0.")


@app.command(epilog=example("run spread.yaml"))
def run(
    recipe: Annotated[Path, typer.Argument(help="A YAML file with `dataset`, `target`, `out` and any other settings.")],
    workers: Workers = CORES,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Chunk, compose, train and evaluate from one file. Run again, it skips what is done."""
    from minimarket.pipeline.job import run_job

    with progress_bars() as progress:
        done = run_job(recipe, overwrite=overwrite, workers=workers, progress=progress)
    if json:
        print_json({"run": done.run.folder, "scores": done.run.metrics.scores, "evaluation": done.evaluation})
        return
    _print_run(done.run)
    if done.evaluation:
        _print_evaluation(done.evaluation)


@app.command(epilog=example("models --json"))
def models(json: Json = False) -> None:
    """List the networks that `train` takes."""
    from minimarket.pipeline.train import list_models

    if json:
        print_json(list_models())
    else:
        for model in list_models():
            print(f"{model['name']:12}{model['parameters']:12,} parameters")


def _evaluate_samples(run: Path, file: Path, device: str | None, json: bool, scene_options: bool) -> None:
    from minimarket.pipeline.points.evaluation import evaluate_samples

    if scene_options:
        raise MinimarketError(f"--objects and --min-score are for scenes, and {file} holds samples. Leave them out.")
    with progress_bars() as progress:
        scores = evaluate_samples(run, file, device=device, progress=progress)
    if json:
        print_json(scores)
        return
    shares = (f"{share:.3f}" for share in (scores.iou, scores.mean_iou, scores.precision, scores.recall))
    print_columns(
        [["Samples", "Target IoU", "Two-class mIoU", "Precision", "Recall"], [f"{scores.samples:,}", *shares]]
    )
    print(f"These scores are optimistic: {scores.optimistic}." if scores.optimistic else _FAIR_TEST)


def _print_run(run: "Run") -> None:
    print(f"Trained {run.record.model}{' on simulated data' if run.record.simulated else ''}: {run.folder}")
    for name, value in run.metrics.scores.items():
        if isinstance(value, float | int | str):
            print(f"  {name.replace('_', ' ')}: {round(value, 3) if isinstance(value, float) else value}")
    if (confusions := run.metrics.scores.get("confusions")) is not None:
        names = run.record.items
        print(f"It knows {len(names)} items" + (", and confuses:" if confusions else ", and confuses none."))
        for pair in confusions:
            print(f"  {names[pair['item']]} for {names[pair['taken_for']]}, in {pair['share']:.0%} of views")
        _print_changes(run)


def _print_changes(run: "Run") -> None:
    names, scores = run.record.items, run.metrics.scores
    headings = {
        "added": "Added",
        "replaced": "Replaced",
        "dropped": "Dropped",
        "not_in_the_data": "Kept, not in the data",
    }
    for kind, keys in scores.get("changes", {}).items():
        if keys:
            listed = ", ".join(key if names.get(key, key) == key else f"{names[key]} ({key})" for key in keys[:10])
            print(f"{headings[kind]}: {listed}" + (f", and {len(keys) - 10} more" if len(keys) > 10 else ""))
    if keys := scores.get("unverified"):
        print(f"{len(keys)} items are from an older release, and are named unchecked. Train on their dataset again.")
    for when, counts in scores.get("scenes", {}).items():
        print(f"The scenes, {when}: {counts['found']} of {counts['copies']} found, {counts['wrong']} wrong")
    if target := run.record.settings["target"]:
        print(f"It reports only {names[target]}.")


def _print_evaluation(evaluation: "Evaluation") -> None:
    from minimarket.pipeline.evaluate import summarise

    def number(value: float | None, form: str) -> str:
        return "–" if value is None else format(value, form)

    def cells(row: "Instances") -> list[str]:
        shares = (number(share, ".3f") for share in (row.recall, row.precision, row.mask_iou))
        return [*map(str, (row.copies, row.found, row.wrong)), *shares]

    heading, whole = ["Copies", "Found", "Wrong", "Recall", "Precision", "Mask IoU"], evaluation.instances
    rows = [(scene.scene, summarise([scene]).instances) for scene in evaluation.scenes] + [("All", whole)]
    print_columns([["Scene", *heading], *([name, *cells(row)] for name, row in rows if row)])
    if whole:
        print(f"Wrong detections a frame: {number(whole.wrong_per_frame, '.2f')}")
    if whole and whole.posed:
        print(f"Over {whole.posed} poses, the AUC of ADD is {whole.add_auc:.1f} and of ADD-S {whole.add_s_auc:.1f}")
    print()
    print_columns([["--min-score", *heading], *([f"{row.min_score:g}", *cells(row)] for row in evaluation.sweep)])
    if unknown := sorted({key for scene in evaluation.scenes for key in scene.unknown}):
        print(f"Labelled, but no code of the run's, and so counted as background: {', '.join(unknown)}")
    print("Over pixels with depth. A copy is found at IoU 0.5. A detection is wrong if under half is on its item.")
