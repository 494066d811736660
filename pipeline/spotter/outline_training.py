"""Teach the outliner, on composed scenes whose backbone tokens are computed once and kept."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from minimarket.core.imaging import nearest, resized
from minimarket.models.ops.precision import fastest, mixed
from minimarket.models.spotter.orthogonal import Orthogonal
from minimarket.models.spotter.outliner import Outliner, outline_loss
from minimarket.pipeline.spotter.grouping import group
from minimarket.pipeline.spotter.inputs import BUSY, CELL, PATCH, outliner_inputs, patch_tokens
from minimarket.pipeline.spotter.runtime import Network
from minimarket.pipeline.synth.cutouts import Sprite
from minimarket.pipeline.synth.scenes import Props, scene
from minimarket.pipeline.tensors import read_tensors, write_tensors

PATCHES = 16
"""Along each side of a training scene."""
_TOKEN_STEPS = 24
BATCH = 6
_REPORTS = 20


@dataclass(frozen=True)
class Lesson:
    """One scene in a byte a value: half a megabyte."""

    picture: np.ndarray
    relief: np.ndarray
    tokens: np.ndarray
    truth: np.ndarray
    """Owner, cover and edge."""


def lesson(rng: np.random.Generator, items: Sequence[Sequence[Sprite]], props: Props, backbone: Network) -> Lesson:
    frame, owner = scene(rng, items, props, PATCHES * PATCH)
    picture, relief = outliner_inputs(frame, PATCHES, PATCHES)
    tokens = patch_tokens(picture, relief, backbone, BUSY * rng.uniform(0.7, 1.7))
    side = PATCHES * CELL
    edge = cv2.morphologyEx(owner, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    shares = [resized((picture > 0) * np.uint8(255), side, side) for picture in (owner, edge)]
    truth = np.stack([nearest(owner, side, side), *shares])
    return Lesson(picture, _bytes(relief * 127), _bytes(tokens * _TOKEN_STEPS), truth)


class OutlineTrainer:
    def __init__(self, token_width: int, seed: int, device: str) -> None:
        torch.manual_seed(seed)
        self.seed, self.device = seed, device
        self.network = Outliner(token_width).to(device).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.step, self.done = 0, 0.0
        """`done` is the share of the schedule that is behind us."""
        inner = {
            name: weight
            for name, weight in self.network.named_parameters()
            if weight.ndim == 4 and not name.startswith("heads")
        }
        rest = [weight for name, weight in self.network.named_parameters() if name not in inner]
        self.optimisers = (Orthogonal(inner.values(), lr=0.02), torch.optim.Adam(rest, lr=0.006, betas=(0.9, 0.98)))

    def train(
        self, lessons: Sequence[Lesson], steps: int, seconds: float, report: Callable[[float | None], None]
    ) -> None:
        """Go on until the schedule ends, by steps or by the clock. `report` gets the mean loss now and then."""
        began, start, losses = self.done, time.monotonic(), []
        rng = np.random.default_rng([self.seed, self.step])
        order: list[int] = []
        while self.done < 1:
            if len(order) < BATCH:
                order += rng.permutation(len(lessons)).tolist()
            losses.append(self._learn([lessons[order.pop()] for _ in range(min(BATCH, len(order)))]))
            self.step += 1
            before = self.done
            self.done = min(1, max(before + 1 / steps, began + (1 - began) * (time.monotonic() - start) / seconds))
            due = int(self.done * _REPORTS) > int(before * _REPORTS)
            report(float(np.mean(losses)) if due else None)
            losses = [] if due else losses

    def score(self, lessons: Sequence[Lesson]) -> float:
        """The mean IoU of each thing with the outline that fits it best."""
        self.network.eval()
        overlaps = []
        for one in lessons:
            with torch.no_grad():
                maps = self.network(*self._batch([one])[:3])[0].cpu().numpy()
            owner = one.truth[0].astype(np.int64)
            found = group(maps, *owner.shape[::-1]).numbered()
            shared = np.zeros((owner.max() + 1, found.max() + 2))
            np.add.at(shared, (owner, found), 1)
            iou = shared / (shared.sum(0) + shared.sum(1, keepdims=True) - shared + 1e-9)
            overlaps += iou[1:, 1:].max(axis=1)[shared[1:].sum(1) >= 40].tolist()
        return float(np.mean(overlaps)) if overlaps else 0.0

    def save(self, path: Path) -> None:
        """Momentum is not kept: it rebuilds in a few steps."""
        write_tensors(path, self.network.state_dict(), {"step": self.step, "done": self.done})

    def load(self, path: Path) -> None:
        state, notes = read_tensors(path, "torch")
        self.step, self.done = notes["step"], notes["done"]
        self.network.load_state_dict(state)

    def _learn(self, lessons: Sequence[Lesson]) -> float:
        picture, relief, tokens, truth = self._batch(lessons)
        # Now and then one sense is taken away, so that the network can do without it.
        relief = relief * (torch.rand(len(lessons), 1, 1, 1, device=self.device) > 0.06)
        self.network.train()
        kind = fastest(picture.device)
        with mixed(picture.device, torch.float32 if kind == torch.float16 else kind):  # float16 needs a scaled loss.
            maps = self.network(picture, relief, tokens)
        loss = outline_loss(maps, truth[:, 0], truth[:, 1] / 255, truth[:, 2] / 255)
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5)
        for optimiser in self.optimisers:
            rate = min(1, (self.step + 1) / 15, 0.02 + (1 - self.done) / 0.7)
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate
            optimiser.step()
        return loss.item()

    def _batch(self, lessons: Sequence[Lesson]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        picture, relief, tokens, truth = (
            torch.from_numpy(np.stack([getattr(one, part) for one in lessons])).to(self.device)
            for part in ("picture", "relief", "tokens", "truth")
        )
        return picture, relief / 127, tokens / _TOKEN_STEPS, truth


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(-127, 127).astype(np.int8)
