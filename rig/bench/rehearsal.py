"""Simulated rigs to try `doctor` and `calibrate` on."""

import numpy as np
from scipy.spatial.transform import Rotation

from minimarket.calibration.board import board_picture
from minimarket.calibration.solve import motion
from minimarket.rig.assembly import Rig
from minimarket.rig.config import RigConfig
from minimarket.rig.sim import things
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import PAPER_TARGET
from minimarket.rig.sim.twins import simulated_rig
from minimarket.rig.sim.world import World


def rig_with_item(config: RigConfig, seed: int = 0) -> Rig:
    return simulated_rig(World(config, built_in(PAPER_TARGET), seed))


class Rehearsal:
    """A rig whose cameras stand `shift` metres and `twist` degrees from their placements, and its operator."""

    def __init__(
        self, config: RigConfig, seed: int = 0, shift: float = 0, twist: float = 0, print_scale: float = 1
    ) -> None:
        random = np.random.default_rng(seed)
        poses = {}
        for camera in config.cameras:
            along, about = (direction / np.linalg.norm(direction) for direction in random.normal(size=(2, 3)))
            pose = poses[camera.name] = camera.placement.pose
            pose[:3, 3] += shift * along
            pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(twist * about, degrees=True).as_matrix()
        self.world = World(config, seed=seed, poses=poses)
        self.rig = simulated_rig(self.world)
        self._print_scale = print_scale

    def lay_board(self) -> None:
        """Off centre and askew, as a hand leaves it."""
        ink = np.where(board_picture(4) > 127, 225, 30).astype(np.uint8)
        height, width = np.array(ink.shape) / 4000 * self._print_scale
        self.world.item = things.board(np.dstack([ink] * 3), width, height, 0.004)
        self.world.item_pose = motion((0, 0, 0.2), (0.008, -0.005, 0))

    def clear_table(self) -> None:
        self.world.item, self.world.item_pose = None, np.eye(4)
