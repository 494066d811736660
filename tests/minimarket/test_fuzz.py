"""A damaged file gives a result or a message, never a traceback. MINIMARKET_FUZZ_ROUNDS makes these run longer."""

import io
import zipfile

import pytest

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.core.scene import write_scene
from minimarket.core.settings import read_settings
from minimarket.pipeline.job import Job
from minimarket.pipeline.tensors import read_tensors, write_tensors
from minimarket.rig.calibrated import read_calibration
from minimarket.rig.config import read_rig, rig_path
from tests.core.test_formats import mutations, saved, wall
from tests.core.writers import KINDS
from tests.pipeline.made_up import RED, squares

_JOB = b"""%YAML 1.1
---
dataset: &a "my \\U0001F6D2 shop"
out: *a
chunk: {<<: &b {points: !!int 64}, samples: !!timestamp 3, ? voxel : ~}
scenes: [a, !!binary b, *a]
"""
_LIST = 'Order 7\ncode;name\n5410126116953;"Crème; 400 g"\n3,6000291452E+10;Tea\n'.encode()


def _archive(*_):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("millimetres.pcd", "Notepad.ply"):
            archive.writestr(zipfile.ZipInfo(f"thé/{name}"), KINDS[name](wall(2, 2)), zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _scene(folder, _):
    write_scene(folder, squares(RED))
    return (folder / "scene.json").read_bytes()


def _record(folder, old):
    for file in (old / "dataset" / RED).iterdir():
        if file.name != "item.json":
            (folder / file.name).symlink_to(file)
    return (old / "dataset" / RED / "item.json").read_bytes()


def _tensors(folder, _):
    write_tensors(folder / "a", {"points": wall(2, 2).points}, {"spacing": 1})
    return (folder / "a").read_bytes()


def _import(path):
    return minimarket.import_data(path, path.with_name("shop"), on_conflict="replace")


def _use_item(path):
    return minimarket.info(path.parent), minimarket.check(path.parent), minimarket.open_dataset(path.parent)


FILES = {
    "rig.yaml": (
        lambda *_: rig_path("sim").read_bytes().split(b"  - {name: front")[0].replace(b"sim,", b"x,"),
        read_rig,
    ),
    "job.yaml": (lambda *_: _JOB, lambda path: read_settings(path, Job)),
    "list.csv": (lambda *_: _LIST, lambda path: minimarket.read_shopping_list(path)),
    "views.zip": (_archive, _import),
    "scene.json": (_scene, lambda path: minimarket.read_scene(path.parent)),
    "item.json": (_record, _use_item),
    "a.safetensors": (_tensors, read_tensors),
    "rig.npz": (lambda _, old: (old / "rig.calibration.npz").read_bytes(), read_calibration),
}


@pytest.mark.parametrize("name", FILES)
def test_any_damage_gives_a_result_or_a_message_that_says_where(tmp_path, format_1, name):
    make, read = FILES[name]
    whole, refusals = make(tmp_path, format_1), 0
    assert read(saved(tmp_path, name, whole))
    for data in mutations(whole, name):
        try:
            read(saved(tmp_path, name, data))
        except MinimarketError as error:
            refusals += 1
            assert str(tmp_path) in str(error)
    assert refusals
