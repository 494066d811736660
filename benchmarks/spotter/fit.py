"""Fit the weights of spotter's score, and write them into the package.

python -m benchmarks.spotter.fit DATA WORK [--format-1 RUN]

It also leaves in WORK the weights fitted without each source of real frames, by which the benchmark scores that source.
RUN is a format 1 run of the YCB items, for the weights of items that have no surface.
"""

import argparse
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import minimarket
from benchmarks.spotter import inputs
from minimarket.pipeline.spotter import score
from minimarket.pipeline.spotter.resolve import LEFT_OVER, mended_mask

PIXELS = ("lead", "iou", "unexplained", "seamless", "print", "chroma", "recolored", "one_view")
TERMS = {
    "product": (*PIXELS, "tokens"),
    "before_tokens": PIXELS,
    "flavour": ("worst_print", "worst_color", "recolored", "lead"),
    "size": ("size_error",),
    "calibrated": ("weaker",),
    "unposed": ("similarity", "lead"),
    "rival": ("misfit", "iou", "tokens", "worst_print"),
}
SIMULATED_WEIGHT = 0.3
"""Simulated candidates are many and easy, so each counts less than a real one."""
EXTRA_WEIGHT = 0.3
"""Of a wrong candidate that the default settings would not try, or that is from the other catalogue's frames."""
TWIN_WEIGHT = 2.0
"""The real frames have no unknown flavours, so the simulated ones stand in for those too."""
_NUMBERS = itertools.count()
LEFT_OUT_FILE = "left-out-weights.json"


@contextmanager
def using(weights: dict) -> Iterator[None]:
    with patch.object(score, "weights", lambda: weights):
        yield


def collect(spotter, scenes, weight: float, wrong_weight: float, simulated: bool = False) -> list[dict]:
    """A row for each candidate. Those beyond the margin stand for an unknown product's nearest item."""
    catalogue, rows = spotter.recogniser.catalogue, []
    margin = catalogue.config.margin
    with patch.object(catalogue, "config", catalogue.config.model_copy(update={"margin": 0.15, "min_chance": 0})):
        for scene in scenes:
            frame = scene.data
            truth = scene.labels.reshape(frame.depth.shape)
            for found in spotter.predict(frame):
                next_number = next(_NUMBERS)
                own, nearest = [], max((one.measures["similarity"] for one in found.candidates), default=0)
                for one in found.candidates:
                    box, mask = mended_mask(one)
                    under = np.bincount(truth[box][mask & (frame.depth[box] > 0)], minlength=1)
                    if not under.any() or (label := int(under.argmax())) in scene.ignore:
                        continue
                    code, extra = scene.items.get(label, ""), one.measures["similarity"] < nearest - margin
                    row = {"source": "" if simulated else inputs.source_of(scene.name), "right": code == one.key}
                    row |= {"twin": bool(code) and inputs.are_twins(code, one.key), "posed": bool(one.comparison)}
                    row["weight"] = weight * (1 if row["right"] else min(wrong_weight, EXTRA_WEIGHT if extra else 1))
                    row |= {"scene": scene.name, "proposal": next_number}
                    row["resized"] = row["twin"] and code[11] != one.key[11] and code[:2] == "29"
                    row["weight"] *= TWIN_WEIGHT if row["twin"] and not row["resized"] else 1
                    own.append((one, row | one.measures))
                rows += [row for _, row in own]
                for (a, first), (b, second) in itertools.permutations(own, 2):
                    if first["right"] != second["right"] and a.key != b.key and a.comparison and b.comparison:
                        rows.append(first | score.contest(a, b) | {"weight": weight, "pair": (a.measures, b.measures)})
    return rows


