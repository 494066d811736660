import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.proposals import best_overlaps, simulated
from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame
from minimarket.core.imaging import nearest, resized
from minimarket.models.spotter import spec
from minimarket.models.spotter.segmenter import Segmenter
from minimarket.pipeline.spotter.preprocess import output_size, segmenter_inputs
from minimarket.pipeline.spotter.proposals import decode, propose
from minimarket.pipeline.spotter.runtime import SHIPPED_SEGMENTER, open_onnx
from minimarket.pipeline.spotter.training.segmenter import (
    SegmenterTrainer,
    load_segmenter,
    save_segmenter,
    tune_segmenter,
)
from minimarket.pipeline.spotter.training.segmenter_data import ReplayPool, training_sample
from minimarket.pipeline.synth.mesh_scenes import mesh_scene
from minimarket.pipeline.synth.scenes import make_props
from minimarket.pipeline.synth.shapes import made_up_mesh
from minimarket.pipeline.tensors import write_tensors


@pytest.fixture(scope="module")
def segmenter():
    return open_onnx(SHIPPED_SEGMENTER, 1)


@pytest.fixture(scope="module")
def tables():
    return simulated("table", 3)


@pytest.fixture(scope="module")
def props():
    return make_props(8, (0,))


def overlaps(scenes, segmenter, change=lambda scene: scene.data):
    found = np.concatenate([best_overlaps(scene, propose(change(scene), segmenter).labels) for scene in scenes])
    assert len(found) >= 15
    return found


def test_the_shipped_weights_segment_tables(segmenter, tables):
    assert (overlaps(tables, segmenter) > 0.5).mean() >= 0.85


def test_the_shipped_weights_part_touching_copies_on_shelves(segmenter):
    assert (overlaps(simulated("shelf", 2), segmenter) > 0.5).mean() >= 0.75


def test_colour_alone_will_do(segmenter, tables):
    found = overlaps(tables, segmenter, lambda scene: replace(scene.data, depth=np.zeros_like(scene.data.depth)))
    assert (found > 0.5).mean() >= 0.4


def test_the_background_needs_no_depth(segmenter, tables):
    def cut_away(scene):
        return replace(scene.data, depth=scene.data.depth * (scene.labels.reshape(scene.data.depth.shape) > 0))

    assert (overlaps(tables, segmenter, cut_away) > 0.5).mean() >= 0.85


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (333, 251), (1920, 1080)])
def test_any_size_of_frame_is_labelled_at_its_own_size(segmenter, tables, size):
    frame = tables[0].data
    frame = Frame(resized(frame.color, *size), nearest(frame.depth, *size), frame.camera.resized(*size))
    proposals = propose(frame, segmenter)
    assert proposals.labels.shape == size[::-1]
    assert proposals.labels.dtype == np.int16
    assert proposals.labels.max() <= len(proposals)
    if size[0] > 300:
        assert set(np.unique(proposals.labels)) == set(range(len(proposals) + 1)) != {0}
        assert proposals.objectness[0] == 0
        assert 0.5 < proposals.objectness[1:].min() <= proposals.objectness.max() <= 1


def test_no_foreground_gives_no_proposals():
    proposals = decode(np.full((spec.OUTPUT_CHANNELS, 16, 16), -5, np.float32), 40, 30)
    assert len(proposals) == 0
    assert not proposals.labels.any()


def test_a_far_frame_takes_no_more_than_the_capped_work(tables):
    frame = tables[0].data
    assert output_size(replace(frame, depth=frame.depth * 10)) == (192, 256)


def test_embeddings_join_across_a_faint_boundary_and_part_what_touches():
    truth = np.zeros((32, 64), int)
    truth[8:24, 4:40], truth[8:24, 40:60] = 1, 2
    dense = np.zeros((spec.OUTPUT_CHANNELS, *truth.shape), np.float32)
    dense[spec.FOREGROUND], dense[spec.BOUNDARY] = np.where(truth, 6, -6), -5
    dense[spec.BOUNDARY, :, [20, 40]] = -1
    dense[-1] = 3 * truth
    # The boundary's own column may go to either side.
    truth, labels = (np.delete(image, 40, axis=1) for image in (truth, decode(dense, 64, 32).labels))
    assert len(set(zip(truth.ravel(), labels.ravel(), strict=True))) == len(np.unique(labels)) == 3


def test_onnx_gives_torchs_answer_for_a_batch_of_another_size(segmenter, tables):
    inputs = [np.stack(pair) for pair in zip(*(segmenter_inputs(t.data, 48, 80) for t in tables[:2]), strict=True)]
    with torch.no_grad():
        expected = load_segmenter()(*map(torch.from_numpy, inputs)).numpy()
    np.testing.assert_allclose(segmenter(*inputs), expected, atol=2e-3)


def test_the_assets_are_under_ten_megabytes():
    assert (
        SHIPPED_SEGMENTER.stat().st_size
        <= sum(file.stat().st_size for file in SHIPPED_SEGMENTER.parent.iterdir())
        < 10_000_000
    )


def test_another_networks_weights_are_refused(tmp_path):
    write_tensors(tmp_path / "segmenter.safetensors", {"weight": np.zeros(3)})
    with pytest.raises(MinimarketError, match="from another run"):
        load_segmenter(tmp_path / "segmenter.safetensors")


def test_a_new_network_learns(props):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    meshes = [made_up_mesh(rng, texture) for texture in props.surfaces]
    pool = ReplayPool(2, [training_sample(*mesh_scene(rng, meshes, props, 128)) for _ in range(2)], torch.device("cpu"))
    trainer, losses = SegmenterTrainer(Segmenter(), pool, batch=2), []
    for _ in range(30):
        trainer.loss.zero_()
        trainer.step(0)
        losses.append(trainer.loss.item())
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])


def test_tuning_stops_at_its_deadline_and_keeps_what_was_known(props, tables, tmp_path):
    reports = []
    cutouts = [props.strangers[:2]]
    tuned = tune_segmenter(
        load_segmenter(), cutouts, props, 4, 10**6, 0, time.monotonic(), lambda *r: reports.append(r)
    )
    assert reports[-1] == ("Tuning the segmenter", 1, 1)
    assert not torch.equal(tuned.color.weight, load_segmenter().color.weight)
    save_segmenter(tmp_path / "tuned.onnx", tuned)
    assert (overlaps(tables, open_onnx(tmp_path / "tuned.onnx", 1)) > 0.5).mean() >= 0.85
