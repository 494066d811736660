"""Made-up samples for the tests and benchmarks of the networks."""

import numpy as np

from minimarket.models.batch import Batch


def jars(points, seed=0, count=3):
    """Positions, colours and labels of `count` half jars, each sorted by height. The reddish one is class 0."""
    random = np.random.default_rng(seed)
    jar = np.arange(points) * count // points
    angle = random.uniform(0, np.pi, points) + random.uniform(0, 2 * np.pi, count)[jar]
    height = np.arange(points) * count % points / points * 0.08
    places = random.permutation([(x, y, 0) for x in range(-2, 2) for y in range(-2, 2)])[:count] * 0.12
    xyz = np.stack([0.035 * np.cos(angle), 0.035 * np.sin(angle), height], axis=1) + places[jar]
    target = jar == random.integers(count)
    colors = np.where(target[:, None], [0.7, 0.2, 0.1], random.uniform(0, 0.7, (count, 3))[jar] * [0.4, 1, 1])
    return xyz + random.normal(0, 0.0005, xyz.shape), colors + random.uniform(0, 0.3, xyz.shape), (~target).astype(int)


def batch_of(*samples):
    return Batch.pack(*zip(*samples, strict=True))


def rounded(sample, step):
    """On a grid, as a depth camera's points are, so that many distances tie."""
    xyz, colors, labels = sample
    return np.round(xyz / step) * step, colors, labels
