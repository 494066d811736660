"""A small simulated rig, and measures of a capture against the truth."""

import numpy as np
import open3d as o3d

from minimarket.core.camera import moved
from minimarket.rig.capture.capturing import record_item
from minimarket.rig.config import RigConfig
from minimarket.rig.sim.faults import Faults
from minimarket.rig.sim.products import PAPER_TARGET
from minimarket.rig.sim.twins import simulated_rig

CODE = PAPER_TARGET


def small_settings(cameras=2, steps=6, levels=(0.4, 1.0)):
    places = [(0, 25), (130, 50), (250, 35)]
    return {
        "plan": {"steps": steps, "levels": list(levels)},
        "cameras": [
            {
                "name": "abc"[index],
                "driver": "sim",
                "depth": "320x180",
                "color": "320x240",
                "placement": {"azimuth": azimuth, "elevation": elevation, "distance": 0.4, "aim": 0.07},
            }
            for index, (azimuth, elevation) in enumerate(places[:cameras])
        ],
        "table": {"driver": "sim", "radius": 0.12},
        "light": {"driver": "sim"},
    }


def small_config(**changes):
    return RigConfig.model_validate(small_settings(**changes))


def record(world, dataset, faults=(), calibration=None, code=CODE, **options):
    """Capture in `world`, and return the result with the events."""
    events = []
    rig = simulated_rig(world, faults=Faults(faults))
    return record_item(code, dataset, rig, calibration or world.calibration(), listen=events.append, **options), events


def fused(item, views=None):
    return np.concatenate([moved(item.read(view).points, np.array(view.pose)) for view in views or item.views])


def distances(thing, points):
    return thing.raycaster.compute_distance(o3d.core.Tensor(points.astype(np.float32)), nthreads=1).numpy()
