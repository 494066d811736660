"""Scenes rendered from meshes. Unlike pasted cut-outs, these touch, lean on and shade each other as solids do."""

from collections.abc import Sequence

import numpy as np

from minimarket.core.frame import Frame
from minimarket.pipeline.synth.compositor import Canvas
from minimarket.pipeline.synth.draws import blotches, log_uniform, pick
from minimarket.pipeline.synth.layouts import shelf_layout, table_layout
from minimarket.pipeline.synth.lighting import light
from minimarket.pipeline.synth.meshes import Mesh
from minimarket.pipeline.synth.raster import SurfaceBuffer
from minimarket.pipeline.synth.scenes import Props, Stage
from minimarket.pipeline.synth.sensor_noise import film


def mesh_scene(rng: np.random.Generator, meshes: Sequence[Mesh], props: Props, side: int) -> tuple[Frame, Canvas]:
    """A square frame of grounded `meshes`, and its canvas, whose `owner` numbers each pixel's object from 1."""
    scale = float(np.clip(540 * np.exp(rng.normal(0, 0.3)), 260, 1100))
    distance = max(log_uniform(rng, 0.45, 1.4), 0.9 * side / scale)
    on_shelves = rng.random() < 0.18
    elevation = np.radians(rng.uniform(-5, 30) if on_shelves else min(rng.triangular(5, 38, 105), 89))
    stage = Stage(rng, side, scale, distance, elevation)
    to_camera = np.column_stack([stage.right, stage.away, stage.up])
    if on_shelves:
        stage.backdrop(props)
        layout = shelf_layout(rng, lambda: pick(rng, meshes), lambda: props.surface(rng), stage.reach)
        turn = rng.normal(0, 0.3)
        to_camera = to_camera @ [[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]]
    else:
        stage.room(props)
        _rumple(stage.canvas, scale)
        reach = stage.reach * np.array([1, min(1 / np.sin(elevation), 1.6)])
        layout = table_layout(rng, lambda: pick(rng, meshes), lambda: props.surface(rng), reach)
    if rng.random() < 0.04:  # Or a bare table would be taken for one large object.
        layout.objects.clear()

    canvas = stage.canvas
    placed = [mesh.placed(to_camera, stage.origin) for mesh in (*layout.objects, *layout.furniture)]
    seen = SurfaceBuffer(canvas.lens, canvas.depth)
    for number, mesh in enumerate(placed, 1):
        seen.draw(mesh, number)
    light(canvas, seen, placed, stage.up, distance)
    canvas.owner = np.where(seen.index <= len(layout.objects), seen.index, 0).astype(np.uint8)
    canvas.no_depth = _without_depth(canvas, seen, len(placed), scale)
    return film(canvas, distance), canvas


def _rumple(canvas: Canvas, scale: float) -> None:
    """Now and then the table has a cloth with folds."""
    rng = canvas.rng
    if rng.random() < 0.12:
        folds = np.abs(blotches(rng, canvas.lens.width, canvas.lens.height, scale * rng.uniform(0.04, 0.15)))
        canvas.depth += folds * np.float32(rng.uniform(0.002, 0.012))
        canvas.color *= 1 + np.gradient(folds, axis=int(rng.integers(2)))[..., None] * np.float32(rng.uniform(1, 4))


def _without_depth(canvas: Canvas, seen: SurfaceBuffer, count: int, scale: float) -> np.ndarray:
    """Shiny and clear surfaces give a depth camera nothing in patches, and so do dark and steep ones."""
    rng = canvas.rng
    noise = blotches(rng, canvas.lens.width, canvas.lens.height, 0.025 * scale)
    lost = (rng.random(count + 1) < 0.12) * rng.random(count + 1) ** 2
    holes = noise < np.where(lost > 0, 4 * lost - 2, -9)[seen.index]
    if rng.random() < 0.5:
        holes |= (seen.index > 0) & (np.abs(seen.normals[..., 2]) < rng.uniform(0.05, 0.3) + 0.08 * noise)
    if rng.random() < 0.15:
        holes |= (seen.index > 0) & (seen.albedo[..., 1] + seen.albedo[..., 0] < 60 + 25 * noise)
    return holes
