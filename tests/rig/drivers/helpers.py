import time

import numpy as np

from minimarket.calibration.solve import motion
from minimarket.core.camera import Pinhole
from minimarket.rig.devices import FrameMissed, Optics, Snapshot

PATIENCE = 120
"""Seconds. Every wait is for a state, and this only keeps a broken test from hanging."""
QUICK = {"speed": 720, "acceleration": 10000, "settle": 0}
OPTICS = Optics(
    Pinhole(64, 48, 50, 51, 31, 24),
    Pinhole(80, 60, 70, 71, 40, 29, (0.125, -0.0625, 0, 0, 0)),
    motion((0.01, 0.02, 0.3), (0.015, 0.001, 0)),
    0.00025,
)


def plain_film(degrees, level):
    """Depth spells the angle and red the level."""
    color = np.zeros((60, 80, 3), np.uint8)
    color[..., 0] = round(200 * level)
    return Snapshot(np.full((48, 64), round(1000 + degrees), np.uint16), color, OPTICS)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def snap(camera, now=time.monotonic, sleep=time.sleep):
    """A busy machine can drop a frame, as a real one does."""
    deadline = now() + PATIENCE
    while True:
        start = now()
        watching = camera.watch(start, start + camera.hold)
        sleep(camera.hold)
        if not isinstance(watching.exception(PATIENCE), FrameMissed) or now() > deadline:
            return watching.result()
