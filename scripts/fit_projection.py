"""Remake the shipped projection for the default backbone, from made-up and built-in products."""

import tempfile
from pathlib import Path

import numpy as np

from minimarket.pipeline.spotter.config import SpotterConfig
from minimarket.pipeline.spotter.runtime import SHIPPED_PROJECTION, open_backbone
from minimarket.pipeline.spotter.training.foundation import backbone_fingerprint
from minimarket.pipeline.spotter.training.made_up import made_up_source
from minimarket.pipeline.spotter.training.pretrained import find_backbone, save_backbone
from minimarket.pipeline.spotter.training.projection import feature_pairs, fit_projection
from minimarket.pipeline.spotter.training.recipe import BACKBONE
from minimarket.pipeline.synth.cutouts import Sprite
from minimarket.pipeline.synth.distractors import photographed
from minimarket.pipeline.synth.meshes import Mesh
from minimarket.pipeline.tensors import write_tensors
from minimarket.rig.sim.groceries import build
from minimarket.rig.sim.products import catalogue

PAIRS = 3000
PRODUCTS = catalogue(3000)[2000:]
"""Built-in items that no test or benchmark uses."""


def built_in(rng: np.random.Generator) -> Sprite:
    item = build(PRODUCTS[rng.integers(len(PRODUCTS))])
    return photographed(rng, Mesh(item.vertices, item.faces, item.normals, item.uv, item.tint, item.texture))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        save_backbone(run := Path(scratch), find_backbone(BACKBONE))
        pairs = feature_pairs(made_up_source(built_in), PAIRS, open_backbone(run), SpotterConfig().crop_patches, (0,))
        arrays = {name: array.astype(np.float16) for name, array in vars(fit_projection(pairs)).items()}
        write_tensors(SHIPPED_PROJECTION, arrays, {"backbone": backbone_fingerprint(run)})


if __name__ == "__main__":
    main()
