import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import minimarket
from minimarket.core.camera import Pinhole
from minimarket.core.frame import Frame
from minimarket.core.pcd import write_pcd
from minimarket.rig.config import RigConfig
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import catalogue, product
from minimarket.rig.sim.world import World
from tests.rig.capture.small import record, small_settings

BALLS = {"cherry": ((200, 30, 40), 0.04), "lime": ((60, 190, 50), 0.035), "big lime": ((60, 190, 50), 0.06)}
PLUM = {"plum": ((70, 60, 210), 0.045)}
LEAST = {"views": 2, "examples": 25, "strangers": 25}
JAR, LOOK_ALIKE, BOX, CAN, BOTTLE = (product.code for product in catalogue(5))


def photograph(balls, table=True, width=320):
    """A frame of (colour, radius, x, y) balls on a slanted grey table, and the number of the ball in each pixel."""
    lens = Pinhole(width, width * 3 // 4, width * 1.2, width * 1.2, width / 2, width * 3 / 8)
    rays, up = lens.rays(), np.array([0, -0.6, -0.8])
    depth = (-0.56 / (rays @ up) * table).astype(np.float32)
    color, owner = np.full(rays.shape, 150, np.uint8), np.zeros(depth.shape, int)
    for number, (paint, radius, x, y) in enumerate(balls, 1):
        centre = np.array([x, 0.8 * y, 0.7 - 0.6 * y]) + radius * up
        along, squared = rays @ centre, (rays * rays).sum(axis=2)
        inside = along**2 - squared * (centre @ centre - radius**2)
        hit = (along - np.sqrt(inside.clip(0))) / squared
        shown = (inside > 0) & ((hit < depth) | (depth == 0))
        depth[shown], owner[shown] = hit[shown], number
        color[shown] = (0.7 + 0.3 * np.sqrt(inside[shown, None]) / radius).clip(0, 1) * paint
    return Frame(color, depth, lens), owner


def write_balls(dataset, balls):
    """Bare folders of views."""
    for name, ball in balls.items():
        for view in range(5):
            frame = photograph([(*ball, 0.02 * view, 0)], table=False, width=480)[0]
            write_pcd(dataset / name / f"{view}.pcd", frame.cloud().without_holes())
    return dataset


def write_backbone(folder):
    """A tiny DINOv2 of random weights."""
    torch.manual_seed(0)
    shapes = {"embeddings.patch_embeddings.projection": (64, 3, 14, 14)}
    weights = {"embeddings.cls_token": torch.zeros(1, 1, 64), "embeddings.position_embeddings": torch.zeros(1, 17, 64)}
    for layer in (f"encoder.layer.{index}." for index in range(3)):
        attention = ("attention.query", "attention.key", "attention.value", "output.dense")
        shapes |= {f"{layer}attention.{name}": (64, 64) for name in attention}
        shapes |= {f"{layer}mlp.fc1": (64, 64), f"{layer}mlp.fc2": (64, 64)}
        for index in "12":
            weights[f"{layer}layer_scale{index}.lambda1"] = torch.full((64,), 0.5)
            weights |= {f"{layer}norm{index}.weight": torch.ones(64), f"{layer}norm{index}.bias": torch.zeros(64)}
    for name, shape in shapes.items():
        weights |= {f"{name}.weight": 0.05 * torch.randn(shape), f"{name}.bias": torch.randn(shape[0])}
    save_file(weights, folder / "model.safetensors")
    return str(folder)


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    return write_balls(tmp_path_factory.mktemp("balls"), BALLS)


@pytest.fixture(scope="session")
def ball_run(balls, backbone, tmp_path_factory):
    """Quick, for the tests of what a run holds. Its backbone is random, so it recognises nothing."""
    return minimarket.train(balls, tmp_path_factory.mktemp("balls_run"), backbone=backbone, recipe=LEAST).folder


def capture(dataset, code, thing=None, **options):
    settings = small_settings(cameras=2, steps=6, levels=(1.0,))
    for camera in settings["cameras"]:
        camera |= {"color": "640x480", "placement": camera["placement"] | {"distance": 0.5, "aim": 0.08}}
    world = World(RigConfig.model_validate(settings), thing or built_in(code))
    record(world, dataset, code=code, name=product(code).name, **options)


@pytest.fixture(scope="session")
def groceries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groceries")
    for code in (JAR, LOOK_ALIKE, BOX, CAN):
        capture(folder, code)
    return folder


@pytest.fixture(scope="session")
def run(groceries, tmp_path_factory):
    """With the real backbone, which is fetched."""
    return minimarket.train(groceries, tmp_path_factory.mktemp("spotter"), recipe={"examples": 90}).folder


@pytest.fixture(scope="session")
def spotter(run):
    return minimarket.load_run(run)


@pytest.fixture(scope="session")
def table():
    """The run has not learnt the bottle."""
    return minimarket.make_scene([JAR, BOX, CAN, BOTTLE], seed=1, count=4)
