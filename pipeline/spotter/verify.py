"""Render and compare: measure how well a posed item agrees with the frame in shape, colour, print and tokens."""

from functools import cached_property

import cv2
import numpy as np

from minimarket.core.imaging import disc, resized
from minimarket.pipeline.spotter.align import MaskedBlur, Posed
from minimarket.pipeline.spotter.embed import GREY, PATCH
from minimarket.pipeline.spotter.pose import PEDESTAL, Observation, tone
from minimarket.pipeline.spotter.projection import Projection
from minimarket.pipeline.spotter.runtime import Network

_OPPONENT = np.array([[1, 1, 1], [1.5, -1.5, 0], [0.87, 0.87, -1.73]], np.float32) / 3
"""From tones to brightness, red against green, and yellow against blue."""
_RIM = 0.003
"""Metres by which a mask's edge may be off."""
_REGION = 0.003
"""Metres: the blur over which a local difference is pooled, about a letter of a product's name."""
_SHADING = 0.012
"""Metres. A change of brightness that is smoother than this is put down to the light."""
_NOISE = 0.02
"""A difference in tone that any two images show."""
_PRINTED = 0.0055
"""The variance of tone, in the band of print, at which a surface counts half as printed and half as plain."""
_OTHER_SIZE = 0.15
"""A log ratio of lengths beyond which a pack is plainly of another size."""
_SAME_TONE = 0.12
"""A step in tone below which there is no edge."""
_MOST_CAST = 0.25
"""The largest colour cast, in tone, that is put down to a camera's white balance."""
_RIDGE = np.diag([0.003] * 3 + [0.02] * 3)
"""Holds the colour map near no change, and the shading near none."""
_RIVAL_CELL = 0.002
"""Metres across a cell of the grid on which two candidates are compared."""


