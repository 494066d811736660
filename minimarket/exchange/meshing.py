"""An item as one file: its fused cloud, or a closed mesh with coloured corners."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pykdtree.kdtree import KDTree

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, refuse_overwrite, write_bytes
from minimarket.core.pcd import encode_pcd
from minimarket.dataset.fuse import fused_cloud, fused_with_sides
from minimarket.dataset.item import Item
from minimarket.exchange.archive import chosen_items

if TYPE_CHECKING:
    import trimesh

_MESHES, _CLOUDS = (".ply", ".glb", ".obj"), (".pcd", ".ply")
_FEWEST_POINTS = 200
_LOST = 0.008
"""A capture cuts the lowest few millimetres away with the table."""
_Y_UP = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def export_item(
    dataset: PathLike,
    out: PathLike,
    *,
    item: str | None = None,
    mesh: bool | None = None,
    pose: int = 1,
    voxel: float = 0.001,
    overwrite: bool = False,
) -> Path:
    """Write one pose of an item, in metres, as a cloud (.pcd, .ply) or, by default unless .pcd, as a `mesh`."""
    suffix = (out := Path(out)).suffix.lower()
    mesh = suffix != ".pcd" if mesh is None else mesh
    if suffix not in (suffixes := _MESHES if mesh else _CLOUDS):
        raise MinimarketError(
            f"{out}: is no name for a {'mesh' if mesh else 'cloud'}. End it in {' or '.join(suffixes)}."
        )
    refuse_overwrite(out, overwrite)
    first, *others = chosen_items(dataset, [item] if item else [])
    if others:
        raise MinimarketError(f"{dataset}: has {len(others) + 1:,} items. Choose one with --item.")
    if mesh:
        surface = item_mesh(first, pose=pose, voxel=voxel)
        data: Any = (surface.apply_transform(_Y_UP) if suffix == ".glb" else surface).export(file_type=suffix[1:])
    elif suffix == ".pcd":
        data = encode_pcd(fused_cloud(first, pose=pose, voxel=voxel))
    else:
        import trimesh

        cloud = fused_cloud(first, pose=pose, voxel=voxel)
        data = trimesh.PointCloud(cloud.points, cloud.colors).export("ply")
    write_bytes(out, data.encode() if isinstance(data, str) else data)
    return out


def item_mesh(item: Item, *, pose: int = 1, voxel: float = 0.001, most_views: int | None = None) -> "trimesh.Trimesh":
    """Poisson's surface through the fused cloud, in the table's frame. No camera sees the base, so it is flat."""
    import open3d as o3d
    import trimesh

    cloud, outward = fused_with_sides(item, pose, voxel, most_views)
    if len(cloud) < _FEWEST_POINTS or cloud.colors is None:
        raise MinimarketError(f"{item.folder}: has too few points for a mesh. Give a smaller --voxel, or a cloud.")
    vectors = o3d.utility.Vector3dVector
    seen = o3d.geometry.PointCloud(vectors(cloud.points.astype(float)))
    seen.normals = vectors(outward)  # Estimating keeps to the side that these are on.
    seen.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(40))
    base = o3d.geometry.PointCloud(vectors(_base(cloud.points, voxel)))
    base.normals = vectors(np.tile((0, 0, -1.0), (len(base.points), 1)))
    depth = int(np.clip(np.log2(1.2 * np.ptp(cloud.points, axis=0).max() / voxel).round(), 5, 9))
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        # On several threads the result differs from run to run.
        surface, _ = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(seen + base, depth, 0, 1.2, n_threads=1)
    parts, sizes, _ = (np.asarray(each) for each in surface.cluster_connected_triangles())
    if not len(sizes):
        raise MinimarketError(f"{item.folder}: its points make no surface. Export it as a cloud.")
    surface.remove_triangles_by_mask(sizes[parts] < 0.05 * sizes.max())
    surface.remove_unreferenced_vertices()
    corners = np.array(surface.vertices)
    corners[:, 2] = corners[:, 2].clip(min(0, cloud.points[:, 2].min()))
    nearest = KDTree(cloud.points).query(corners.astype(np.float32), k=3)[1]
    colors = cloud.colors[nearest].mean(axis=1).round().astype(np.uint8)
    return trimesh.Trimesh(corners, np.array(surface.triangles), vertex_colors=colors, process=False)


def _base(points: np.ndarray, voxel: float) -> np.ndarray:
    """Points on the table top, inside the outline of the item's lowest part."""
    import cv2

    low = points[points[:, 2] < _LOST, :2]
    if not len(low):
        return np.empty((0, 3))
    corner = low.min(axis=0) - 8 * voxel
    cells = ((low - corner) / voxel).astype(int)
    grid = np.zeros(cells.max(axis=0) + 9, np.uint8)
    grid[cells[:, 0], cells[:, 1]] = 1
    grid = cv2.dilate(grid, disc := cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    cv2.drawContours(grid, cv2.findContours(grid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], -1, [1], cv2.FILLED)
    inside = (np.argwhere(cv2.erode(cv2.erode(grid, disc), None)) + 0.5) * voxel + corner  # type: ignore[call-overload]
    return np.column_stack([inside, np.zeros(len(inside))])
