"""Made-up products as meshes: packs, crockery, fruit, tools and toys."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from minimarket.pipeline.synth.draws import blotches, log_uniform, pick
from minimarket.pipeline.synth.meshes import Area, Mesh, Paint, cuboid, joined, lathed, sheet, swept
from minimarket.pipeline.synth.textures import Color, bold_color

_Rng = np.random.Generator
_ALL_ROUND: Area = (0, 0, 2, 1)


def made_up_mesh(rng: _Rng, texture: np.ndarray) -> Mesh:
    """A product of any kind, upright, whose printed parts show `texture`."""
    makers: dict[Callable[[_Rng], list[Mesh]], float] = {
        _box: 0.25,
        _can: 0.15,
        _bottle: 0.14,
        _vessel: 0.11,
        _fruit: 0.07,
        _pouch: 0.05,
        _tube: 0.07,
        _tool: 0.11,
        _toy: 0.05,
    }
    maker = list(makers)[rng.choice(len(makers), p=list(makers.values()))]
    return joined(maker(rng), texture).grounded()


def _area(rng: _Rng) -> Area:
    left, top = rng.uniform(0, 0.5, 2)
    return left, top, left + rng.uniform(0.25, 0.5), top + rng.uniform(0.25, 0.5)


def _paint(rng: _Rng, printed: float) -> Paint:
    return _area(rng) if rng.random() < printed else bold_color(rng)


def _metal(rng: _Rng) -> Color:
    grey = rng.uniform(90, 230)
    return (grey, grey, grey) if rng.random() < 0.75 else (grey, 0.85 * grey, 0.5 * grey)


def _arc(rng: _Rng, length: float, bend: float, count: int = 10) -> np.ndarray:
    """A path from the origin along x that turns by `bend` radians, perhaps unevenly."""
    angles = bend * np.linspace(0, 1, count - 1) ** log_uniform(rng, 0.6, 1.8)
    return np.vstack([(0, 0), np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(axis=0)]) * length / (count - 1)


def _loop(width: float, height: float, start: float = 0, stop: float = 2 * np.pi) -> np.ndarray:
    angles = np.linspace(start, stop, 13)
    return np.column_stack([width * np.cos(angles), height * np.sin(angles)])


def _turned_by(path: np.ndarray, angle: float) -> np.ndarray:
    return path @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _box(rng: _Rng) -> list[Mesh]:
    size = np.array([log_uniform(rng, 0.045, 0.22), log_uniform(rng, 0.018, 0.1), log_uniform(rng, 0.045, 0.28)])
    kind = rng.random()
    if kind < 0.12:
        size[:] = log_uniform(rng, 0.03, 0.1)
    if rng.random() < 0.12:
        return cuboid(size, [bold_color(rng)] * 3)
    left = rng.uniform(0, 0.7)
    side = (left, 0, left + 0.3, 1) if rng.random() < 0.6 else _paint(rng, 0.6)
    return cuboid(size, [side, (0, 0, 1, 1), _paint(rng, 0.8)])


def _can(rng: _Rng) -> list[Mesh]:
    """Or a tin, tub or jar."""
    radius = log_uniform(rng, 0.022, 0.065)
    height = min(radius * log_uniform(rng, 0.6, 6), 0.26)
    section = (1, 2) if rng.random() < 0.72 else (rng.uniform(0.5, 1), rng.uniform(3, 8))
    foot = radius * (1 if rng.random() < 0.75 else rng.uniform(0.7, 1))
    tin = rng.random() < 0.55
    rim = 0.003 if tin else min(rng.uniform(0.006, 0.025), height / 3)
    lid = radius * (1.02 if tin else rng.uniform(0.7, 1.08))
    color, sunk = _metal(rng) if tin else bold_color(rng), height - rng.uniform(0, 0.005)
    top = [(0, sunk), (0.5 * lid, sunk), (0.55 * lid, sunk - 0.001), (0.6 * lid, sunk), (0.9 * lid, sunk)]
    parts = [
        sheet(
            lathed([*top, (0.93 * lid, height), (lid, height)], *section),
            _paint(rng, 1) if rng.random() < 0.2 else color,
        ),
        sheet(lathed([(lid, height), (lid, height - rim), (radius, height - 1.2 * rim)], *section), color),
        sheet(lathed([(radius, height - 1.2 * rim), (foot, 0.003)], *section), _ALL_ROUND),
        sheet(lathed([(foot, 0.003), (foot, 0), (0.9 * foot, 0.002), (0, 0.002)], *section), color),
    ]
    if tin and rng.random() < 0.5:
        ring = sheet(swept(_loop(0.012, 0.009), 0.002), _metal(rng))
        parts.append(ring.placed(Rotation.from_rotvec([np.pi / 2, 0, 0]).as_matrix(), (0.4 * lid, 0, sunk)))
    return parts


def _bottle(rng: _Rng) -> list[Mesh]:
    radius = log_uniform(rng, 0.02, 0.058)
    height = min(radius * rng.uniform(3, 7), 0.3)
    section = (min(1, rng.uniform(0.45, 1.4)), 2 if rng.random() < 0.6 else rng.uniform(2.5, 5))
    neck, cap, shoulder = rng.uniform(0.22, 0.65), rng.uniform(0.8, 0.93), rng.uniform(0.45, 0.75)
    heights = np.linspace(cap, 0, 13)
    radii = np.interp(heights, (0, 0.06, shoulder / 2, shoulder, cap), (0.9, 1, rng.uniform(0.8, 1.1), 1, neck))
    body = np.column_stack([radii, heights]) * (radius, height)
    top, bottom, color = int(rng.integers(1, 7)), int(rng.integers(9, 12)), bold_color(rng)
    tip = neck * (1 if rng.random() < 0.7 else 0.3)
    lid = np.array([(0, 1), (tip, 1), (tip, (1 + cap) / 2), (neck * 1.1, (1 + cap) / 2 - 0.005), (neck * 1.1, cap)])
    label, cap_color = lathed(body[top : bottom + 1], *section), bold_color(rng) if rng.random() < 0.75 else color
    parts = [
        sheet(lathed(lid * (radius, height), (1 + section[0]) / 2), cap_color),
        sheet(lathed(body[: top + 1], *section), color),
        sheet(lathed([*body[bottom:], (0, 0)], *section), color),
    ]
    if rng.random() < 0.5:
        parts.append(sheet(label, _ALL_ROUND))
    else:  # A label on the front and the back.
        for start in (0, 12):
            parts += [sheet(label[:, start + first : start + first + 3], color) for first in (0, 10)]
            parts.append(sheet(label[:, start + 2 : start + 11], (0, 0, 1, 1)))
    extra = rng.random()
    if extra < 0.15:  # A spray head.
        head = _arc(rng, 0.07, -0.4, 4) + (-0.025, height)
        trigger = _turned_by(_arc(rng, 0.045, 0.6, 4), -1.4) + (0.02, height)
        parts += [sheet(swept(head, 0.014, 0.8, 4), cap_color), sheet(swept(trigger, 0.004, 2), bold_color(rng))]
    elif extra < 0.27:
        parts.append(sheet(swept(_loop(0.7 * radius, 0.2 * height) + (0.6 * radius, 0.62 * height), 0.008), color))
    return parts


def _vessel(rng: _Rng) -> list[Mesh]:
    """A cup, mug, jug, bowl, plate or pan."""
    tall = rng.random() < 0.55
    radius = log_uniform(rng, 0.028, 0.075) if tall else rng.uniform(0.05, 0.125)
    height = radius * (rng.uniform(1.6, 3.3) if tall else rng.uniform(0.15, 0.9))
    foot, shares = rng.uniform(0.65, 1.05) if tall else rng.uniform(0.4, 0.8), np.linspace(0, 1, 6)
    wall = np.column_stack([radius * (1 - (1 - foot) * shares ** rng.uniform(1, 2.5)), height * (1 - shares)])
    outer = _ALL_ROUND if rng.random() < 0.3 else bold_color(rng)
    inner = outer if len(outer) == 3 and rng.random() < 0.7 else _paint(rng, 0.15)
    section = (1, 2) if rng.random() < 0.88 else (rng.uniform(0.6, 1), 5)
    floor = height - 0.01 if tall and rng.random() < 0.15 else 0.004
    inside = np.maximum(wall - (0.004, 0), (0, floor))
    parts = [
        sheet(lathed([*wall, (0, 0)], *section), outer),
        sheet(
            lathed([wall[0], wall[0] + (-0.002, 0.002), inside[0]], *section),
            _paint(rng, 0) if rng.random() < 0.25 else inner,
        ),
        sheet(lathed([*inside, (0, floor)], *section), inner),
    ]
    grip = outer if len(outer) == 3 and rng.random() < 0.8 else bold_color(rng)
    if tall and rng.random() < 0.65:
        handle = _loop(radius * rng.uniform(0.6, 1), height * rng.uniform(0.25, 0.38), -1.75, 1.75)
        handle += (radius * (1 + foot) / 2, 0.55 * height)
        parts.append(sheet(swept(handle, radius * rng.uniform(0.08, 0.16), 1.6), grip))
    elif not tall and rng.random() < 0.15:
        parts.append(sheet(swept(_arc(rng, 0.13, 0.3, 4) + (radius, 0.85 * height), 0.006, 2), grip))
    return parts


def _blob(rng: _Rng, radius: float, length: float, flatness: float = 1) -> np.ndarray:
    angles = np.linspace(0, np.pi, 11)
    widths = np.abs(np.sin(angles)) ** rng.uniform(0.6, 1.1) * (1 + rng.normal(0, 0.13) * np.cos(angles))
    grid = lathed(np.column_stack([radius * widths, length * np.cos(angles)]), flatness)
    lumps = blotches(rng, 25, 11, 5)
    lumps[:, -1] = lumps[:, 0]
    grid[..., :2] *= 1 + rng.uniform(0, 0.06) * lumps[..., None]
    return grid


def _fruit(rng: _Rng) -> list[Mesh]:
    radius = log_uniform(rng, 0.017, 0.06)
    length = radius * (1 if rng.random() < 0.5 else rng.uniform(0.8, 1.7))
    return [sheet(_blob(rng, radius, length, min(1, rng.uniform(0.4, 2))), _paint(rng, 0.35))]


def _pouch(rng: _Rng) -> list[Mesh]:
    width, height, depth = rng.uniform(0.03, 0.1), rng.uniform(0.04, 0.13), rng.uniform(0.008, 0.04)
    across, up = np.meshgrid(np.linspace(-1, 1, 13), np.linspace(1, -1, 15))
    fullness = np.sqrt(1 - across**2) * np.clip((0.92 - np.abs(up)) * rng.uniform(1.5, 4), 0, 1) ** 0.7
    creases = blotches(rng, 13, 15, rng.uniform(1.5, 4), 3) * rng.uniform(0.0005, 0.003)
    halves = (np.stack([across * width, side * depth * fullness, up * height], axis=2) for side in (-1, 1))
    return [sheet(half + creases, (0, 0, 1, 1)) for half in halves]


def _tube(rng: _Rng) -> list[Mesh]:
    """Bent and tapering like a banana, or straight and capped like a pen."""
    length = rng.uniform(0.09, 0.25)
    if rng.random() < 0.5:
        radii = rng.uniform(0.009, 0.022) * np.sin(np.linspace(0.15, np.pi - 0.15, 12)) ** rng.uniform(0.1, 0.7)
        return [sheet(swept(_arc(rng, length, rng.uniform(0.3, 2), 12), radii), _paint(rng, 0.2))]
    path, radius, cap = _arc(rng, 0.8 * length, 0), log_uniform(rng, 0.005, 0.02), int(rng.integers(1, 4))
    return [
        sheet(swept(path[cap:], radius), _paint(rng, 0.65)),
        sheet(swept(path[: cap + 1], radius * rng.uniform(0.6, 1.2)), bold_color(rng)),
    ]


def _tool(rng: _Rng) -> list[Mesh]:
    """Two crossed levers, as of scissors, pliers and clamps; or a handle with a head."""
    first, second, parts = bold_color(rng), _paint(rng, 0.15), []
    steel = _metal(rng) if rng.random() < 0.6 else first
    kind = rng.random()
    if kind < 0.45:
        grip, jaw, opening = rng.uniform(0.05, 0.12), rng.uniform(0.03, 0.11), rng.uniform(0.05, 0.55)
        radius, flatness, looped = rng.uniform(0.004, 0.011), rng.uniform(0.7, 1.8), rng.random() < 0.45
        handle = _arc(rng, grip, rng.normal(0, 0.4), 6)
        if looped:
            handle, radius = _loop(grip * 0.4, grip * rng.uniform(0.17, 0.26)) + (0.55 * grip, 0.15 * grip), 0.005
        blade = -_arc(rng, jaw, 0 if looped else -rng.uniform(0, 1.6), 6)
        for side in (1, -1):
            lever, tip = (_turned_by(path, opening * (0.4 if looped else 1)) * (1, side) for path in (handle, blade))
            parts.append(sheet(swept(lever, radius, flatness, 3), first))
            parts.append(sheet(swept(tip, np.linspace(1.4, 0.6, 6) * radius, 0.5 if looped else flatness), steel))
            if rng.random() < 0.5:
                parts.append(sheet(swept(tip[-2:] if not looped else lever[3:8], 1.15 * radius, flatness), second))
        return [*parts, sheet(_blob(rng, 1.8 * radius, 1.8 * radius, 0.7), first)]
    length = rng.uniform(0.07, 0.17)
    radius = rng.uniform(0.014, 0.022) if kind > 0.75 else rng.uniform(0.006, 0.015)
    handle = _arc(rng, length, rng.normal(0, 0.15), 6)
    parts.append(sheet(swept(handle, radius * rng.uniform(0.85, 1.15, 6), rng.uniform(0.5, 1.1), 2.5), first))
    if kind < 0.65:  # A shaft or blade, perhaps with a spoon's or a brush's end.
        shaft = _arc(rng, rng.uniform(0.04, 0.14), 0, 6) + handle[-1]
        radii = np.array([1, 1, 1, 2.5, 3, 1.5]) ** rng.uniform(0, 1.5) * rng.uniform(0.003, 0.008)
        return [*parts, sheet(swept(shaft, radii, 0.4), steel)]
    span = radius * rng.uniform(5, 9)
    head = _turned_by(_arc(rng, span, 0, 7) - (span * rng.uniform(0.25, 0.5), 0), rng.normal(1.57, 0.2)) + handle[-1]
    radii, squareness = radius * rng.uniform(1.1, 1.6), rng.uniform(2, 5)
    parts.append(sheet(swept(head[:5], radii, 1, squareness), first if rng.random() < 0.6 else _paint(rng, 0.5)))
    parts.append(sheet(swept(head[4:], radii * np.array([0.85, 0.7, rng.uniform(0.3, 0.7)])), second))
    if kind > 0.75:  # A power tool's battery and grip.
        size = (rng.uniform(0.02, 0.045), 3 * radius, radius * rng.uniform(3.5, 5.5))
        parts += [side.placed(shift=(0, 0, -0.4 * size[2])) for side in cuboid(size, [pick(rng, [first, second])] * 3)]
        parts.append(sheet(swept(handle[1:4] + (0, 0.3 * radius), radius), second))
        if rng.random() < 0.5:
            return [part.placed(Rotation.from_rotvec([0, -np.pi / 2, 0]).as_matrix()) for part in parts]
    return parts


def _toy(rng: _Rng) -> list[Mesh]:
    """A body with limbs, or blocks, in two or three colours."""
    radius, paints = rng.uniform(0.018, 0.045), [_paint(rng, 0.25) for _ in range(3)]
    parts = [sheet(_blob(rng, radius, radius * rng.uniform(1, 1.8)), paints[0])]
    for _ in range(rng.integers(2, 6)):
        paint, size = paints[rng.choice(3, p=(0.6, 0.25, 0.15))], radius * rng.uniform(0.25, 0.7)
        if rng.random() < 0.3:
            limb = cuboid((size * 2, size * rng.uniform(0.4, 2), radius * 1.4), [paint] * 3)
        else:
            limb = [sheet(_blob(rng, size, radius * rng.uniform(0.5, 1.2)), paint).placed(shift=(0, 0, 0.4 * radius))]
        turn = Rotation.from_rotvec(rng.normal(0, 1.5, 3)).as_matrix()
        parts += [part.placed(turn, turn[:, 2] * 0.7 * radius) for part in limb]
    return parts