class Comparison:
    def __init__(self, posed: Posed, seen: Observation) -> None:
        self.posed, self.seen, self._mask = posed, seen, posed.inner
        self._rendered = tone(posed.image.color)
        blur = MaskedBlur(self._mask, 1.0)
        self._here, there = (blur(cv2.transform(image, _OPPONENT)) for image in (posed.window.tone, self._rendered))
        self._plain = there
        self._there = _relit(self._here, there, posed)

    def pixel_measures(self) -> dict[str, float]:
        return self._shape() | self._print() | self._local()

    def token_similarity(self, backbone: Network, projection: Projection) -> float:
        """The rendering goes through the backbone in the proposal's own crop, so the tokens pair off patch by patch."""
        posed, region, crop = self.posed, self.seen.region, self.seen.features.crop
        near = cv2.dilate(posed.silhouette.view(np.uint8), disc(2))
        image = cv2.copyTo(posed.window.color, near, np.full_like(posed.window.color, GREY))
        cv2.copyTo(self._lit(), posed.silhouette.view(np.uint8), image)
        image, near = (posed.window.in_box_of(region, each) for each in (image, near * np.uint8(255)))
        tokens = crop.tokens([crop.warp(image)[0]], backbone)[0, 1:]
        cover = cv2.warpAffine(near, crop.matrix, crop.alpha.shape[::-1]) * crop.alpha
        weights = resized(cover, *(side // PATCH for side in cover.shape[::-1])).ravel()[crop.chosen] + 0.01
        cosines = np.einsum("nd,nd->n", projection.descriptors(tokens), self.seen.descriptors) / 127
        return float(weights @ cosines / weights.sum())

    @cached_property
    def misfit(self) -> np.ndarray:
        """On a grid over the proposal's box: how badly each cell fits, as a log-likelihood. NaN where none shows."""
        window, region = self.posed.window, self.seen.region
        error = np.log1p(np.square(self._excess.sum(axis=2) / (2 * _NOISE)))
        error = window.in_box_of(region, np.where(self._well_seen, error, np.float32("nan")))
        zoom = min(1, region.distance / region.frame.camera.fx / _RIVAL_CELL)
        return resized(error, *(max(1, round(side * zoom)) for side in error.shape[::-1]))

    def _shape(self) -> dict[str, float]:
        def count(mask: np.ndarray) -> int:
            return int(np.count_nonzero(mask))

        posed = self.posed
        wide = cv2.dilate(posed.silhouette.view(np.uint8), disc(max(1, round(_RIM / posed.window.pixel)))) > 0
        return {
            "iou": count(posed.shown) / count(posed.own | (posed.silhouette & (posed.gap > -1))),
            "unexplained": count(posed.window.own & ~wide) / max(count(posed.window.own), 1),
            "size_error": min(abs(float(np.log(posed.scale))), _OTHER_SIZE),
            "seamless": self._seamless(wide),
        }

    def _seamless(self, wide: np.ndarray) -> float:
        """The share of the silhouette's edge across which neither colour nor depth changes, as on a bare table."""
        posed, window = self.posed, self.posed.window
        within = MaskedBlur(posed.shown, max(2.5, _RIM / window.pixel))
        beyond = ~wide & (within.cover > 0.05)
        if not beyond.any():
            return 0.0
        tones = np.abs(window.tone - within(window.tone))[beyond].max(axis=1)
        steps = np.abs(window.depth - within(posed.image.depth))[beyond] * (window.depth[beyond] > 0)
        return float(np.mean((tones < _SAME_TONE) & (steps < posed.tolerance)))

    def _print(self) -> dict[str, float]:
        """Normalised cross-correlations: of a band of detail, which counts only on a printed surface, and of chroma."""
        fine, coarse = MaskedBlur(self._mask, 2.2), MaskedBlur(self._mask, 7)
        smooth = [fine(image)[self._mask] for image in (self._here, self._plain)]
        scale = np.array([1, 2**0.5, 2**0.5], np.float32)
        x, y = (
            (own - coarse(image)[self._mask]) * scale
            for own, image in zip(smooth, (self._here, self._plain), strict=True)
        )
        xy, xx, yy = (float((a * b).sum()) / len(x) for a, b in ((x, y), (x, x), (y, y)))
        floor = _NOISE**2 / 2
        detail = yy**2 / (yy**2 + _PRINTED**2) * (xy / ((xx + floor) * (yy + floor)) ** 0.5 - 0.5)
        x, y = (own[:, 1:] - own[:, 1:].mean(axis=0) for own in smooth)
        xy, xx, yy = (float((a * b).mean()) + _NOISE**2 for a, b in ((x, y), (x, x), (y, y)))
        return {"print": detail, "chroma": xy / (xx * yy) ** 0.5}

    def _local(self) -> dict[str, float]:
        """How far the worst well-seen region stands out from the rest, which is all that tells another flavour."""
        posed, pixel = self.posed, self.posed.window.pixel
        clear = self._well_seen & (posed.image.normals[..., 2] < -0.3) & (posed.gap > -0.8)
        clear &= cv2.erode(self._mask.view(np.uint8), disc(max(1, round(_RIM / pixel / 1.5)))) > 0
        clear = clear if clear.any() else self._mask
        # Another flavour's lettering lies where this one has lettering. Glare and shadow lie anywhere.
        detail = np.abs(self._there[..., 0] - MaskedBlur(self._mask, 3)(self._there[..., 0].copy()))
        lettering = self._excess[..., 0] * np.minimum(cv2.blur(detail, (5, 5)) / (1.5 * _NOISE), 1)
        errors = cv2.copyTo(cv2.merge([lettering, _recolored(posed)]), clear.view(np.uint8))
        box = (2 * round(1.2 * max(_REGION / pixel, 1)) + 1,) * 2
        pooled = cv2.blur(cv2.blur(errors, box), box)[clear] + _NOISE / 2
        worst = np.log(pooled.max(axis=0) / np.median(pooled[::3], axis=0)) ** 2
        return {"worst_print": float(worst[0]), "worst_color": float(worst[1]), "recolored": float(pooled[:, 1].mean())}

    @cached_property
    def _well_seen(self) -> np.ndarray:
        return self._mask & (self.posed.image.seen > 0.5)

    @cached_property
    def _excess(self) -> np.ndarray:
        """How far each image lies outside the other's range nearby, which forgives blur and a slight shift."""
        a, b, near = self._here, self._there, disc(1 if self.posed.window.pixel > 0.0013 else 2)
        above, below = (cv2.max(x - cv2.dilate(y, near), cv2.erode(y, near) - x) for x, y in ((a, b), (b, a)))
        return np.maximum(cv2.max(above, below), 0)

    def _lit(self) -> np.ndarray:
        """The rendering at the frame's exposure and shading, but in no colours that a white balance could not give."""
        posed = self.posed
        change, normals = (posed.window.tone - self._rendered)[self._mask][::3], posed.image.normals[self._mask][::3]
        cast, mean = np.median(change, axis=0), normals.mean(axis=0)
        grey, normals = (change - cast).mean(axis=1).clip(-0.6, 0.6), normals - mean
        light = np.linalg.solve(normals.T @ normals + 0.01 * len(normals) * np.eye(3), normals.T @ grey)
        cast = _plausible(cast, _MOST_CAST) - mean @ light
        shade = cv2.transform(posed.image.normals, np.column_stack([np.tile(light, (3, 1)), cast]))
        return cv2.convertScaleAbs(np.maximum(cv2.exp(self._rendered + shade) - PEDESTAL, 0))


def _recolored(posed: Posed) -> np.ndarray:
    """For each pixel, how much its hue has turned or its colour has come or gone, beyond what cameras differ by."""
    here, there = (cv2.blur(image.astype(np.float32), (3, 3)) for image in (posed.window.color, posed.image.color))
    cast = np.median(np.log((here[posed.inner][::5] + 10) / (there[posed.inner][::5] + 10)), axis=0)
    there = cv2.transform(there, np.diag(np.exp(_plausible(cast, _MOST_CAST / 2.5))))
    polar = []
    for image in (here, there):
        red, green, blue = cv2.split(image)
        value = cv2.max(cv2.max(red, green), blue)
        chroma, hue = cv2.cartToPolar(red - (green + blue) / 2, np.float32(0.866) * (green - blue))
        polar.append((hue, chroma / (value + PEDESTAL), value))
    (hue, saturation, value), (its_hue, its_saturation, its_value) = polar
    turn = np.pi - np.abs(np.abs(hue - its_hue) - np.pi)
    turned = 2 * (turn - 0.15).clip(0, 1.2) * (np.minimum(saturation, its_saturation) - 0.08).clip(0, 0.3)
    gained = (saturation - 1.6 * its_saturation - 0.1).clip(0)
    lost = (its_saturation - 2 * saturation - 0.1).clip(0) * (value < 1.2 * its_value)  # Glare loses colour too.
    return cv2.erode(((turned + gained) * (value < 245) + lost).astype(np.float32), disc(1))


def _plausible(cast: np.ndarray, most: float) -> np.ndarray:
    """A change of tone in each channel, with any change of exposure but at most so much of colour."""
    tint = cast - cast.mean()
    return cast.mean() + tint * min(1, most / (np.linalg.norm(tint) + 1e-6))


def _relit(here: np.ndarray, there: np.ndarray, posed: Posed) -> np.ndarray:
    """The rendering after the colour map and the shading that bring it nearest the frame."""
    step = np.count_nonzero(posed.inner) // 1000 + 1
    wanted = here[posed.inner][::step]
    given = np.hstack([there[posed.inner][::step], posed.image.normals[posed.inner][::step]])
    means, weights = (wanted.mean(axis=0), given.mean(axis=0)), np.ones(len(given))
    wanted, given = wanted - means[0], given - means[1]
    for _ in range(2):  # Reweighted, so that a sticker or another flavour's picture does not bend the map.
        weighted = given.T * (weights / weights.sum())
        linear = np.linalg.solve(weighted @ given + _RIDGE, weighted @ wanted + _RIDGE[:, :3])
        errors = np.square(wanted - given @ linear).sum(axis=1)
        weights = 1 / (1 + errors / (2 * np.median(errors) + 1e-4))
    relit: np.ndarray = cv2.transform(there, np.column_stack([linear[:3].T, means[0] - means[1] @ linear]))
    relit += cv2.transform(posed.image.normals, linear[3:].T)
    relit[..., 0] += MaskedBlur(posed.inner, max(_SHADING / posed.window.pixel, 3))(here[..., 0] - relit[..., 0])
    return relit
