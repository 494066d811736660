"""How near `calibrate` comes to the truth on the paper's rig, simulated, with each camera 5 cm and 10° off its plan.

python -m benchmarks.calibration [RIGS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from minimarket.calibration.solve import PoorCalibration, motion
from minimarket.calibration.space import heading
from minimarket.core.camera import moved
from minimarket.dataset.item import open_item
from minimarket.rig.bench.calibrate import measure
from minimarket.rig.bench.rehearsal import Rehearsal
from minimarket.rig.calibrated import Calibration
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.config import Plan, read_rig
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_TARGET
from minimarket.rig.sim.things import Thing
from minimarket.rig.sim.world import World


def true_from_calibrated(calibration: Calibration, world: World) -> np.ndarray:
    """Nothing on a round table says where x points, so one turn about the axis, the same for all cameras, is free."""
    found = [calibration.cameras[name].pose for name in world.poses]
    return motion((0, 0, heading(found, list(world.poses.values()))))


def pose_errors(calibration: Calibration, world: World) -> dict[str, tuple[float, float]]:
    """Metres and degrees."""
    frame, errors = true_from_calibrated(calibration, world), {}
    for name, true in world.poses.items():
        miss = np.linalg.inv(true) @ frame @ calibration.cameras[name].pose
        errors[name] = np.linalg.norm(miss[:3, 3]), np.degrees(Rotation.from_matrix(miss[:3, :3]).magnitude())
    return errors


def distances(points: np.ndarray, thing: Thing) -> np.ndarray:
    import open3d

    return thing.raycaster.compute_distance(open3d.core.Tensor(points.astype(np.float32)), nthreads=1).numpy()


def fused_error(stage: Rehearsal, calibration: Calibration) -> float:
    """RMS distance from the mesh of every point of a capture that was made with this calibration."""
    stage.world.item, stage.world.degrees = built_in(PAPER_TARGET), 0.0
    frame = true_from_calibrated(calibration, stage.world)
    with tempfile.TemporaryDirectory() as dataset:
        record_item(PAPER_TARGET, Path(dataset), stage.rig, calibration)
        item = open_item(Path(dataset, PAPER_TARGET))
        points = np.concatenate([moved(item.read(view).points, frame @ view.pose) for view in item.views])
    return float(np.sqrt(np.mean(distances(points, stage.world.item) ** 2)))


def main(rigs: int = 5) -> None:
    config = read_rig("sim").model_copy(update={"plan": Plan(steps=10, levels=(1,))})
    for seed in range(rigs):
        stage, start = Rehearsal(config, seed, shift=0.05, twist=10), time.process_time()
        try:
            calibration = measure(stage.rig, stage.lay_board, stage.clear_table).calibration
        except PoorCalibration as refusal:
            print(f"rig {seed}: refused: {refusal}")
            continue
        seconds = time.process_time() - start
        metres, degrees = np.max(list(pose_errors(calibration, stage.world).values()), axis=0)
        ours, floor = (fused_error(stage, used) for used in (calibration, stage.world.calibration()))
        print(
            f"rig {seed}: worst pose {1000 * metres:.2f} mm, {degrees:.3f}°; fused views {1000 * ours:.3f} mm RMS "
            f"from the mesh, {ours / floor:.3f} times that with the true poses; {seconds:.0f} s of CPU"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
