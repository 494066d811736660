import shutil
import zipfile

import cv2
import numpy as np

import minimarket
from minimarket.dataset.item import open_item
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.world import World
from tests.pipeline.made_up import RED
from tests.rig.capture.small import record, small_config


def backdrop_spread(item):
    """Of the colours in the corners of the crops, well away from the item."""
    pictures = [view.picture for view in item.views if view.stance == 1]
    far = [cv2.dilate(item.mask(picture), np.ones((19, 19), np.uint8)) == 0 for picture in pictures]
    colors = np.concatenate([item.color(picture)[away] for picture, away in zip(pictures, far, strict=True)])
    return np.percentile(np.abs(colors - 128.0), 80)


def test_an_archive_has_no_serials_ports_options_or_backdrop_and_is_still_sound(format_1, tmp_path):
    shop = shutil.copytree(format_1 / "dataset", tmp_path / "shop")
    record(World(small_config(cameras=1, steps=1), built_in(RED)), shop, pose=2, overwrite=True)
    for item in map(open_item, (shop / RED, shop / RED / "pose2")):
        rig, calibration = item.record.rig, item.record.calibration
        rig["cameras"][0] |= {"serial": "SECRET-1", "options": {"password": "SECRET-2"}}
        rig["table"]["port"], rig["calibration"] = "/dev/serial/by-id/SECRET-3", "/home/SECRET-4/rig.npz"
        calibration["cameras"]["port"] = {"serial": "SECRET-5", "error": 0.1}
        item.record.mesh = "/home/SECRET-6/jar.glb"
        item.save()
    with zipfile.ZipFile(archive := minimarket.export_archive(shop, tmp_path / "shop.zip")) as packed:
        assert not [name for name in packed.namelist() if b"SECRET" in packed.read(name)]
    minimarket.import_data(archive, tmp_path / "theirs")
    ours, theirs = open_item(shop / RED), open_item(tmp_path / "theirs" / RED)
    assert theirs.record.calibration["cameras"]["port"] == {"serial": "", "error": 0.1}
    assert theirs.record.mesh == "jar.glb"
    assert backdrop_spread(theirs) < 5 < backdrop_spread(ours)
    assert backdrop_spread(open_item(shop / RED / "pose2")) < 5
    picture, shared = ours.views[0].picture, theirs.views[0].picture
    assert np.abs(ours.color(picture) - 1.0 * theirs.color(shared))[ours.mask(picture) > 0].mean() < 3
    assert not minimarket.check(tmp_path / "theirs" / RED).findings + minimarket.check(theirs.folder / "pose2").findings
    assert {arrival.outcome for arrival in minimarket.import_data(archive, shop)} == {"already there"}
