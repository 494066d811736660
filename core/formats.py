"""Cloud files of either format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from minimarket.core.cloud import Cloud
from minimarket.core.columns import MAX_POINTS, Damaged, Stored
from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike
from minimarket.core.pcd import ReadTable, decode_pcd
from minimarket.core.ply import decode_ply
from minimarket.core.units import FEWEST_TELLING, METRE, Measures, unit_of_scene, unit_of_view

CLOUD_SUFFIXES = (".pcd", ".ply")
MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl", ".off")
RECORDINGS = (".db3", ".bag")
MAX_RANGE = 1000
"""Metres from the origin. Beyond that, float32 cannot hold a tenth of a millimetre."""
_ASKED_VIEWS = 32


def read_cloud(path: PathLike, read_table: ReadTable | None = None) -> Cloud:
    """A PCD or PLY file's points as stored, holes included."""
    return _read(Path(path), read_table).cloud


def read_cloud_parts(path: Path, most: int) -> Iterator[Cloud]:
    """`read_cloud`, in parts of `most` points if it is a binary PCD, so that it need never be in memory whole."""
    return (part.cloud for part in _parts(path, None, most))


class UnknownUnit(MinimarketError):
    """The cloud alone does not tell."""


def read_view(path: Path, read_table: ReadTable | None = None, unit: float | None = None) -> Cloud:
    """The real points of another program's view, as float32 metres. `unit` is the metres in one of its own."""
    return _in_metres(path, lambda view: unit or unit_of_view(view), read_table).without_holes()


def shared_unit(names: Sequence[str], opened: Callable[[str], AbstractContextManager[Path]]) -> float | None:
    """The unit of an item's views, for those that do not tell by themselves, if the others that do all agree."""
    units = set()
    for name in names[:: len(names) // _ASKED_VIEWS + 1]:
        with suppress(MinimarketError), opened(name) as path, np.errstate(all="ignore"):
            if len(sample := (cloud := read_cloud(path)).spread()) >= FEWEST_TELLING:
                units.add(unit_of_view(Measures(cloud, sample)))
    return units.pop() if len(units := units - {None}) == 1 else None


def read_scene_cloud(path: Path) -> Cloud:
    """As float32 metres, in the file's own frame and order, holes included."""
    return _in_metres(path, unit_of_scene)


def _read(path: Path, read_table: ReadTable | None) -> Stored:
    (stored,) = _parts(path, read_table, MAX_POINTS)
    return stored


def _parts(path: Path, read_table: ReadTable | None, most: int) -> Iterator[Stored]:
    if path.suffix.lower() not in CLOUD_SUFFIXES:
        raise MinimarketError(f"{path}: is not a cloud. Give a .pcd or .ply file.")
    with path.open("rb") as file, np.errstate(all="ignore"):
        try:
            yield from decode_pcd(file, read_table, most) if path.suffix.lower() == ".pcd" else [decode_ply(file)]
        except Damaged as fault:
            raise MinimarketError(f"{path}: {fault}. Copy or export the file again.") from None


def _in_metres(path: Path, unit_of: Callable[[Measures], float | None], read_table: ReadTable | None = None) -> Cloud:
    stored = _read(path, read_table)
    if stored.false_colors:
        raise MinimarketError(f"{path}: {stored.false_colors}.")
    points = stored.cloud.points
    with np.errstate(all="ignore"):
        if len(sample := stored.cloud.spread()):
            if (unit := unit_of(measures := Measures(stored.cloud, sample))) is None:
                raise UnknownUnit(
                    f"{path}: is about {4 * measures.radius:.0f} units across and {measures.away:.0f} from its origin, "
                    "which could be centimetres or millimetres. Save it in metres or, for views, import with --unit."
                )
            points = points if unit == METRE else points * unit
            if unit * (away := measures.away) > MAX_RANGE / 2:
                raise MinimarketError(
                    f"{path}: lies {away:,.0f} units from its origin, too far to keep its detail. Move it there: "
                    "in CloudCompare, set its global shift to zero before saving."
                )
        points = points.astype(np.float32, copy=False)
        flat = points.reshape(-1)
        # Some programs give a pixel with no depth the largest number that they have.
        if np.fmax.reduce(flat, initial=0) > MAX_RANGE or np.fmin.reduce(flat, initial=0) < -MAX_RANGE:
            points[(np.abs(points) > MAX_RANGE).any(axis=1)] = np.nan
    return replace(stored.cloud, points=points)
