"""The parts of the report that every model shares: the rig, the views, the training curve and the scenes."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from minimarket.dataset.item import Item
from minimarket.pipeline.drawing import annotate, as_picture
from minimarket.pipeline.evaluate import Evaluation, summarise
from minimarket.pipeline.page import Html, figure, row, section, table, tag
from minimarket.pipeline.result import Result
from minimarket.pipeline.runs import Run
from minimarket.rig.config import RigConfig

_INKS = ("#16609b", "#d9730d", "#2c8a4b")
_GREY = "#b9c2cb"
_VIEW_SIZE = (140, 170)


def rig_section(rig: RigConfig) -> Html:
    models = Counter(camera.model for camera in rig.cameras)
    text = (
        f"{' and '.join(f'{count} {model}' for model, count in models.items())} cameras face a turntable. At each step "
        f"they all record at {len(rig.plan.levels)} light levels; a full capture has {rig.plan.steps} steps."
    )
    plans = (
        figure(_layout(rig, from_above=True), "From above."),
        figure(_layout(rig, from_above=False), "Each camera's height, and its distance from the table's axis."),
    )
    return section("The rig", text, row(*plans))


def _layout(rig: RigConfig, from_above: bool) -> Html:
    scale = (190 if from_above else 320) / max(camera.placement.distance for camera in rig.cameras)
    (x0, y0), radius = (250, 190) if from_above else (110, 345), scale * rig.table.radius
    parts = [tag("ellipse", cx=x0, cy=y0, rx=radius, ry=radius if from_above else 5, fill=_GREY)]
    models = sorted({camera.model for camera in rig.cameras})
    for camera in rig.cameras:
        x, y, z = scale * camera.placement.pose[:3, 3]
        x, y = (round(x0 + x), round(y0 - y)) if from_above else (round(x0 + np.hypot(x, y)), round(y0 - z))
        aim = y0 if from_above else y0 - scale * camera.placement.aim
        parts += [
            tag("line", x1=x, y1=y, x2=x0, y2=aim, stroke=_GREY, stroke_dasharray=4),
            tag("circle", cx=x, cy=y, r=7, fill=_INKS[models.index(camera.model) % len(_INKS)]),
            tag("text", f"{camera.name} ({camera.model})", x=x + 11, y=y - 4),
        ]
    return tag("svg", *parts, viewBox="0 0 540 380")


def views_section(items: Sequence[Item]) -> Html:
    sheets = []
    for item in items:
        cameras = list(dict.fromkeys(view.camera for view in item.views))
        pictures = []
        for place, camera in enumerate(cameras):
            own = [view for view in item.views if view.camera == camera]
            cloud = item.read(own[(place * len(own) // len(cameras) + place + 2) % len(own)])
            pictures.append(as_picture(cloud, np.zeros(len(cloud), np.uint8), _VIEW_SIZE)[0])
        sheets.append(figure(np.hstack(pictures), f"{item.key}, {item.name}: {len(item.views):,} views"))
    text = (
        "One point cloud from each camera, at various steps and light levels, cut out by the calibration alone. "
        "The first two jars have one shape and one set of colours, and differ only in their print."
    )
    return section("The views", text, *sheets)


def curve_section(run: Run) -> Html:
    charts = [
        figure(_chart(np.array(points), ink), caption)
        for key, ink, caption in (("loss", _INKS[1], "Training loss, by step."), ("iou", _INKS[0], "Validation IoU."))
        if (points := [(entry["step"], entry[key]) for entry in run.metrics.history if entry.get(key) is not None])
    ]
    return section("Training", f"The curves of {run.record.model}. The run also has a TensorBoard log.", row(*charts))


def _chart(points: np.ndarray, ink: str) -> Html:
    steps, top = max(points[:, 0].max(), 1), max(np.ceil(points[:, 1].max() * 2) / 2, 1)
    parts = []
    for share in np.linspace(0, 1, 5):
        x, y = 50 + 460 * share, 250 - 230 * share
        parts += [
            tag("line", x1=50, x2=510, y1=y, y2=y, stroke=_GREY, stroke_width=0.6),
            tag("text", f"{top * share:.3g}", x=42, y=y + 4, text_anchor="end"),
            tag("text", f"{steps * share:,.0f}", x=x, y=270, text_anchor="middle"),
        ]
    places = (points / (steps, top) * (460, -230) + (50, 250)).round(1)
    line = " ".join(f"{x},{y}" for x, y in places)
    parts.append(tag("polyline", points=line, fill="none", stroke=ink, stroke_width=2))
    if len(places) < 30:
        parts += [tag("circle", cx=x, cy=y, r=3.5, fill=ink) for x, y in places]
    return tag("svg", *parts, viewBox="0 0 540 285")


def scenes_section(results: Sequence[Result], evaluation: Evaluation, names: Mapping[str, str], note: str) -> Html:
    rows = [(score.scene, summarise([score])) for score in evaluation.scenes] + [("All", evaluation)]
    scores = table(
        ("Scene", "Items sought and present", "IoU", "Precision", "Recall", "False alarms"),
        (
            (name, own.present, own.iou, own.precision, own.recall, f"{_alarms(own)} of {own.absent}")
            for name, own in rows
        ),
    )
    pairs = []
    for result, (name, own) in zip(results, rows, strict=False):
        scene = result.scene
        assert scene.labels is not None
        sought = {label: names[code] for label, code in scene.items.items() if code in names}
        truth = annotate(*as_picture(scene.cloud, scene.labels), sought)
        verdict = f"{_alarms(own)} false alarm{'s' * (_alarms(own) != 1)}"
        verdict = verdict if own.iou is None else f"IoU {own.iou:.2f}, {verdict}"
        pairs.append(row(figure(truth, f"{name}: the truth."), figure(result.picture(), f"The result: {verdict}.")))
    text = f"Simulated camera frames that training never saw, scored over the pixels that have depth. {note}"
    return section("Scenes", text, scores, *pairs)


def _alarms(evaluation: Evaluation) -> int:
    return sum(len(scene.false_alarms) for scene in evaluation.scenes)
