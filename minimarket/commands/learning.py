"""`train`, `segment`, `evaluate`, `run` and `models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimarket.commands.terminal import Json, Overwrite, Seed, example, print_json, progress_bars

if TYPE_CHECKING:
    from minimarket.pipeline.evaluate import Evaluation
    from minimarket.pipeline.runs import Run

app = typer.Typer()

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder made by `train`.")]
Scenes = Annotated[
    list[Path], typer.Argument(metavar="SCENE...", help="Scene folders, .pcd or .ply files, or folders of them.")
]


@app.command(epilog=example("train dataset --model pointnet2 --target 5410126116953 --minutes 10 --out runs/spread"))
def train(
    data: Annotated[Path, typer.Argument(help="A dataset, a chunk folder or a composed file.")],
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    model: Annotated[str | None, typer.Option(help="One of `minimarket models`.")] = None,
    target: Annotated[str | None, typer.Option(help="The code or name of the item that a point network finds.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Train this many epochs, in place of the recipe's.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Stop after this much training, earlier runs included.")] = None,
    recipe: Annotated[Path | None, typer.Option(help="A YAML file of settings that replace the model's own.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a model. Run again, it resumes."""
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
            overwrite=overwrite,
            progress=progress,
        )
    if json:
        print_json({"run": run.folder, "model": run.record.model, "scores": run.metrics.scores})
    else:
        _print_run(run)


@app.command(epilog=example("segment runs/spread scenes/shelf bin.pcd --out results"))
def segment(
    run: RunFolder,
    scenes: Scenes,
    out: Annotated[Path, typer.Option(help="The folder for each scene's .pcd, .json and .png.")],
    item: Annotated[str | None, typer.Option(help="Seek only the item with this code or name.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Find items in scenes."""
    from minimarket.pipeline.segment import segment

    with progress_bars() as progress:
        found = segment(run, scenes, out, item=item, overwrite=overwrite, progress=progress)
    if json:
        print_json({"out": out, "scenes": found})
        return
    for scene, things in found.items():
        print(f"{scene}: {', '.join(f'{thing.name} ({thing.score:.2f})' for thing in things) or 'nothing found'}")
    print(f"The clouds, records and pictures are in {out}")


@app.command(epilog=example("evaluate runs/spread scenes --json"))
def evaluate(run: RunFolder, scenes: Scenes, json: Json = False) -> None:
    """Score a run on labelled scenes."""
    from minimarket.pipeline.evaluate import evaluate

    with progress_bars() as progress:
        evaluation = evaluate(run, scenes, progress=progress)
    if json:
        print_json(evaluation)
    else:
        _print_evaluation(evaluation)


@app.command(epilog=example("run spread.yaml"))
def run(
    recipe: Annotated[Path, typer.Argument(help="A YAML file with `dataset`, `target`, `out` and any other settings.")],
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Chunk, compose, train and evaluate from one file. Run again, it skips what is done."""
    from minimarket.pipeline.job import run_job

    with progress_bars() as progress:
        done = run_job(recipe, overwrite=overwrite, progress=progress)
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


def _print_run(run: "Run") -> None:
    print(f"Trained {run.record.model}{' on simulated data' if run.record.simulated else ''}: {run.folder}")
    for name, value in run.metrics.scores.items():
        if isinstance(value, float | int | str):
            print(f"  {name.replace('_', ' ')}: {round(value, 3) if isinstance(value, float) else value}")


def _print_evaluation(evaluation: "Evaluation") -> None:
    from minimarket.pipeline.evaluate import summarise

    rows = [(scene.scene, summarise([scene])) for scene in evaluation.scenes] + [("All", evaluation)]
    width = max(len(name) for name, _ in [*rows, ("Scene", None)])
    print(f"{'Scene':{width}}  Present        IoU  Precision     Recall      Found     Copies  False alarms")
    for name, row in rows:
        scores = (row.iou, row.precision, row.recall, row.found, row.copies_matched)
        cells = "".join(f"{'–':>11}" if score is None else f"{score:11.3f}" for score in scores)
        alarms = f"{sum(len(scene.false_alarms) for scene in row.scenes)} of {row.absent}"
        print(f"{name:{width}}  {row.present:7}{cells}  {alarms:>12}")
    print("Over pixels with depth. Found and Copies are the shares of items and of their copies at IoU 0.5 or more.")
