"""Light a scene of meshes: a lamp with shadows and highlights, the room's light, and ambient occlusion."""

import cv2
import numba
import numpy as np

from minimarket.pipeline.synth.compositor import Canvas
from minimarket.pipeline.synth.draws import blotches, log_uniform
from minimarket.pipeline.synth.meshes import Mesh
from minimarket.pipeline.synth.raster import SurfaceBuffer, highest

_SHADOW_MAP = 256
"""Pixels along its side."""


def light(canvas: Canvas, seen: SurfaceBuffer, meshes: list[Mesh], up: np.ndarray, distance: float) -> None:
    """Put what is `seen` of `meshes` on the canvas, whose own surfaces take their shadows."""
    rng, lens = canvas.rng, canvas.lens
    canvas.depth = 1 / seen.nearness
    lamp = _unit(up * rng.uniform(0.2, 1.2) + rng.normal(0, 0.5, 3) + (0, 0, -0.5))
    lit = np.ones_like(canvas.depth)
    if meshes:
        lit = _unshadowed(canvas, meshes, lamp, distance)
        lit = cv2.GaussianBlur(lit, (0, 0), log_uniform(rng, 0.4, 5))
        lit = cv2.resize(lit, (lens.width, lens.height))
    # What lies a little behind its surroundings gets less of the room's light.
    reach = 2 * int(lens.fx / distance * rng.uniform(0.008, 0.03)) + 1
    near = np.minimum(canvas.depth, distance + 0.6)
    hollow = (near - cv2.blur(near, (reach, reach))).clip(0, 0.025)
    open_air = 1 - hollow * np.float32(rng.uniform(2, 20))

    count = len(meshes) + 1
    materials = np.column_stack(
        [
            np.exp(rng.normal(0, 0.12, count)),
            rng.uniform(0, 0.9, count) ** 2 * (rng.random(count) < 0.7),
            np.exp(rng.uniform(np.log(8), np.log(200), count)),
            rng.uniform(0.2, 1, count) * (rng.random(count) < 0.3),
        ]
    )
    materials[0] = 1, 0, 1, 0
    sky = _unit(up + rng.normal(0, 0.5, 3)) * rng.uniform(0.05, 0.45)
    ripples = blotches(rng, lens.width, lens.height, log_uniform(rng, 4, 25), 3) * np.float32(rng.uniform(0, 0.09))
    lights = np.array([lamp, _unit(lamp + (0, 0, -1)), sky, up])
    buffers = seen.index, seen.albedo, seen.normals + ripples, lit, open_air
    _shade(canvas.color, lens.rays(), *buffers, materials, lights, canvas.hardness)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _unshadowed(canvas: Canvas, meshes: list[Mesh], lamp: np.ndarray, distance: float) -> np.ndarray:
    """At half the canvas's size: 1 where the lamp shines, and 0 in shadow."""
    across = _unit(np.cross(lamp, (1, 0.01, 0)))
    zoom = _SHADOW_MAP / (1.8 * distance * canvas.lens.width / canvas.lens.fx)
    to_map = np.array([across * zoom, np.cross(lamp, across) * zoom, lamp])
    to_map = np.column_stack([to_map, (_SHADOW_MAP / 2, _SHADOW_MAP / 2, 0) - to_map[:, 2] * distance])
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)], dtype=np.int32)
    faces = np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)])
    corners = cv2.transform(np.concatenate([mesh.vertices for mesh in meshes])[None], to_map)[0]
    tops = highest(corners, faces, (_SHADOW_MAP, _SHADOW_MAP))
    points = cv2.transform(canvas.lens.rays()[::2, ::2] * canvas.depth[::2, ::2, None], to_map)
    above = cv2.remap(tops, points[..., 0], points[..., 1], cv2.INTER_NEAREST, borderValue=(-99,))
    return (above < points[..., 2] + 2.5 / zoom).astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _shade(
    color: np.ndarray,
    rays: np.ndarray,
    index: np.ndarray,
    albedo: np.ndarray,
    normals: np.ndarray,
    lit: np.ndarray,
    open_air: np.ndarray,
    materials: np.ndarray,
    lights: np.ndarray,
    hardness: float,
) -> None:
    """`materials` are gain, gloss, its sharpness, and metalness. `lights` are the lamp, its halfway, the sky and up."""
    for y in range(index.shape[0]):
        for x in range(index.shape[1]):
            own = index[y, x]
            if not own:
                for channel in range(3):
                    color[y, x, channel] *= open_air[y, x] * (1 - hardness * (1 - lit[y, x]))
                continue
            a, b, c = normals[y, x, 0], normals[y, x, 1], normals[y, x, 2]
            scale = 1 / np.sqrt(a * a + b * b + c * c + 1e-9)
            scale = -scale if a * rays[y, x, 0] + b * rays[y, x, 1] + c > 0 else scale
            lamp = (a * lights[0, 0] + b * lights[0, 1] + c * lights[0, 2]) * scale
            halfway = (a * lights[1, 0] + b * lights[1, 1] + c * lights[1, 2]) * scale
            sky = (a * lights[2, 0] + b * lights[2, 1] + c * lights[2, 2]) * scale
            shade = (1 - hardness) * (1 + sky) * open_air[y, x] + 1.3 * hardness * max(lamp, 0) * lit[y, x]
            gleam = materials[own, 1] * lit[y, x] * halfway ** materials[own, 2] if halfway > 0.6 else 0.0
            red, green, blue = albedo[y, x, 0], albedo[y, x, 1], albedo[y, x, 2]
            if materials[own, 3] and max(red, green, blue) - min(red, green, blue) < 12:  # Metal mirrors the room.
                shade *= 1 + 0.5 * materials[own, 3] * np.sin(9 * halfway + 14 * sky + own)
            for channel in range(3):
                diffuse = (0.93 * albedo[y, x, channel] + 6) * shade * materials[own, 0]
                color[y, x, channel] = diffuse + gleam * (280 - diffuse)
