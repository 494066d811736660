"""What the simulator can film: a textured triangle mesh, in metres, standing on z = 0 with its front towards -y."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.formats import MESH_SUFFIXES

MAX_MESH_BYTES = 500_000_000
MIP_LEVELS = 5

Color = tuple[int, int, int]
WHITE = np.full((2, 2, 3), 255, np.uint8)


class Finish(IntEnum):
    """How a surface treats the depth camera's infrared pattern."""

    MATTE = 0
    SHINY = 1
    CLEAR = 2
    BLACK = 3


class Skin(NamedTuple):
    """A thing as the shader reads it, face by face."""

    uv: np.ndarray
    normals: np.ndarray
    tint: np.ndarray
    finish: np.ndarray
    texels_per_metre: np.ndarray
    mipmap: np.ndarray
    """The texture at each size, one below the other."""
    mip_boxes: np.ndarray
    """The top row, width and height of each size."""


@dataclass(frozen=True, eq=False)
class Thing:
    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    """V×3."""
    uv: np.ndarray
    """V×2: right and down across the texture, from 0 to 1."""
    tint: np.ndarray
    """V×3, from 0 to 1: multiplies the texture."""
    finish: np.ndarray
    """A `Finish` for each face."""
    texture: np.ndarray
    name: str = ""

    @cached_property
    def size(self) -> np.ndarray:
        return np.ptp(self.vertices, axis=0)

    @cached_property
    def hull(self) -> np.ndarray:
        """A few outermost vertices, pushed out a little: enough to bound the thing in a picture."""
        directions = np.random.default_rng(0).normal(size=(3, 300)).astype(np.float32)
        outermost = self.vertices[np.unique((directions.T @ self.vertices.T).argmax(axis=1))]
        return outermost + 0.04 * (outermost - outermost.mean(axis=0))

    @cached_property
    def raycaster(self) -> Any:
        return build_raycaster([(self.vertices, self.faces)])

    @cached_property
    def skin(self) -> Skin:
        sizes = [self.texture]
        for _ in range(MIP_LEVELS - 1):
            half = (max(1, sizes[-1].shape[1] // 2), max(1, sizes[-1].shape[0] // 2))
            sizes.append(cv2.resize(sizes[-1], half, interpolation=cv2.INTER_AREA))
        tops = np.cumsum([0, *(len(size) for size in sizes)])
        mipmap = np.zeros((tops[-1], self.texture.shape[1], 3), np.uint8)
        for top, size in zip(tops, sizes, strict=False):
            mipmap[top : top + len(size), : size.shape[1]] = size
        boxes = np.array([(top, size.shape[1], size.shape[0]) for top, size in zip(tops, sizes, strict=False)])

        uv, normals, tint, corners = (
            values.astype(np.float32)[self.faces] for values in (self.uv, self.normals, self.tint, self.vertices)
        )
        texels = (uv[:, 1:] - uv[:, :1]) * self.texture.shape[1::-1]
        printed = np.abs(texels[:, 0, 0] * texels[:, 1, 1] - texels[:, 0, 1] * texels[:, 1, 0])
        area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        density = np.sqrt(printed / np.maximum(area, 1e-14)).astype(np.float32)
        return Skin(uv, normals, tint, self.finish.astype(np.uint8), density, mipmap, boxes)


def build_raycaster(meshes: Sequence[tuple[np.ndarray, np.ndarray]]) -> Any:
    import open3d as o3d

    scene, tensor = o3d.t.geometry.RaycastingScene(), o3d.core.Tensor.from_numpy
    for vertices, faces in meshes:
        scene.add_triangles(tensor(vertices.astype(np.float32, "C")), tensor(faces.astype(np.uint32, "C")))
    scene.cast_rays(tensor(np.ones((1, 6), np.float32)))  # The first cast builds the tree: not thread-safe.
    return scene


def sheet(
    grid: np.ndarray, area: Sequence[float], color: Color = (255, 255, 255), finish: Finish = Finish.MATTE
) -> Thing:
    """A surface through R×C×3 points, showing the texture's `area`: left, top, right, bottom. See `joined`."""
    rows, columns = grid.shape[:2]
    normals = np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1)).reshape(-1, 3)
    uv = np.stack(np.meshgrid(np.linspace(area[0], area[2], columns), np.linspace(area[1], area[3], rows)), axis=-1)
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = (first + np.array([0, columns, 1, 1, columns, columns + 1])).reshape(-1, 3)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-20)
    tint = np.tile(np.divide(color, 255), (rows * columns, 1))
    return Thing(grid.reshape(-1, 3), faces, normals, uv.reshape(-1, 2), tint, np.full(len(faces), finish), WHITE)


def joined(sheets: Sequence[Thing], texture: np.ndarray, name: str = "") -> Thing:
    """One thing of several sheets that share a texture."""
    starts = np.cumsum([0, *(len(part.vertices) for part in sheets)])
    faces = np.concatenate([part.faces + start for part, start in zip(sheets, starts, strict=False)])
    vertices, normals, uv, tint, finish = (
        np.concatenate([getattr(part, field) for part in sheets])
        for field in ("vertices", "normals", "uv", "tint", "finish")
    )
    return Thing(vertices.astype(np.float32), faces, normals, uv, tint, finish, texture, name)


