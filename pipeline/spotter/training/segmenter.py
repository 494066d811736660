"""Load, train, tune and save the segmenter."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError

from minimarket.core.errors import Progress
from minimarket.core.files import whole
from minimarket.dataset.item import Item
from minimarket.models.ops.precision import fastest, mixed
from minimarket.models.spotter import spec
from minimarket.models.spotter.muon import Muon
from minimarket.models.spotter.segmenter import Segmenter, segmenter_loss
from minimarket.pipeline.spotter.runtime import SHIPPED_SEGMENTER
from minimarket.pipeline.spotter.training.onnx_export import export_onnx_network
from minimarket.pipeline.spotter.training.segmenter_data import SCENE_SIDE, ReplayPool, Sample, training_sample
from minimarket.pipeline.synth.cutouts import Sprite, item_sprites
from minimarket.pipeline.synth.mesh_scenes import mesh_scene
from minimarket.pipeline.synth.scenes import Props, make_props, staged
from minimarket.pipeline.synth.seeded import make
from minimarket.pipeline.synth.shapes import made_up_mesh
from minimarket.pipeline.synth.textures import packaging
from minimarket.pipeline.tensors import damaged, read_tensors, write_tensors

_HALF = ".half"
_MUON_RATE = 0.01
_ADAM_RATE = 0.003
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.75
"""The rate falls to nothing over this last share of the schedule."""
_MAX_GRADIENT_NORM = 5
_TUNING_RATE = 0.05
"""As a share of the rates above. Tuning should add to what the network knows, not replace it."""
_TUNING_BATCH = 4
_TUNING_MESHES = 200
_TUNING_VIEWS = 24


def load_segmenter(path: Path = SHIPPED_SEGMENTER) -> Segmenter:
    """From an ONNX file that `save_segmenter` wrote, or from a checkpoint that `write_weights` did."""
    network = Segmenter()
    try:
        if path.suffix == ".onnx":
            stored = onnx.load_from_string(path.read_bytes()).graph.initializer
            state = {one.name.removesuffix(_HALF): torch.tensor(onnx.numpy_helper.to_array(one)) for one in stored}
            counts = {name: count for name, count in network.state_dict().items() if not count.is_floating_point()}
            network.load_state_dict(state | counts)
        else:
            network.load_state_dict(read_tensors(path, "torch")[0])
    except (RuntimeError, DecodeError):
        raise damaged(path) from None
    return network.eval()


def write_weights(path: Path, network: Segmenter, notes: dict[str, float] | None = None) -> None:
    """In half precision."""
    state = network.state_dict()
    write_tensors(
        path, {name: each.half() if each.is_floating_point() else each for name, each in state.items()}, notes
    )


def save_segmenter(path: Path, network: Segmenter) -> None:
    """As ONNX, with its weights unfolded and in half precision: so one small file serves ONNX Runtime and torch."""
    rows, columns = 2 * spec.COARSEST_STRIDE, 3 * spec.COARSEST_STRIDE
    inputs = {
        "image": torch.zeros(1, rows * spec.IMAGE_STRIDE, columns * spec.IMAGE_STRIDE, 3, dtype=torch.uint8),
        "depth_features": torch.zeros(1, rows, columns, spec.DEPTH_CHANNELS),
    }
    with whole(path) as partial:
        export_onnx_network(network.cpu().eval(), inputs, "dense_logits", partial, folded=False)
        model = onnx.load_from_string(partial.read_bytes())
        for weights in model.graph.initializer:
            name, values = weights.name, onnx.numpy_helper.to_array(weights).astype(np.float16)
            weights.CopyFrom(onnx.numpy_helper.from_array(values, name + _HALF))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [name + _HALF], [name], to=onnx.TensorProto.FLOAT))
        partial.write_bytes(model.SerializeToString())


class SegmenterTrainer:
    """Trains `network` in place, on the pool's device. `rate` scales the learning rates."""

    def __init__(self, network: Segmenter, pool: ReplayPool, batch: int, rate: float = 1) -> None:
        self.network = network.to(pool.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.pool, self.batch, self.rate, self.steps = pool, batch, rate, 0
        self.loss = torch.zeros((), device=pool.device)
        """A running mean."""
        inner = {
            name: weight
            for name, weight in network.named_parameters()
            if weight.ndim == 4 and not name.startswith("heads")
        }
        rest = [weight for name, weight in network.named_parameters() if name not in inner]
        self._muon_rate, self._adam_rate = (torch.zeros((), device=pool.device) for _ in range(2))
        self._optimisers = (
            Muon(inner.values(), self._muon_rate),
            torch.optim.Adam(rest, self._adam_rate, (0.9, 0.98), fused=True, capturable=pool.device.type == "cuda"),
        )
        self._step = _as_cuda_graph(self._learn) if pool.device.type == "cuda" else self._learn

    def step(self, done: float) -> None:
        """`done` is the share of the schedule that is behind us."""
        self.steps += 1
        rate = self.rate * min(1, self.steps / (_WARM_UP_STEPS * self.rate), max(1 - done, 0) / _DECAY_SHARE)
        self._muon_rate.fill_(_MUON_RATE * rate)
        self._adam_rate.fill_(_ADAM_RATE * rate)
        self._step()

    def _learn(self) -> None:
        image, depth_features, targets = self.pool.batch(self.batch)
        kind = fastest(image.device)
        with mixed(image.device, torch.float32 if kind == torch.float16 else kind):  # float16 needs a scaled loss.
            out = self.network(image, depth_features)
        loss = segmenter_loss(out, targets[..., 0], targets[..., 1] / 255, targets[..., 2] / 255)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        for optimiser in self._optimisers:
            optimiser.step()
        self.network.zero_grad()
        self.loss.lerp_(loss.detach(), 0.02)


def _as_cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    """The network is so small that launching its kernels one by one would take longer than running them."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def tune_on_items(
    path: Path,
    items: Sequence[Item],
    workplace: Sequence[np.ndarray],
    scenes: int,
    epochs: int,
    seed: int,
    deadline: float,
    progress: Progress,
) -> None:
    """Write the shipped segmenter, tuned on a lab's items and pictures of its workplace, to `path`."""
    cutouts = [item_sprites(item, min(_TUNING_VIEWS, scenes), (seed,)) for item in items[:: len(items) // scenes + 1]]
    props = make_props(min(scenes // 3 + 8, _TUNING_MESHES), (seed,), workplace, deadline)
    save_segmenter(path, tune_segmenter(load_segmenter(), cutouts, props, scenes, epochs, seed, deadline, progress))


def tune_segmenter(
    network: Segmenter,
    item_cutouts: Sequence[Sequence[Sprite]],
    props: Props,
    scenes: int,
    epochs: int,
    seed: int,
    deadline: float,
    progress: Progress,
) -> Segmenter:
    """Tune `network` in place on a lab's items and backgrounds, on a GPU if there is one, and return it on the CPU.

    It sees `scenes` scenes `epochs` times, or as many as `deadline`, which is of `time.monotonic`, allows.
    """
    meshes = make(
        lambda rng, _: made_up_mesh(rng, packaging(rng, props.photos, 192, 192)), min(scenes, _TUNING_MESHES), (seed, 0)
    )

    def sample(rng: np.random.Generator, index: int) -> Sample:
        """Every other scene is of made-up products, so that the network does not forget them."""
        if index % 2:
            return training_sample(*mesh_scene(rng, meshes, props, SCENE_SIDE))
        return training_sample(*staged(rng, item_cutouts, props, SCENE_SIDE))

    start = time.monotonic()
    composed_by = start + (deadline - start) / 4
    samples = make(sample, scenes, (seed, 1), composed_by, done=lambda share: progress("Composing scenes", share, 1))
    torch.manual_seed(seed)
    pool = ReplayPool(len(samples), samples, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    trainer = SegmenterTrainer(network, pool, _TUNING_BATCH, _TUNING_RATE)
    start, steps, done = time.monotonic(), max(epochs * len(samples) / _TUNING_BATCH, 1), 0.0
    while done < 1:
        trainer.step(done)
        done = min(1, max(trainer.steps / steps, (time.monotonic() - start) / max(deadline - start, 1e-9)))
        progress("Tuning the segmenter", done, 1)
    return network.cpu().eval()
