"""How well the poses of a BOP export fit its masks and its depth. Models count as convex.

python -m benchmarks.bop_poses EXPORT
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import trimesh

from minimarket.core.pictures import read_values


def misfits(export: Path) -> tuple[list[float], list[float]]:
    """For each training instance of some size: the IoU of its model's outline, and the gap in depth, in mm."""
    models = {int(path.stem[4:]): trimesh.load_mesh(path).vertices for path in export.glob("models/*.ply")}
    scene, overlaps, gaps = export / "train/000000", [], []
    truths, cameras = (json.loads((scene / f"scene_{name}.json").read_text()) for name in ("gt", "camera"))
    for image, listed in truths.items():
        depth = read_values(scene / f"depth/{int(image):06d}.png")
        for at, truth in enumerate(listed):
            whole, visible = (
                read_values(scene / x / f"{int(image):06d}_{at:06d}.png") > 0 for x in ("mask", "mask_visib")
            )
            placed = models[truth["obj_id"]] @ np.reshape(truth["cam_R_m2c"], (3, 3)).T + truth["cam_t_m2c"]
            seen = placed @ np.reshape(cameras[image]["cam_K"], (3, 3)).T
            hull = cv2.convexHull(np.rint(seen[:, :2] / seen[:, 2:]).astype(np.int32))
            outline = cv2.fillConvexPoly(np.zeros(whole.shape, np.uint8), hull, [1]) > 0
            if len(measured := depth[visible & (depth > 0)]) > 300:
                overlaps.append((outline & whole).sum() / (outline | whole).sum())
                gaps.append(abs(np.median(measured) - np.quantile(placed[:, 2], 0.3)))  # The near side shows.
    return overlaps, gaps


if __name__ == "__main__":
    overlaps, gaps = misfits(Path(sys.argv[1]))
    print(f"{len(gaps)} instances. IoU: median {np.median(overlaps):.2f}, worst tenth {np.quantile(overlaps, 0.1):.2f}")
    print(f"Depth: median {np.median(gaps):.0f} mm, worst tenth {np.quantile(gaps, 0.9):.0f} mm")