def box_sides(width: float, depth: float, height: float) -> list[np.ndarray]:
    """The 2×2×3 grids of a box's front, back, left, right, top and bottom, each upright as seen from outside."""
    sides = [
        [[(-1, -1, 1), (1, -1, 1)], [(-1, -1, 0), (1, -1, 0)]],
        [[(1, 1, 1), (-1, 1, 1)], [(1, 1, 0), (-1, 1, 0)]],
        [[(-1, 1, 1), (-1, -1, 1)], [(-1, 1, 0), (-1, -1, 0)]],
        [[(1, -1, 1), (1, 1, 1)], [(1, -1, 0), (1, 1, 0)]],
        [[(-1, 1, 1), (1, 1, 1)], [(-1, -1, 1), (1, -1, 1)]],
        [[(-1, -1, 0), (1, -1, 0)], [(-1, 1, 0), (1, 1, 0)]],
    ]
    return list(np.array(sides) * (width / 2, depth / 2, height))


def board(picture: np.ndarray, width: float, height: float, thickness: float = 0.003) -> Thing:
    """A picture lying flat and centred, its right towards +x and its top towards +y."""
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    sides = box_sides(width, height, max(thickness, 1e-5))
    edges = [sheet(side, (0.001, 0.001, 0.001, 0.001)) for side in sides[:4]]
    return joined([sheet(sides[4], (0, 0, 1, 1)), *edges], picture, "board")


def put_down(thing: Thing, pose: int) -> np.ndarray:
    """From the thing's frame to the table's: standing, on its back, on its front, on either side, then upside down."""
    quarter_turns = [(0, 0, 0), (-1, 0, 0), (1, 0, 0), (0, 1, 0), (0, -1, 0), (2, 0, 0)][(pose - 1) % 6]
    place = np.eye(4)
    if any(quarter_turns):
        place[:3, :3] = cv2.Rodrigues(np.multiply(quarter_turns, np.pi / 2))[0]
        turned = thing.vertices @ place[:3, :3].T
        place[:3, 3] = -turned.min(axis=0) - np.ptp(turned, axis=0) * (0.5, 0.5, 0)
    return place


def read_mesh(path: PathLike, need_color: bool = False) -> Thing:
    """A mesh file, in metres or millimetres, stood on the middle of the table."""
    import trimesh

    path, missing = Path(path), []

    class Companions(trimesh.resolvers.FilePathResolver):
        def get(self, name: str) -> Any:
            try:
                return super().get(name)
            except (OSError, ValueError):  # trimesh would go on, and paint the mesh grey.
                missing.append(name)
                raise

    if not path.is_file():
        raise MinimarketError(f"{path}: there is no such mesh. Check the path.")
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise MinimarketError(f"{path}: is not a mesh file. Give one of {', '.join(MESH_SUFFIXES)}.")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise MinimarketError(f"{path}: is larger than the limit of {MAX_MESH_BYTES:,} bytes. Simplify the mesh.")
    try:
        mesh: Any = trimesh.load_scene(path, process=False, resolver=Companions(str(path))).to_mesh()
        if missing:
            raise MinimarketError(f"{path}: needs {missing[0]}, which is not beside it. Copy it there.")
        if not len(mesh.faces) or not np.isfinite(mesh.vertices).all():
            raise ValueError("it has no faces, or has corners that are not numbers")
        uv, tint, texture = _colors(mesh)
        if need_color and texture is WHITE and not np.ptp(tint):  # One grey all over, as readers paint a bare mesh.
            raise MinimarketError(
                f"{path}: has no texture or colours, and items are known by their print, so the real one would never "
                "be found. Export the mesh with its texture or vertex colours, as GLB, OBJ or PLY."
            )
        vertices, normals = _upright(np.array(mesh.vertices), np.array(mesh.vertex_normals), path)
    except MinimarketError:
        raise
    except Exception as error:  # trimesh raises whatever a damaged file happens to trip.
        raise MinimarketError(f"{path}: is cut off, or is not a mesh ({error}). Export it again.") from None
    faces = np.array(mesh.faces)
    return Thing(vertices.astype(np.float32), faces, normals, uv, tint, np.zeros(len(faces)), texture, path.stem)


def _colors(mesh: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, visual = len(mesh.vertices), mesh.visual
    if visual.kind != "texture":
        return np.zeros((count, 2)), visual.vertex_colors[:, :3] / 255, WHITE
    material = visual.material
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is None or visual.uv is None:
        painted = visual.vertex_attributes.get("color", material.main_color)
        painted = np.asarray(painted)[..., :3] / (1 if np.asarray(painted).dtype.kind == "f" else 255)
        return np.zeros((count, 2)), np.broadcast_to(painted, (count, 3)), WHITE
    return visual.uv * (1, -1) + (0, 1), np.ones((count, 3)), np.array(image.convert("RGB"))


def _upright(vertices: np.ndarray, normals: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    across = np.ptp(vertices, axis=0).max()
    if not (0.005 < across < 1 or 40 < across < 1000):  # Between the two it may be in centimetres.
        raise MinimarketError(f"{path}: is {across:g} units across. Scale it to metres.")
    # Up is the axis whose zero the mesh rests on. Failing that it is y in glTF, and z elsewhere.
    rests = np.abs(vertices.min(axis=0)) < 0.02 * across
    if not rests[2] and (rests[1] or path.suffix.lower() in (".glb", ".gltf")):
        vertices, normals = (values[:, [0, 2, 1]] * (1, -1, 1) for values in (vertices, normals))
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    foot = np.array([*(low + high)[:2] / 2, low[2]])
    return (vertices - foot) * (0.001 if across > 5 else 1), normals
