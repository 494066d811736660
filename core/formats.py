"""Cloud files of either format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.columns import Damaged, Stored
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.pcd import ReadTable, decode_pcd
from minimarket.core.ply import decode_ply

CLOUD_SUFFIXES = (".pcd", ".ply")
MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl", ".off")
RECORDINGS = (".db3", ".bag")
MAX_RANGE = 1000
"""Metres from the origin. Beyond that, float32 cannot hold a tenth of a millimetre."""

_WIDEST_VIEW, _WIDEST_SCENE = 2, 10
"""Half of a cloud in metres lies nearer than this to its middle. In millimetres, it would be a crumb."""
_NEAREST_SCENE, _SMALLEST_SCENE = 0.15, 0.1
"""Metres: half of a scene lies farther than the first from its camera, and than the second from any origin."""


def read_cloud(path: PathLike, read_table: ReadTable | None = None) -> Cloud:
    """A PCD or PLY file's points as stored, holes included."""
    return _read(Path(path), read_table).cloud


def read_view(path: Path, read_table: ReadTable | None = None) -> Cloud:
    """The real points of another program's view, as float32 metres."""
    return _in_metres(path, _WIDEST_VIEW, read_table)[0].without_holes()


def read_scene_cloud(path: Path) -> Cloud:
    """As float32 metres, in the file's own frame and order, holes included."""
    cloud, scale = _in_metres(path, _WIDEST_SCENE)
    if scale != 1:
        x, y, z = np.abs(spread := cloud.spread()).T
        away = np.median(np.linalg.norm(spread, axis=1))
        if away < _NEAREST_SCENE and (away < _SMALLEST_SCENE or (np.maximum(x, y) < 1.5 * z).all()):
            raise MinimarketError(
                f"{path}: is {away / scale:.0f} units from its origin, as if in centimetres. Save it in metres."
            )
    return cloud


def _read(path: Path, read_table: ReadTable | None) -> Stored:
    if path.suffix.lower() not in CLOUD_SUFFIXES:
        raise MinimarketError(f"{path}: is not a cloud. Give a .pcd or .ply file.")
    with path.open("rb") as file, np.errstate(all="ignore"):
        try:
            return decode_pcd(file, read_table) if path.suffix.lower() == ".pcd" else decode_ply(file)
        except Damaged as fault:
            raise MinimarketError(f"{path}: {fault}. Copy or export the file again.") from None


def _in_metres(path: Path, widest: float, read_table: ReadTable | None = None) -> tuple[Cloud, float]:
    stored = _read(path, read_table)
    if stored.false_colors:
        raise MinimarketError(f"{path}: {stored.false_colors}.")
    points, scale = stored.cloud.points, 1.0
    with np.errstate(all="ignore"):
        if len(sample := stored.cloud.spread().astype(np.float64)):
            middle = sample[np.abs(sample - np.sort(sample, axis=0)[len(sample) // 2]).max(axis=1).argmin()]
            apart = np.sort(np.linalg.norm(sample - middle, axis=1))
            # Holes that were moved with their cloud are all at one spot, which may well be the middle.
            if len(apart := apart[apart > 0]) and apart[(len(apart) - 1) // 2] > widest:
                points = points * (scale := 0.001)
            if scale * (away := np.abs(middle).max()) > MAX_RANGE / 2:
                raise MinimarketError(
                    f"{path}: lies {away:,.0f} units from its origin, too far to keep its detail. Move it there: "
                    "in CloudCompare, set its global shift to zero before saving."
                )
        points = points.astype(np.float32, copy=False)
        flat = points.reshape(-1)
        # Some programs give a pixel with no depth the largest number that they have.
        if np.fmax.reduce(flat, initial=0) > MAX_RANGE or np.fmin.reduce(flat, initial=0) < -MAX_RANGE:
            points[(np.abs(points) > MAX_RANGE).any(axis=1)] = np.nan
    return replace(stored.cloud, points=points), scale
