import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from minimarket.models import registry
from minimarket.models.batch import Batch
from tests.models.clouds import batch_of, jars


@pytest.fixture
def their_package(tmp_path, monkeypatch):
    """An installed package that holds the example of the manual, and one entry that is broken."""
    manual = (Path(__file__).parents[2] / "docs/networks.md").read_text()
    (tmp_path / "my_network.py").write_text(re.search(r"```python\n# my_network.py\n(.*?)```", manual, re.S)[1])
    (record := tmp_path / "my_network-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: my-network\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[minimarket.networks]\nmine = my_network:Mine\nlost = my_network:Lost\n")
    monkeypatch.syspath_prepend(tmp_path)


def test_another_package_adds_a_network(their_package):
    assert "mine" in registry.names() and registry.settings("mine") == {"width": 32, "members": 16}
    assert registry.build("mine", {"width": "8"}, classes=3)(batch_of(jars(20))).logits.shape == (20, 3)
    assert registry.parameter_count("mine") == sum(weight.numel() for weight in registry.build("mine").parameters())


def test_a_broken_package_is_named(their_package):
    with pytest.raises(ValueError, match=r"my_network:Lost.*Repair or uninstall"):
        registry.build("lost")


def test_listing_names_imports_no_network():
    code = "import sys; from minimarket.models import registry; print(len(registry.names()), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["12", "False"]


def test_settings_typed_as_text_survive_a_trip_through_json():
    settings = registry.settings("pointnet2", {"centres": ["64", "16", "8", "4"], "members": "8"})
    assert settings["centres"] == [64, 16, 8, 4] and settings["radii"] == [0.01, 0.05, 0.2, 0.3]
    assert registry.build("pointnet2", json.loads(json.dumps(settings))).members == 8


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("pointnet3", {}, "no network called.*pointnet2"),
        ("pointnet2", {"centers": 4}, 'no setting "centers".*centres'),
        ("pointnet2", {"centres": [64, 16, 8]}, '"centres", value 4'),
        ("pointnet2", {"radii": [10, 50, 200, 300]}, '"radii", value 2'),
        ("ptv3", {"voxel": "nan"}, '"voxel"'),
        ("dgcnn", {"members": 0}, '"members"'),
    ],
)
def test_a_wrong_name_or_setting_is_named(name, given, message):
    with pytest.raises(ValueError, match=message):
        registry.build(name, given)


@pytest.mark.parametrize(
    ("points", "colors", "message"),
    [
        ([np.zeros((0, 3))], [np.zeros((0, 3))], "at least one point"),
        ([], [], "at least one sample"),
        ([np.zeros((4, 3))], [np.zeros((5, 3))], "4×3"),
        ([np.full((4, 3), np.nan)], [np.zeros((4, 3))], "no depth"),
    ],
)
def test_a_batch_refuses_what_is_not_a_set_of_coloured_points(points, colors, message):
    with pytest.raises(ValueError, match=message):
        Batch.pack(points, colors)
