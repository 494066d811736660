"""Cloud files of either format."""

from pathlib import Path

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.pcd import read_pcd

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl", ".off")
CLOUD_SUFFIXES = (".pcd", ".ply")


def read_cloud(path: PathLike) -> Cloud:
    """A PCD or PLY file's points as stored, holes included."""
    path = Path(path)
    if path.suffix.lower() not in CLOUD_SUFFIXES:
        raise MinimarketError(f"{path}: is not a cloud. Give a .pcd or .ply file.")
    return read_pcd(path) if path.suffix.lower() == ".pcd" else _read_ply(path)


def _read_ply(path: Path) -> Cloud:
    from trimesh.exchange.ply import load_ply

    with path.open("rb") as file:
        try:
            content = load_ply(file, fix_texture=False, skip_materials=True)
            promised = content["metadata"]["_ply_raw"]["vertex"]["length"]
            points = np.asarray(content["vertices"] if promised else np.empty((0, 3), np.float32))
            if points.shape != (promised, 3):
                raise ValueError(f"{len(points):,} of {promised:,} points")
        except Exception as error:  # trimesh raises whatever a damaged file happens to trip.
            raise MinimarketError(f"{path}: is cut off, or is not a PLY cloud ({error}). Export it again.") from None
    colors = content.get("vertex_colors")
    if colors is not None:
        colors = np.asarray(colors)[:, :3]
        if colors.dtype.kind == "f" and colors.max() <= 1:
            colors = np.rint(colors * 255)
        colors = (colors >> 8 if colors.dtype == np.uint16 else colors).astype(np.uint8)
    return Cloud(points.astype(np.result_type(np.float32, points.dtype)), colors)