def logistic(rows: Sequence[dict], truth: Sequence[bool], terms: Sequence[str], bias: bool = True) -> dict[str, float]:
    """Newton's method, with a unit Gaussian prior on each standardised weight."""
    x = np.array([[row[term] for term in terms] for row in rows])
    y, w = np.array(truth, float), np.array([row["weight"] for row in rows])
    mean, spread = x.mean(axis=0) * bias, x.std(axis=0) + 1e-9
    z = np.column_stack([(x - mean) / spread, np.full(len(x), float(bias))])
    beta, prior = np.zeros(len(terms) + 1), np.diag([1.0] * len(terms) + [1e-3])
    for _ in range(20):
        p = 1 / (1 + np.exp(-(z @ beta).clip(-30, 30)))
        beta -= np.linalg.solve((z.T * (w * p * (1 - p))) @ z + prior, z.T @ (w * (p - y)) + prior @ beta)
    slopes = beta[:-1] / spread
    return dict(zip([*terms, "bias"], np.append(slopes, beta[-1] - mean @ slopes).round(3).tolist(), strict=True))


def fit(rows: Sequence[dict], terms: dict = TERMS) -> dict[str, dict[str, float]]:
    singles = [row for row in rows if "pair" not in row]
    posed, unposed = ([row for row in singles if row["posed"] == kind] for kind in (True, False))
    # A right item on several objects is parted from the rest, and judged again.
    plain = [row for row in posed if not row["twin"] and not (row["right"] and row["unexplained"] > LEFT_OVER)]

    def regression(name: str, own: list[dict]) -> dict[str, dict[str, float]]:
        return {name: logistic(own, [row["right"] for row in own], terms[name], name != "rival")} if own else {}

    resized = [row | {"weight": EXTRA_WEIGHT * row["weight"]} for row in posed if row["resized"]]
    weights = score.weights() | regression("product", plain + resized) | regression("before_tokens", plain + resized)
    weights |= regression("unposed", unposed)
    with using(weights):  # These matter only where the product fits.
        alike = [row for row in posed if (row["right"] or row["twin"]) and not row["one_view"]]
        alike = [row for row in alike if score.odds("product", row) > 0]
        pairs = [row for row in rows if "pair" in row and min(score.odds("product", one) for one in row["pair"]) > -2]
        weights |= regression("flavour", [row for row in alike if not row["resized"]]) | regression("rival", pairs)
        weights |= regression("size", [row for row in alike if row["right"] or row["resized"]])
        # A proposal's leading candidate is the one that is reported, so the score is calibrated on those.
        real = [row | {"weaker": score.weaker(row)} for row in plain if row["source"]]
    leaders = {row["proposal"]: row for row in sorted(real, key=lambda row: row["weaker"])}.values()
    return weights | regression("calibrated", [row for row in leaders if row["weaker"] > -3])


def gather(lab: inputs.Lab, format_1: Path | None) -> list[dict]:
    ycb, hope, sim = map(lab.spotter, ("ycb", "hope", "sim"))
    without_toys = [scene for scene in lab.frames("ycb") if inputs.source_of(scene.name) not in ("hope", "m2t2")]
    scenes = lab.simulated(inputs.KNOWN, "table", 500, 14) + lab.simulated(inputs.KNOWN, "shelf", 520, 4)
    scenes += lab.simulated(inputs.LEFT_OUT_FOR_FITTING, "table", 540, 8)
    scenes += lab.simulated(inputs.OTHER_FLAVOURS, "table", 560, 10)
    scenes += lab.simulated(inputs.OTHER_SIZES, "table", 580, 10)
    rows = collect(ycb, lab.frames("ycb"), 1, 1) + collect(hope, lab.frames("hope"), 1, 1)
    rows += collect(ycb, lab.frames("hope"), 1, EXTRA_WEIGHT) + collect(hope, without_toys, 1, EXTRA_WEIGHT)
    rows += collect(lab.spotter("ycb-bare"), lab.frames("ycb"), EXTRA_WEIGHT, 1)
    rows += collect(sim, scenes, SIMULATED_WEIGHT, 1, simulated=True)
    return rows + (collect(minimarket.load_run(format_1), lab.frames("ycb"), 1, 1) if format_1 else [])


def write(rows: list[dict], work: Path) -> None:
    sources = sorted({row["source"] for row in rows} - {""})
    left_out = {source: fit([row for row in rows if row["source"] != source]) for source in sources}
    (work / LEFT_OUT_FILE).write_text(json.dumps(left_out))
    score.WEIGHTS.write_text(json.dumps(fit(rows), indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--format-1", type=Path)
    given = parser.parse_args()
    write(gather(inputs.Lab(given.data, given.work), given.format_1), given.work)
