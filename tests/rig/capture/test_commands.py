import json
import shlex

import pytest
import yaml
from typer.testing import CliRunner

from minimarket.cli import app
from minimarket.core.errors import MinimarketError
from minimarket.dataset.check import Checked, check
from minimarket.dataset.item import open_dataset
from minimarket.rig.calibrated import write_calibration
from minimarket.rig.capture.capturing import capture
from minimarket.rig.config import read_rig
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, small_config, small_settings


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(small_settings()))
    return tmp_path / "rig.yaml"


def test_capture_then_check(cli, rig, tmp_path):
    words = "capture", "036000291452", "--dataset", "shop", "--steps", 3, "--name", "Crème [b]"
    done = json.loads(cli(*words, "--json", cwd=tmp_path).stdout)
    (item,) = open_dataset(tmp_path / "shop")
    assert (item.key, item.name, item.record.simulated) == ("0036000291452", "Crème [b]", True)
    assert done["verdict"]["views"] == len(item.views) == 12 and (tmp_path / done["contact_sheet"]).is_file()
    assert "sound" in cli("check", "shop", cwd=tmp_path).stdout
    (item.folder / item.views[0].file).unlink()
    assert json.loads(cli("check", item.folder, "--json", fails=True).stdout)["findings"][0]["kind"] == "missing"


def test_a_rig_file_may_have_capitals_in_its_drivers_and_pasted_spaces(rig):
    rig.write_text(rig.read_text().replace("driver: sim", "driver:\xa0Sim"), encoding="utf-8")
    assert read_rig(rig) == small_config()


def test_the_repair_that_check_gives_for_a_stopped_capture_finishes_it(rig, tmp_path, monkeypatch):
    def stop(task, views, total):
        if views:
            raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        capture(CODE, "my shop", steps=4, progress=stop)
    (finding,) = check("my shop").findings
    assert CliRunner().invoke(app, shlex.split(finding.repair.split("`")[1])[1:]).exit_code == 0
    assert check("my shop") == Checked(1, 16, [])


def test_options_that_a_driver_would_ignore_are_refused(rig):
    rig.write_text(yaml.safe_dump(small_settings() | {"light": {"driver": "sim", "options": {"channel": 3}}}))
    with pytest.raises(MinimarketError, match="takes no `options`"):
        read_rig(rig)


def test_without_a_rig_file_capture_never_falls_back_on_the_simulator(cli, tmp_path):
    assert "rig.yaml" in cli("capture", CODE, "--dataset", "shop", fails=True, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [({"code": "503466002144"}, "check digit"), ({"steps": 0}, "--steps"), ({"mesh": "none.glb"}, "none.glb")],
)
def test_bad_input_is_refused_before_anything_is_written(rig, tmp_path, given, message):
    with pytest.raises(MinimarketError, match=message):
        capture(**{"code": CODE, "dataset": tmp_path / "shop", "rig": rig} | given)
    assert not (tmp_path / "shop").exists()


def test_a_calibration_that_is_damaged_or_of_other_cameras_is_refused(rig, tmp_path):
    stored = tmp_path / "rig.calibration.npz"
    write_calibration(stored, World(small_config(cameras=1)).calibration())
    with pytest.raises(MinimarketError, match='"b" is new since calibration'):
        capture(CODE, tmp_path / "shop", rig)
    stored.write_bytes(stored.read_bytes()[:5000])
    with pytest.raises(MinimarketError, match="damaged"):
        capture(CODE, tmp_path / "shop", rig)


def test_an_item_with_no_barcode_is_offered_a_code_that_the_dataset_lacks(cli, tmp_path):
    assert "in-store code 29" in cli("capture", "Apple", "--dataset", tmp_path, fails=True).stderr
